skip_without_forge <- function() {
  tryCatch(find_forge(), forge_error = function(error) testthat::skip("no executable"))
}

# With a known sd, the posterior of each group's mean is normal.
groups_model <- "
data g: index(J)[N]
data y: real[N]
param a: real[J] ~ normal(0, 2)
y ~ normal(a[g], 1)
"

groups <- data.frame(g = rep(c("a", "b", "c"), c(8, 12, 20)), y = sin(1:40) + rep(1:2, c(8, 32)))

groups_posterior <- function(rows = groups) {
  precision <- as.vector(table(rows$g)) + 1 / 4
  list(mean = as.vector(tapply(rows$y, rows$g, sum)) / precision, sd = 1 / sqrt(precision))
}

fit_groups <- function(data = groups, ..., seed = 1) {
  forge_sample(groups_model, data, ..., seed = seed)
}

# For runs that are too short to pass the sampler's checks.
quietly <- function(code) suppressMessages(suppressWarnings(code, classes = "forge_warning"))

# What a model receives: a named vector of the outputs of a model with no parameters.
received <- function(model, data, ...) {
  fit <- quietly(forge_sample(model, data, chains = 1, draws = 1, ...))
  draws <- posterior::as_draws_matrix(fit)
  stats::setNames(as.vector(draws), colnames(draws))
}

echo <- function(type, data, ...) {
  unname(received(c(paste("data x:", type), "output o = x"), data, ...))
}

# The labels of an index, in their order.
labels_of <- function(data, ...) {
  counts <- received(c("data g: index(J)[N]", "output n = bincount(g)"), data, ...)
  sub("(?s)^n\\[(.*)\\]$", "\\1", names(counts), perl = TRUE)
}

command_line <- function(...) processx::run(find_forge(), c(...))

chain_bytes <- function(folder) {
  lapply(list.files(folder, "^chain-", full.names = TRUE), function(file) {
    readBin(file, "raw", file.size(file))
  })
}

message_of <- function(code) conditionMessage(testthat::expect_error(code, class = "forge_error"))

expect_near <- function(found, wanted, within) {
  testthat::expect_length(found, length(wanted))
  testthat::expect_lt(max(abs(unname(found) - wanted)), within)
}

# The environment in which another R finds this package and the executable.
later_session <- function() {
  libraries <- paste(.libPaths(), collapse = ":")
  c("current", R_LIBS = libraries, FORGE = normalizePath(find_forge()), R_TESTS = "")
}
