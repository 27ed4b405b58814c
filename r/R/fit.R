# A fit is a run's folder, with its record and summary.

forge_load <- function(folder) {
  opened <- open_fit(as_path(folder, "folder"))
  relay(opened$said)
  opened$fit
}

open_fit <- function(folder) {
  result <- run_forge("summary", folder, "--format=json", run_alias(folder))
  summary <- parse_json(result$output)
  run <- read_run(folder)
  field <- function(name) vapply(summary$warnings, function(warning) warning[[name]], "")
  fit <- list(
    folder = normalizePath(folder),
    seed = run$settings$seed,
    finished = summary$finished,
    warnings = data.frame(
      code = field("code"),
      message = with_arguments(field("message")),
      help = with_arguments(field("help"))
    ),
    run = run,
    summary = summary
  )
  if (is_walker(fit)) {
    fit$parameters <- parse_json(result$output, simplifyVector = TRUE)$parameters
  }
  list(fit = structure(fit, class = "forge_fit"), said = result$said)
}

# A seed may have more digits than a double holds.
read_run <- function(folder) {
  lines <- read_lines(file.path(folder, "run.json"))
  parse_json(sub("^( *\"seed\": )([0-9]+)", "\\1\"\\2\"", lines))
}

is_walker <- function(fit) fit$run$format == "forge walker run"

run_alias <- function(folder) {
  if (startsWith(basename(folder), temporary_run)) stats::setNames("the fit", folder)
}

# Draws stay in the folder until they are wanted, and by then it may hold another run.
require_draws <- function(fit, what) {
  if (is_walker(fit)) {
    fail(what, " needs a posterior, and this is a fit of a walker model; see its `summary()`")
  }
  if (!file.exists(file.path(fit$folder, "run.json"))) {
    fail(
      "the fit's folder ", fit$folder, " is gone\n",
      "  help: Only a fit that is given `out` outlasts R. If it has moved, use `forge_load()`."
    )
  }
  identity <- c("format", "settings", "prior", "data_hash", "init_hash", "variables")
  identify <- function(run) list(run[identity], lapply(run$sources, `[[`, "hash"))
  if (!identical(identify(read_run(fit$folder)), identify(fit$run))) {
    fail(
      "the run in ", fit$folder, " has been replaced or extended since this fit was made\n",
      "  help: `forge_load()` gives the run that is there now."
    )
  }
}

summary.forge_fit <- function(object, ..., expr = NULL, interval = NULL, fit_data = NULL) {
  found <- object$summary
  if (!is.null(expr) || !is.null(interval)) {
    require_draws(object, "`summary()` with `expr` or `interval`")
    found <- go_on(object, "summary", as_flags(list(expr = expr, interval = interval)), fit_data)
  }
  if (is_walker(object)) {
    return(as_table(c(list(energy = found$energy), found$outputs), c("mean", "mcse")))
  }
  estimates <- c("mean", "sd", "q5", "q25", "q50", "q75", "q95")
  ends <- if (!is.null(interval)) c("lower", "upper")
  as_table(found$variables, c(estimates, "mcse_mean", "ess_bulk", "ess_tail", "r_hat", ends))
}

as_table <- function(rows, fields) {
  column <- function(field) as_numbers(lapply(rows, `[[`, field))
  data.frame(sapply(fields, column, simplify = FALSE), row.names = make.unique(names_of(rows)))
}

# One at a time, since a string such as "inf" would turn the numbers beside it into rounded text.
as_numbers <- function(values) vapply(values, as.numeric, 0, USE.NAMES = FALSE)

print.forge_fit <- function(x, max_rows = 30, digits = 3, ...) {
  cat(describe(x), "\n\n", sep = "")
  table <- summary(x)
  shown <- utils::head(table[setdiff(names(table), c("q25", "q75", "mcse_mean"))], max_rows)
  if (is_walker(x)) {
    print(shown, digits = digits + 4)
    print_parameters(x$parameters, digits + 2)
  } else if (x$summary$draws_per_chain > 0) {
    print(rounded(shown, digits))
  }
  if (nrow(table) > max_rows) cat("and", nrow(table) - max_rows, "more rows, in summary()\n")
  cat("\n", paste0(verdict(x), "\n"), sep = "")
  invisible(x)
}

describe <- function(fit) {
  found <- fit$summary
  work <- if (is_walker(fit)) {
    sprintf("%.0f steps of %.0f walkers", found$steps, fit$run$settings$walkers)
  } else {
    chains <- length(found$chains)
    sprintf(
      "%d %s of %.0f %s draws", chains, if (chains == 1) "chain" else "chains",
      found$draws_per_chain, if (fit$run$prior) "prior" else "posterior"
    )
  }
  paste0("A forge fit: ", work, ", with seed ", fit$seed)
}

rounded <- function(table, digits) {
  for (name in names(table)) {
    table[[name]] <- switch(name,
      ess_bulk = ,
      ess_tail = sprintf("%.0f", table[[name]]),
      r_hat = sprintf("%.3f", table[[name]]),
      vapply(table[[name]], format, "", digits = digits)
    )
  }
  table
}

print_parameters <- function(parameters, digits) {
  if (length(parameters)) cat("\nParameters:\n")
  for (name in names(parameters)) {
    values <- format(as.vector(parameters[[name]]), digits = digits, trim = TRUE)
    cat(" ", name, "=", utils::head(values, 6), if (length(values) > 6) "...", fill = TRUE)
  }
}

verdict <- function(fit) {
  lines <- c(
    sprintf("This run failed: %s", fit$run$failure),
    if (!fit$finished) "This run is unfinished.",
    sprintf("Warning: %s\n  help: %s", fit$warnings$message, fit$warnings$help)
  )
  if (length(lines)) lines else "The run gave no warnings."
}
