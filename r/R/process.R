# Runs the executable. Arguments go to it as they are, with no shell between.

# The exit status of a run that stopped early, and can be resumed.
status_stopped <- 75L

find_forge <- function() {
  chosen <- list(
    "the option `forge.path`" = getOption("forge.path", ""),
    "the environment variable `FORGE`" = Sys.getenv("FORGE")
  )
  for (origin in names(chosen)) {
    path <- chosen[[origin]]
    if (identical(path, "")) next
    found <- if (is_string(path)) find_program(path.expand(path))
    if (is.null(found)) fail(origin, " is ", deparse1(path), ", which is not an executable file")
    return(found)
  }
  find_program("forge") %||% fail(
    "cannot find the forge executable\n",
    "  help: Put it on the PATH, or give its path in `options(forge.path = )` or in the ",
    "environment variable `FORGE`."
  )
}

# Sys.which() would start a shell.
find_program <- function(name) {
  folders <- strsplit(Sys.getenv("PATH"), ":", fixed = TRUE)[[1]]
  paths <- if (grepl("/", name, fixed = TRUE)) name else file.path(folders, name)
  paths <- paths[file.access(paths, 1) == 0 & !dir.exists(paths)]
  if (length(paths)) paths[[1]]
}

# `aliases` are what messages call files, by path. `tick` is called while the command runs.
# Gives its status, its standard output, and what else it said, which is for `relay()`.
run_forge <- function(command, target, flags, aliases = character(), tick = function() NULL) {
  streams <- c(out = tempfile(), err = tempfile())
  on.exit(unlink(streams))
  child <- processx::process$new(
    find_forge(), c(command, flags, "--", target),
    stdout = streams[["out"]], stderr = streams[["err"]]
  )
  on.exit(end_process(child), add = TRUE, after = FALSE)
  while (child$wait(100)$is_alive()) tick()
  status <- child$get_exit_status()
  said <- split_messages(in_r_terms(read_lines(streams[["err"]]), aliases))
  if (!status %in% c(0L, status_stopped)) raise(said, status)
  list(status = status, output = read_lines(streams[["out"]]), said = said)
}

# An interrupted run writes a checkpoint, so it gets a while to do so.
end_process <- function(child) {
  on.exit(child$kill())
  if (child$is_alive()) {
    child$interrupt()
    child$wait(10000)
  }
}

# `list(max_depth = 12, force = TRUE)` is `--max-depth=12 --force`.
as_flags <- function(arguments) {
  if (!all(nzchar(names_of(arguments)))) fail("the arguments in `...` need names")
  unlist(Map(as_flag, names(arguments), arguments), use.names = FALSE)
}

as_flag <- function(name, value) {
  flag <- paste0("--", chartr("_", "-", name))
  if (name == "shard" && isFALSE(value)) value <- "off"
  if (is.null(value) || isFALSE(value)) return(NULL)
  if (isTRUE(value)) return(flag)
  if (!is.atomic(value) || anyNA(value) || length(value) == 0) {
    fail("`", name, "` must be a number, a string, TRUE or FALSE")
  }
  if (inherits(value, "difftime")) value <- as.numeric(value, units = "secs")
  paste0(flag, "=", if (is.numeric(value)) number_text(value) else as.character(value))
}

# Text from which every bit of a number can be read. Whole numbers have no exponent.
number_text <- function(x) {
  if (inherits(x, "integer64")) return(bit64::as.character.integer64(x))
  x <- as.double(x)
  text <- sprintf("%.17g", x)
  long <- which(abs(x) >= 1e17 & abs(x) < 2^64)
  replace(text, long, sprintf("%.0f", x[long]))
}

read_lines <- function(path) readLines(path, encoding = "UTF-8", warn = FALSE)

# The bytes are UTF-8 in any locale.
write_lines <- function(lines, path) writeLines(as_utf8(lines), path, useBytes = TRUE)

# enc2utf8() alone spoils unmarked UTF-8 in the C locale.
as_utf8 <- function(text) {
  if (!l10n_info()[["Latin-1"]] && length(text)) {
    Encoding(text)[Encoding(text) == "unknown" & validUTF8(text)] <- "UTF-8"
  }
  enc2utf8(text)
}

parse_json <- function(lines, ...) jsonlite::parse_json(paste(lines, collapse = "\n"), ...)

is_string <- function(x) is.character(x) && length(x) == 1 && !is.na(x)

names_of <- function(x) names(x) %||% character(length(x))

`%||%` <- function(x, otherwise) if (is.null(x)) otherwise else x
