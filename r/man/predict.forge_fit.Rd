\name{predict.forge_fit}
\alias{predict.forge_fit}
\title{Predictive draws}
\description{
  Draws anew whatever the model observes, and computes its outputs, at each draw of a fit.
}
\usage{
\method{predict}{forge_fit}(object, newdata = NULL, ..., with = NULL, fit_data = NULL)
}
\arguments{
  \item{object}{A \link{forge_fit} of a Bayesian model.}
  \item{newdata}{New rows, in any form that \code{\link{forge_sample}} takes. They need not have the
    outcome. By default the fit's own rows are predicted.}
  \item{...}{The flags of \command{forge predict}: \code{draws}, \code{seed},
    \code{drop_missing}, and \code{expected = TRUE} for each outcome's mean in place of a draw.}
  \item{with}{More \code{data}, \code{let} and \code{output} lines, as a path or a text. Only
    their outputs are predicted, and if they read data, \code{newdata} is for them.}
  \item{fit_data}{The fit's own data, if it was in files that have moved.}
}
\value{
  A \code{\link[posterior]{draws_matrix}}, with a column for each element. A category is its
  position among its variable's labels, which the attribute \code{labels} lists by variable.
}
\examples{
model <- "
data x: real[N]
data y: real[N]
param b ~ normal(0, 10)
y ~ normal(b * x, 1)
"
if (nzchar(Sys.which("forge"))) {
  fit <- forge_sample(model, data.frame(x = 1:4, y = c(2.2, 3.7, 6.1, 8.4)), seed = 1)
  colMeans(predict(fit, data.frame(x = c(5, 10))))
}
}
