\name{forge_sample}
\alias{forge_sample}
\alias{forge}
\title{Fit a model}
\description{
  Samples a model's posterior, or optimises a walker model, with the \command{forge} executable.
  A seed gives the draws that \command{forge run} gives.
}
\usage{
forge_sample(model, data = NULL, ..., family = NULL, init = NULL, out = NULL,
             progress = interactive())
}
\arguments{
  \item{model}{The path of a \file{.bfm} file, a formula, or the text of a model as one string or
    as lines.
    A model that is given as text can \code{use} other files only by their absolute paths.}
  \item{data}{A data frame; a list of named vectors, factors, matrices and arrays; the paths of
    files; or a list of any of these. A data frame's name in a list is its table's name.}
  \item{...}{The flags of \command{forge run}, with underscores: \code{seed}, \code{chains},
    \code{warmup}, \code{draws}, \code{thin}, \code{target_accept}, \code{max_depth},
    \code{metric}, \code{devices}, \code{time_limit} and the rest. \code{keep} is a vector of names.
    \code{prior}, \code{drop_missing}, \code{force} and \code{resume} are \code{TRUE} or
    \code{FALSE}. Walker models take \code{walkers}, \code{steps} and their like.}
  \item{family}{For a formula, as in \code{\link{forge_formula}}.}
  \item{init}{A named list of starting values for all chains, or the path of a JSON file of them.}
  \item{out}{The folder for the run. Data that is not in a file is saved there too. By default
    the folder is temporary, and the fit does not outlast \R.}
  \item{progress}{Whether to show how far the run has come.}
}
\details{
  The executable is the one in the option \code{forge.path}, or else in the environment variable
  \env{FORGE}, or else on the \env{PATH}.

  A factor's levels keep their order, and those of an unordered factor that are not used are
  dropped. \code{NA} and \code{NaN} are missing values. A \code{Date} is a label such as
  \code{2024-02-29}. A matrix with one column counts as a vector in a data frame, and as a matrix
  in a list.

  An interrupt stops the run with a checkpoint, from which \code{resume = TRUE} goes on.
}
\section{Conditions}{
  A fault is an error of class \code{forge_error}. Warnings about the model, the data and the
  sampling have class \code{forge_warning}. Both have a \code{code}, such as
  \code{"shape::mismatch"} or \code{"divergences"}, which is \code{NA} where forge gives none. A run
  that stops early gives an unfinished fit, and a warning with the code \code{"stopped"}.
}
\value{A \link{forge_fit}.}
\examples{
model <- "
data y: real[N]
param mu ~ normal(0, 10)
y ~ normal(mu, 1)
"
if (nzchar(Sys.which("forge"))) {
  fit <- forge_sample(model, list(y = c(1.2, 0.4, 2.1, 1.5)), seed = 1)
  summary(fit)
}
}
