\name{as_draws.forge_fit}
\alias{as_draws.forge_fit}
\alias{as_draws_array.forge_fit}
\alias{as_draws_df.forge_fit}
\alias{as_draws_list.forge_fit}
\alias{as_draws_matrix.forge_fit}
\alias{as_draws_rvars.forge_fit}
\title{The draws of a fit}
\description{Reads the parameters and outputs from a fit's folder, with every bit.}
\usage{
\method{as_draws}{forge_fit}(x, ...)

\method{as_draws_array}{forge_fit}(x, sampler = FALSE, ...)

\method{as_draws_df}{forge_fit}(x, ...)

\method{as_draws_list}{forge_fit}(x, ...)

\method{as_draws_matrix}{forge_fit}(x, ...)

\method{as_draws_rvars}{forge_fit}(x, sampler = FALSE, ...)
}
\arguments{
  \item{x}{A \link{forge_fit} of a Bayesian model.}
  \item{sampler}{Whether to include \code{lp__}, \code{divergent__} and the sampler's other columns.}
  \item{...}{\code{sampler}, for any of these.}
}
\value{
  \code{\link[posterior]{draws}}, named as in the fit's summary. \code{as_draws} gives a
  \code{draws_array}. In a \code{draws_rvars}, the data's labels are the \code{dimnames}.
}
\examples{
if (nzchar(Sys.which("forge"))) {
  fit <- forge_sample("param a: real[2] ~ normal(0, 1)", seed = 1)
  posterior::as_draws_rvars(fit)
}
}
