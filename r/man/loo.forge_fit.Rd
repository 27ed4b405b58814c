\name{loo.forge_fit}
\alias{loo.forge_fit}
\title{Leave-one-out cross-validation}
\description{
  Gives the figures of \command{forge loo}, which uses Pareto smoothed importance sampling. The
  model needs no output for the log likelihood.
}
\usage{
\method{loo}{forge_fit}(x, ..., only = NULL, fit_data = NULL)
}
\arguments{
  \item{x}{A \link{forge_fit} of a posterior.}
  \item{...}{Any other flags of \command{forge loo}.}
  \item{only}{The observed variables to score. By default, all of them.}
  \item{fit_data}{The fit's own data, if it was in files that have moved.}
}
\value{
  A \code{psis_loo} object, as from \code{\link[loo]{loo}}. Its Monte Carlo errors and effective
  sizes are \code{NA}, since forge does not estimate them.

  \code{\link[loo]{loo_compare}} checks only that fits have as many observations, and not that they
  are the same ones.
}
\examples{
model <- "
data y: real[N]
param mu ~ normal(0, 10)
y ~ normal(mu, 1)
"
if (nzchar(Sys.which("forge"))) {
  loo::loo(forge_sample(model, list(y = sin(1:30)), seed = 1))
}
}
