# A fit's draws, in the forms of the package posterior.

as_draws.forge_fit <- function(x, ...) as_draws_array(x, ...)

as_draws_df.forge_fit <- function(x, ...) as_draws_df(as_draws_array(x, ...))

as_draws_list.forge_fit <- function(x, ...) as_draws_list(as_draws_array(x, ...))

as_draws_matrix.forge_fit <- function(x, ...) as_draws_matrix(as_draws_array(x, ...))

as_draws_array.forge_fit <- function(x, sampler = FALSE, ...) {
  require_draws(x, "`as_draws()`")
  rows <- x$summary$draws_per_chain
  if (rows == 0) fail("the fit has no draws yet")
  files <- file.path(x$folder, sprintf("chain-%d.csv", vapply(x$summary$chains, `[[`, 0, "chain")))
  chains <- lapply(files, read_chain, rows)
  headings <- rownames(chains[[1]])
  draws <- aperm(array(unlist(chains), c(length(headings), rows, length(files))), c(2, 3, 1))
  # The summary has the columns after the sampler's, in the same order, and has their labels.
  names <- names(x$summary$variables)
  first <- seq_len(length(headings) - length(names))
  dimnames(draws) <- list(NULL, NULL, c(headings[first], names))
  as_draws_array(if (sampler) draws else draws[, , -first, drop = FALSE])
}

# posterior would take the shapes from the names, and be misled by a label with a comma or bracket.
as_draws_rvars.forge_fit <- function(x, sampler = FALSE, ...) {
  draws <- as_draws_matrix(x, sampler = sampler)
  first <- posterior::variables(draws)[seq_len(ncol(draws) - length(x$summary$variables))]
  keep <- as.character(x$run$settings$keep)
  kept <- Filter(function(one) length(keep) == 0 || one$name %in% keep, x$run$variables)
  axes <- c(rep(list(list()), length(first)), lapply(kept, `[[`, "axes"))
  names(axes) <- c(first, vapply(kept, `[[`, "", "name"))
  shapes <- lapply(axes, function(axes) vapply(axes, function(axis) as.numeric(axis$length), 0))
  sizes <- vapply(shapes, prod, 0)
  values <- unclass(draws)
  as_rvar <- function(axes, shape, size, end) {
    labels <- lapply(axes, function(axis) unlist(axis$labels))
    own <- array(values[, end - size + seq_len(size)], c(nrow(values), shape))
    if (any(lengths(labels) > 0)) dimnames(own) <- c(list(NULL), labels)
    posterior::rvar(own, nchains = posterior::nchains(draws))
  }
  as_draws_rvars(Map(as_rvar, axes, shapes, sizes, cumsum(sizes)))
}

# A matrix with a column for each draw.
read_chain <- function(path, rows) {
  lines <- if (file.exists(path)) read_lines(path) else character()
  lines <- lines[!startsWith(lines, "#")]
  if (length(lines) <= rows) fail(path, " has lost some of its draws")
  headings <- strsplit(lines[[1]], ",", fixed = TRUE)[[1]]
  values <- parse_numbers(lines[1 + seq_len(rows)])
  if (length(values) != rows * length(headings)) fail(path, " is damaged")
  matrix(values, ncol = rows, dimnames = list(headings, NULL))
}

# The numbers in lines of CSV. R's own reader gets the last bit of some wrong, unlike jsonlite's.
parse_numbers <- function(lines) {
  batches <- split(lines, as.integer(cumsum(as.numeric(nchar(lines, "bytes"))) %/% 2^22))
  parse_batch <- function(batch) {
    text <- gsub("(-?inf|nan|NaN)", "\"\\1\"", paste(batch, collapse = ","), perl = TRUE)
    cells <- jsonlite::parse_json(paste0("[", text, "]"))
    if (grepl("\"", text, fixed = TRUE)) as_numbers(cells) else as.numeric(unlist(cells))
  }
  unlist(lapply(batches, parse_batch), use.names = FALSE)
}
