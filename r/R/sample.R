# Fits a model, and keeps the run's data with it.

forge_sample <- function(model, data = NULL, ..., family = NULL, init = NULL, out = NULL,
                         progress = interactive()) {
  if (inherits(model, "formula")) {
    model <- forge_formula(model, data, family %||% "normal")
  } else if (!is.null(family)) {
    fail("`family` is for a formula, and `model` is none")
  }
  flags <- as_flags(list(...))
  if (is.null(out) && "--resume" %in% flags) fail("`resume` needs `out`, the folder of the run")
  folder <- if (is.null(out)) tempfile(temporary_run) else as_path(out, "out")
  scratch <- tempfile(scratch_prefix)
  make_folder(scratch)
  on.exit(unlink(scratch, recursive = TRUE))
  model <- model_file(model, scratch)
  init <- init_file(init, scratch)

  # Each call has a folder of its own for data, so a call that is refused harms no earlier run.
  own <- tempfile(data_prefix, absolute(folder))
  earlier <- data_folders(folder)
  made <- missing_folders(folder)
  on.exit(remove_unused(folder, c(own, earlier), made), add = TRUE)
  files <- write_data(data, "data", own)

  meter <- progress_meter(folder, isTRUE(progress))
  flags <- c(flags, data_flags(files), as_flags(list(init = init$path, out = folder)))
  aliases <- c(files$aliases, model$alias, init$alias, run_alias(folder))
  result <- with_left_out(files$left_out, tryCatch(
    run_forge("run", model$path, flags, aliases, meter$tick),
    finally = meter$clear()
  ))
  conclude(result, folder, isTRUE(progress))
}

temporary_run <- "forge-run-"
scratch_prefix <- "forge-scratch-"
data_prefix <- "r-data-"

conclude <- function(result, folder, is_verbose) {
  said <- result$said
  if (result$status == status_stopped) {
    # The rest of that message is a command for the shell.
    reason <- sub("(?s) To go on:.*", "", said$text[[nrow(said)]], perl = TRUE)
    if (!file.exists(file.path(folder, "run.json"))) fail(reason)
    said$kind[[nrow(said)]] <- "warning"
    said$code[[nrow(said)]] <- "stopped"
    said$text[[nrow(said)]] <- paste0(
      reason, "\n  help: To go on, call it again with `out = ", deparse1(folder),
      ", resume = TRUE`."
    )
  }
  fit <- open_fit(folder)$fit
  for (i in seq_len(nrow(fit$warnings))) {
    said$code[startsWith(said$text, fit$warnings$message[[i]])] <- fit$warnings$code[[i]]
  }
  if (is_verbose) said$kind[said$kind == "status"] <- "note"
  relay(said)
  fit
}

model_file <- function(model, scratch, name = "model") {
  if (!is.character(model) || !any(nzchar(model)) || anyNA(model)) {
    fail("`", name, "` must be the path of a model's file, or the text of a model")
  }
  # Every statement has a space in it, so a mistyped path is seldom taken for a model.
  is_path <- is_string(model) && !grepl("\n", model, fixed = TRUE) &&
    (!grepl(" ", model, fixed = TRUE) || endsWith(model, ".bfm") ||
       suppressWarnings(file.exists(model)))
  if (is_path) return(list(path = path.expand(model)))
  path <- file.path(scratch, "model.bfm")
  write_lines(model, path)
  list(path = path, alias = stats::setNames(name, path))
}

init_file <- function(init, scratch) {
  if (length(init) == 0) return(list())
  if (is.character(init)) return(list(path = as_path(init, "init")))
  values <- if (is.list(init) || is.numeric(init)) lapply(init, plain)
  is_array <- function(x) !is.null(x) && !is.factor(x)
  if (is.null(values) || !all(nzchar(names_of(values)), vapply(values, is_array, NA))) {
    fail("`init` must be a path, or a named list of starting values, which all chains share")
  }
  path <- file.path(scratch, "init.json")
  write_json(values, path)
  list(path = path, alias = stats::setNames("`init`", path))
}

as_path <- function(path, name) {
  if (!is_string(path) || !nzchar(path)) fail("`", name, "` must be a path")
  path.expand(path)
}

# normalizePath() leaves a path as it is if nothing is there yet.
absolute <- function(path) if (startsWith(path, "/")) path else file.path(getwd(), path)

# The folder and those above it that do not exist, innermost first.
missing_folders <- function(folder) {
  if (!file.exists(folder)) c(folder, missing_folders(dirname(folder)))
}

# Where a run's data files are now. Those that this package wrote move with the run's folder.
data_paths <- function(folder, run) {
  paths <- as.character(run$data_files$paths)
  moved <- file.path(folder, basename(dirname(paths)), basename(paths))
  is_own <- startsWith(basename(dirname(paths)), data_prefix) & file.exists(moved)
  keys <- vapply(seq_along(paths), function(i) run$data_files$names[i][[1]] %||% "", "")
  structure(replace(paths, is_own, moved[is_own]), names = keys, is_own = is_own)
}

# The folders of data that the run in `folder` needs. NA if its record cannot be read.
data_folders <- function(folder) {
  if (!file.exists(file.path(folder, "run.json"))) return(character())
  tryCatch({
    paths <- data_paths(folder, read_run(folder))
    unique(dirname(paths[attr(paths, "is_own")]))
  }, error = function(error) NA_character_)
}

remove_unused <- function(folder, candidates, made) {
  needed <- data_folders(folder)
  # With no record to go by, only this call's own data is known to be of no use.
  if (anyNA(c(needed, candidates))) candidates <- candidates[[1]]
  unlink(candidates[!basename(candidates) %in% basename(needed)], recursive = TRUE, expand = FALSE)
  # file.remove() takes a folder only if it is empty.
  suppressWarnings(file.remove(as.character(made)))
}
