# The executable draws its bars only on a terminal, so progress is read from the files it writes.

progress_meter <- function(folder, is_shown) {
  if (!is_shown) return(list(tick = function() NULL, clear = function() NULL))
  state <- list2env(list(began = Sys.time(), width = 0, files = list()))
  show <- function(text, end = "") {
    message("\r", formatC(text, width = -state$width), end, appendLF = FALSE)
    state$width <- nchar(text)
  }
  tick <- function() {
    seconds <- as.numeric(Sys.time() - state$began, units = "secs")
    # A file may be absent or half written at any moment.
    stage <- tryCatch(suppressWarnings(stage_of(folder, state)), error = function(error) "starting")
    show(sprintf("%s, %.0f s", stage, seconds))
  }
  list(tick = tick, clear = function() if (state$width > 0) show("", "\r"))
}

stage_of <- function(folder, state) {
  is_walker <- file.exists(file.path(folder, "trace.csv"))
  files <- if (is_walker) "trace.csv" else list.files(folder, "^chain-[0-9]+[.]csv$")
  paths <- file.path(folder, files)
  # Until the new run has a start, the files are those of the run that it replaces.
  if (!any(file.mtime(paths) > state$began - 0.02)) return("starting")
  settings <- read_run(folder)$settings
  state$files[paths] <- Map(count_rows, paths, state$files[paths])
  done <- sum(vapply(state$files[paths], function(file) max(file$lines - 1, 0), 0))
  if (done == 0) return("warming up")
  if (is_walker) {
    sprintf("%.0f of %.0f steps", done, settings$steps + settings$measure_steps)
  } else {
    sprintf("%.0f of %.0f draws", done, settings$chains * ceiling(settings$draws / settings$thin))
  }
}

# Counts the lines that are not comments, reading only what is new since `before`.
count_rows <- function(path, before) {
  size <- file.size(path)
  if (is.null(before) || size < before$bytes) before <- list(bytes = 0, lines = 0)
  connection <- file(path, "rb")
  on.exit(close(connection))
  seek(connection, before$bytes)
  bytes <- readBin(connection, "raw", min(size - before$bytes, 2^26))
  count <- function(mark) length(grepRaw(mark, bytes, fixed = TRUE, all = TRUE))
  list(bytes = before$bytes + length(bytes), lines = before$lines + count("\n") - count("#"))
}
