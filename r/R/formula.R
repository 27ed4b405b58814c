# From a formula and its data, to the text of a model.

forge_formula <- function(formula, data, family = "normal") {
  if (inherits(formula, "formula")) formula <- deparse1(formula)
  if (!is_string(formula)) fail("`formula` must be a formula, such as `y ~ x + (1 | g)`")
  scratch <- tempfile(scratch_prefix)
  make_folder(scratch)
  on.exit(unlink(scratch, recursive = TRUE))
  files <- write_data(data, "data", file.path(scratch, "data"))
  if (length(files$paths) == 0) fail("a formula needs `data`")
  flags <- c(as_flags(list(formula = formula, family = family_name(family))), data_flags(files))
  folder <- file.path(scratch, "new")
  relay(with_left_out(files$left_out, run_forge("new", folder, flags, files$aliases))$said)
  read_lines(file.path(folder, "model.bfm"))
}

# One of R's own families stands for forge's only if it has the same link.
family_name <- function(family) {
  if (is.function(family)) family <- family()
  if (is_string(family)) return(family)
  links <- c(gaussian = "identity", binomial = "logit", poisson = "log", Gamma = "log")
  if (!inherits(family, "family") || !isTRUE(links[family$family] == family$link)) {
    fail(
      "`family` must be a name such as \"bernoulli\", or one of ",
      paste0(names(links), "(\"", links, "\")", collapse = ", ")
    )
  }
  family$family
}
