# Turns R's values into files for the executable: tables into Parquet, and the rest into JSON.

# Writes `data`, which messages call `name`, into `folder`. Gives the `paths` of all its files, with
# the names of any tables, the `aliases` of those it wrote, and the entries that are `left_out`
# because no file can hold them.
write_data <- function(data, name, folder) {
  pieces <- data_pieces(data, name)
  files <- list(paths = character(), aliases = character(), left_out = character())
  for (piece in pieces) {
    files$left_out <- c(files$left_out, piece$left_out)
    path <- piece$path
    if (length(piece$table) || length(piece$arrays)) {
      make_folder(folder)
      ending <- if (length(piece$table)) ".parquet" else ".json"
      path <- file.path(folder, paste0(length(files$aliases) + 1, ending))
      if (length(piece$table)) write_table(piece$table, path) else write_json(piece$arrays, path)
      files$aliases[[path]] <- paste0("`", piece$name, "`")
    }
    files$paths <- c(files$paths, if (length(path)) stats::setNames(path, piece$key %||% ""))
  }
  files
}

data_flags <- function(files, name = "data") {
  keys <- names_of(files$paths)
  arguments <- paste0(keys, ifelse(nzchar(keys), "=", ""), files$paths)
  if (length(arguments)) as_flag(name, arguments)
}

make_folder <- function(folder) {
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  if (!dir.exists(folder)) fail("cannot write in the folder ", dirname(folder))
}

# Each piece is a `path`, a `table` or `arrays`, or else names what is `left_out`.
# `key` is what a model calls a table.
data_pieces <- function(data, name, key = "") {
  if (is.null(data)) return(list())
  if (is.data.frame(data)) return(table_pieces(data, name, key))
  if (is.character(data) && is.null(dim(data)) && !anyNA(data)) {
    return(lapply(path.expand(data), function(path) list(path = path)))
  }
  if (!is.list(data)) {
    fail(
      "`", name, "` must be a data frame, a list or a path, and it is of class ", class(data)[[1]],
      "\n  help: An array needs the name that the model gives it, as in `list(y = y)`."
    )
  }
  list_pieces(as.list(data), name)
}

list_pieces <- function(data, name) {
  keys <- names_of(data)
  places <- sprintf("%s[[%d]]", name, seq_along(keys))
  places[nzchar(keys)] <- sprintf("%s$%s", name, keys[nzchar(keys)])
  is_source <- !nzchar(keys) | vapply(data, is.data.frame, NA)
  sources <- Map(data_pieces, data[is_source], places[is_source], keys[is_source])
  sources <- unlist(sources, FALSE, FALSE)
  values <- lapply(data[!is_source], plain)
  places <- places[!is_source]
  is_left_out <- vapply(values, is.null, NA)
  # JSON has neither the order of a factor's levels, nor a type by which to refuse a time.
  is_column <- vapply(values, function(x) length(x) > 0 && (is.factor(x) || is_time(x)), NA)
  columns <- lapply(which(is_column), function(i) list(name = places[[i]], table = values[i]))
  arrays <- list(name = name, arrays = values[!is_column & !is_left_out])
  c(sources, columns, list(arrays, list(left_out = places[is_left_out])))
}

table_pieces <- function(table, name, key) {
  columns <- lapply(as.list(table), plain)
  is_left_out <- vapply(columns, is.null, NA)
  left_out <- sprintf("%s$%s", name, names(columns)[is_left_out])
  columns <- columns[!is_left_out]
  # scale() makes a matrix of a column, which is still meant as a vector.
  is_thin <- vapply(columns, function(x) is.array(x) && all(dim(x)[-1] == 1), NA)
  columns[is_thin] <- lapply(columns[is_thin], function(x) `dim<-`(x, NULL))
  is_array <- vapply(columns, function(x) is.array(x) || is.list(x) || is_integer64(x), NA)
  # nanoparquet writes no table without rows.
  is_array <- is_array | nrow(table) == 0
  list(
    list(name = name, key = chartr("/=", "__", key), table = columns[!is_array]),
    list(name = name, arrays = columns[is_array]),
    list(left_out = left_out)
  )
}

# A value with only the attributes that its file needs, or NULL if it can be no model's data.
plain <- function(x) {
  if (is.factor(x)) return(plain_factor(x))
  if (inherits(x, "Date")) return(structure(format(x, "%Y-%m-%d"), dim = dim(x), names = NULL))
  if (inherits(x, "POSIXt")) return(as.POSIXct(x))
  if (inherits(x, "difftime")) return(as.difftime(as.numeric(x, units = "secs"), units = "secs"))
  # Without its package's methods, an integer64 is a meaningless double.
  if (is_integer64(x)) return(if (requireNamespace("bit64", quietly = TRUE)) x)
  if (is.list(x)) return(plain_list(x))
  if (!typeof(x) %in% c("logical", "integer", "double", "character")) return(NULL)
  attributes(x) <- list(dim = dim(x))
  if (is.character(x)) as_utf8(x) else x
}

plain_factor <- function(x) {
  labels <- as_utf8(as.character(x))
  # Only a column of a table keeps the order of its levels.
  if (any(dim(x)[-1] > 1)) return(NULL)
  levels <- as_utf8(levels(x))
  factor(labels, levels[!is.na(levels)], ordered = is.ordered(x))
}

# A list of rows is an array.
plain_list <- function(x) {
  if (is.data.frame(x) || is.array(x)) return(NULL)
  rows <- lapply(unname(unclass(x)), plain)
  is_fit <- function(row) !is.null(row) && !is.factor(row) && !is_time(row)
  if (all(vapply(rows, is_fit, NA))) rows
}

is_time <- function(x) inherits(x, c("POSIXct", "difftime"))

is_integer64 <- function(x) inherits(x, "integer64")

write_table <- function(columns, path) {
  names(columns) <- as_utf8(names(columns))
  nanoparquet::write_parquet(list2DF(columns), path, compression = "uncompressed")
}

write_json <- function(arrays, path) {
  fields <- sprintf("%s: %s", json_strings(names(arrays)), vapply(arrays, json_array, ""))
  write_lines(c("{", paste(fields, collapse = ",\n"), "}"), path)
}

# Nested with the first axis outermost. jsonlite is slower, and its older versions round numbers.
json_array <- function(x) {
  if (is.list(x)) return(bracketed(vapply(x, json_array, "")))
  shape <- dim(x) %||% if (length(x) != 1) length(x)
  if (length(x) == 0) return(json_empty(shape))
  if (length(shape) > 1) x <- x[as.vector(aperm(array(seq_along(x), shape)))]
  # After each cell, the axes that end there close, and open again.
  depth <- length(shape)
  ended <- integer(length(x))
  for (size in cumprod(rev(shape))) ended <- ended + (seq_along(x) %% size == 0)
  marks <- paste0(strrep("]", 0:depth), ",", strrep("[", 0:depth))
  marks[[depth + 1]] <- strrep("]", depth)
  paste0(strrep("[", depth), interleave(x, marks[ended + 1]))
}

json_empty <- function(shape) bracketed(if (shape[[1]] > 0) rep(json_empty(shape[-1]), shape[[1]]))

bracketed <- function(items) paste0("[", paste(items, collapse = ","), "]")

# Each cell and then its mark, as one string. R is ten times as slow if it makes a string for each
# number, so they are formatted in groups, as many as sprintf() takes.
interleave <- function(x, marks) {
  is_ordinary <- is.numeric(x) && !is_integer64(x) && all(abs(x) < 1e17, na.rm = TRUE)
  cells <- if (is_ordinary) replace(as.double(x), is.na(x), NA) else json_cells(x)
  join <- function(at) {
    pairs <- lapply(seq_len(nrow(at)), function(i) list(cells[at[i, ]], marks[at[i, ]]))
    format <- strrep(if (is_ordinary) "%.17g%s" else "%s%s", nrow(at))
    do.call(sprintf, c(format, unlist(pairs, recursive = FALSE)))
  }
  is_grouped <- seq_along(x) <= length(x) %/% 48 * 48
  groups <- c(join(matrix(which(is_grouped), 48)), join(matrix(which(!is_grouped), 1)))
  paste(if (is_ordinary) gsub("NA", "null", groups, fixed = TRUE) else groups, collapse = "")
}

json_cells <- function(x) {
  cells <- switch(typeof(x), character = json_strings(x), logical = tolower(x), number_text(x))
  # NaN too, which R counts as missing.
  replace(cells, is.na(x), "null")
}

json_strings <- function(text) {
  text <- gsub("([\"\\\\])", "\\\\\\1", as_utf8(as.vector(text)), perl = TRUE)
  odd <- grep("[\001-\037]", text, perl = TRUE)
  for (code in seq_len(31)) {
    text[odd] <- gsub(intToUtf8(code), sprintf("\\u%04x", code), text[odd], fixed = TRUE)
  }
  sprintf("\"%s\"", text)
}

# An entry that is left out matters only if the model asks for it.
with_left_out <- function(left_out, code) {
  withCallingHandlers(code, forge_error = function(error) {
    if (length(left_out) && isTRUE(startsWith(error$code, "data::"))) {
      names <- paste0("`", left_out, "`", collapse = ", ")
      error$message <- paste0(error$message, "\nnote: left out, as not numbers or labels: ", names)
      stop(error)
    }
  })
}
