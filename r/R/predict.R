# Prediction and cross-validation, which go on from a run and its data.

predict.forge_fit <- function(object, newdata = NULL, ..., with = NULL, fit_data = NULL) {
  require_draws(object, "`predict()`")
  if (any(c("data", "out", "format") %in% names(list(...)))) {
    fail("`predict()` takes new rows as `newdata`, and has no `data`, `out` or `format`")
  }
  scratch <- tempfile(scratch_prefix)
  make_folder(scratch)
  on.exit(unlink(scratch, recursive = TRUE))
  files <- write_data(newdata, "newdata", file.path(scratch, "new"))
  if (!is.null(newdata) && length(files$paths) == 0) fail("`newdata` holds no data")
  out <- file.path(scratch, "predictions.csv")
  questions <- if (!is.null(with)) model_file(with, scratch, "with")
  flags <- c(as_flags(list(..., with = questions$path, out = out)), data_flags(files))
  aliases <- c(files$aliases, questions$alias)
  found <- with_left_out(files$left_out, go_on(object, "predict", flags, fit_data, aliases))

  labels <- lapply(found$labels, as.character)
  values <- read_predictions(out, labels)
  names <- names(found$variables)
  # A selection of the draws need not have as many from each chain.
  lengths <- rle(values[, 1])$lengths
  chains <- if (all(lengths == lengths[[1]])) length(lengths) else 1
  shape <- c(nrow(values) / chains, chains, length(names))
  draws <- array(values[, -(1:2)], shape, list(NULL, NULL, names))
  structure(as_draws_matrix(as_draws_array(draws)), labels = if (length(labels)) labels)
}

# A matrix with a row for each draw. A category is its position among its variable's `labels`.
read_predictions <- function(path, labels) {
  if (length(labels) == 0) {
    lines <- read_lines(path)[-1]
    return(matrix(parse_numbers(lines), nrow = length(lines), byrow = TRUE))
  }
  cells <- as.matrix(utils::read.csv(
    path, header = FALSE, colClasses = "character", na.strings = character(), encoding = "UTF-8"
  ))
  variables <- unmarked(sub("([.][0-9]+)+$", "", cells[1, ]))
  cells <- cells[-1, , drop = FALSE]
  for (name in names(labels)) {
    own <- cells[, variables == name]
    found <- match(unmarked(own), labels[[name]])
    cells[, variables == name] <- ifelse(is.na(found), own, found)
  }
  matrix(parse_numbers(as.vector(cells)), nrow(cells))
}

# Takes off the `'` that keeps a spreadsheet from running a cell, which a number does not get.
unmarked <- function(text) {
  is_number <- is.finite(suppressWarnings(as.numeric(sub("^[' ]*", "", text))))
  ifelse(is_number, text, sub("^'(?=[' ]*[-=+@\t\r\n])", "", text, perl = TRUE))
}

loo.forge_fit <- function(x, ..., only = NULL, fit_data = NULL) {
  require_draws(x, "`loo()`")
  found <- go_on(x, "loo", c("--pointwise", as_flags(list(..., only = only))), fit_data)
  figure <- function(name) as_numbers(found$pointwise[[name]])
  total <- function(name) as_numbers(found[c(name, paste0("se_", name))])
  estimates <- rbind(elpd_loo = total("elpd_loo"), p_loo = total("p_loo"))
  estimates <- rbind(estimates, looic = c(-2, 2) * total("elpd_loo"))
  colnames(estimates) <- c("Estimate", "SE")
  pointwise <- cbind(
    elpd_loo = figure("elpd_loo"), mcse_elpd_loo = NA, p_loo = figure("p_loo"),
    looic = -2 * figure("elpd_loo"), influence_pareto_k = figure("pareto_k")
  )
  rownames(pointwise) <- as.character(found$pointwise$name)
  diagnostics <- list(pareto_k = figure("pareto_k"), n_eff = rep(NA_real_, nrow(pointwise)))
  structure(
    list(estimates = estimates, pointwise = pointwise, diagnostics = diagnostics),
    dims = c(found$draws, found$observations),
    class = c("psis_loo", "importance_sampling_loo", "loo")
  )
}

# Runs a command on a fit, and gives its JSON.
go_on <- function(fit, command, flags, fit_data, aliases = character()) {
  scratch <- tempfile(scratch_prefix)
  on.exit(unlink(scratch, recursive = TRUE))
  files <- write_data(fit_data, "fit_data", scratch)
  if (is.null(fit_data)) {
    paths <- data_paths(fit$folder, read_run(fit$folder))
    own <- paths[attr(paths, "is_own")]
    files$aliases <- stats::setNames(rep("the fit's data", length(own)), own)
    if (length(own)) files$paths <- paths
  }
  model <- fit$run$sources[[1]]$name
  if (startsWith(basename(dirname(model)), scratch_prefix)) aliases[[model]] <- "model"
  flags <- c("--format=json", flags, data_flags(files, "fit_data"))
  aliases <- c(aliases, files$aliases, run_alias(fit$folder))
  result <- run_forge(command, fit$folder, flags, aliases)
  relay(result$said)
  parse_json(result$output)
}
