# Turns what the executable writes to standard error into R's conditions, in R's terms.

fail <- function(..., code = NA_character_) {
  stop(errorCondition(paste0(...), code = code, class = "forge_error"))
}

warn <- function(..., code = NA_character_) {
  warning(warningCondition(paste0(...), code = code, class = "forge_warning"))
}

# Names arguments in place of flags, and files by their `aliases`.
in_r_terms <- function(lines, aliases) {
  for (path in names(aliases)[order(-nchar(names(aliases)))]) {
    lines <- gsub(as_utf8(path), as_utf8(aliases[[path]]), lines, fixed = TRUE)
  }
  # In a model's own lines, `--x` is arithmetic.
  is_prose <- !grepl("^ *[0-9]+ \u2502", lines)
  lines[is_prose] <- with_arguments(lines[is_prose])
  lines
}

with_arguments <- function(lines) {
  lines <- gsub("`forge run --resume`", "`resume = TRUE`", lines, fixed = TRUE)
  lines <- gsub("--init RUN/parameters.json", "`init = fit$parameters`", lines, fixed = TRUE)
  lines <- gsub("a file, such as .* workbook, with", "a data frame, list or path as", lines)
  lines <- gsub("give the data as JSON", "give the data as a list", lines, fixed = TRUE)
  value <- "(?: (<[A-Z]+>|FILE|[0-9]+|auto|dense|on|off|cuda)(?![[:alnum:]]))?"
  pattern <- paste0("(?<![^ (])([`']?)--([a-z]+(?:-[a-z]+)*)", value, "\\1")
  found <- gregexpr(pattern, lines, perl = TRUE)
  regmatches(lines, found) <- lapply(regmatches(lines, found), function(flags) {
    names <- chartr("-", "_", sub(pattern, "\\2", flags, perl = TRUE))
    values <- sub(pattern, "\\3", flags, perl = TRUE)
    values <- sub("^([a-z]+)$", "\"\\1\"", sub("^(<.*|FILE)$", "", values))
    sprintf("`%s%s%s`", names, ifelse(nzchar(values), " = ", ""), values)
  })
  lines
}

# A row for each message: its `kind`, its `code` if it has one, and its `text`.
split_messages <- function(lines) {
  lines <- lines[nzchar(trimws(lines))]
  group <- cumsum(!startsWith(lines, " "))
  text <- vapply(unname(split(lines, group)), paste, "", collapse = "\n")
  opening <- "(?s)^(error|warning|note)(?:\\[([a-z_:]+)\\]|:)\\s*(?:[\u00d7\u26a0] )?(.*)"
  is_marked <- grepl(opening, text, perl = TRUE)
  part <- function(which, otherwise) {
    as.character(ifelse(is_marked, sub(opening, which, text, perl = TRUE), otherwise))
  }
  code <- part("\\2", "")
  code[!nzchar(code)] <- NA
  data.frame(kind = part("\\1", "status"), code = code, text = part("\\3", text))
}

relay <- function(said) {
  # These notes are about tables which only the command line shows.
  said <- said[!(said$kind == "note" & grepl("^([0-9]+ rows are left out;|WAIC )", said$text)), ]
  for (i in seq_len(nrow(said))) {
    switch(said$kind[[i]],
      warning = warn(said$text[[i]], code = said$code[[i]]),
      note = message(said$text[[i]])
    )
  }
}

raise <- function(said, status) {
  relay(said)
  errors <- said[said$kind == "error", ]
  if (nrow(errors) == 0) {
    how <- if (status < 0) paste("was ended by signal", -status) else paste("gave status", status)
    fail(paste(c(paste("forge", how), said$text[said$kind == "status"]), collapse = "\n"))
  }
  # A tip on how to quote a flag is no use in R.
  text <- gsub("\n *tip: to pass [^\n]*", "", errors$text)
  fail(paste(text, collapse = "\n\n"), code = errors$code[[1]])
}
