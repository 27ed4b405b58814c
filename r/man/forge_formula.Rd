\name{forge_formula}
\alias{forge_formula}
\title{Write a model from a formula}
\description{
  Gives the model that \command{forge new --formula} writes, to read, edit and fit.
}
\usage{
forge_formula(formula, data, family = "normal")
}
\arguments{
  \item{formula}{A formula with lme4's terms, \code{s()}, \code{offset()} and transforms. Its
    variables are columns of \code{data}.}
  \item{data}{A data frame or a path. It gives the labels and the scales of the priors.}
  \item{family}{\code{"normal"}, \code{"student_t"}, \code{"bernoulli"}, \code{"binomial"},
    \code{"poisson"}, \code{"neg_binomial"}, \code{"gamma"}, \code{"lognormal"} or \code{"ordinal"},
    or one of \R's families that has the same link.}
}
\value{
  The lines of the model, which \code{\link{forge_sample}} takes.
}
\examples{
if (nzchar(Sys.which("forge"))) {
  writeLines(forge_formula(mpg ~ wt + (1 | cyl), datasets::mtcars))
}
}
