\name{forge_fit}
\alias{forge_fit}
\alias{forge_load}
\alias{summary.forge_fit}
\alias{print.forge_fit}
\title{Open and summarise a fit}
\description{
  A fit stands for a run's folder. \code{\link{forge_sample}} makes one, and \code{forge_load} opens
  one, finished or not, that \R or the command line has written.
}
\usage{
forge_load(folder)

\method{summary}{forge_fit}(object, ..., expr = NULL, interval = NULL, fit_data = NULL)

\method{print}{forge_fit}(x, max_rows = 30, digits = 3, ...)
}
\arguments{
  \item{folder}{A run's folder.}
  \item{x, object}{A fit.}
  \item{expr}{More variables, each written as \code{'gap = b["full"] - b["junior"]'}.}
  \item{interval}{A probability, which adds the columns \code{lower} and \code{upper}.}
  \item{fit_data}{The fit's own data, if it was in files that have moved.}
  \item{max_rows}{The most rows of the summary to show.}
  \item{digits}{Significant digits. A walker model's figures get a few more.}
  \item{...}{Ignored.}
}
\value{
  A fit is a list of class \code{forge_fit}:
  \item{folder}{The run's folder.}
  \item{seed}{The seed, as a string, since it may have more digits than a number holds.}
  \item{finished}{Whether the run has come to its end.}
  \item{warnings}{A data frame of the sampler's warnings: \code{code}, \code{message} and
    \code{help}.}
  \item{parameters}{For a walker model, the optimised parameters, in the form of \code{init}.}
  \item{run, summary}{The fields of \file{run.json} and \file{summary.json}.}

  \code{summary} gives a data frame with a row for each element, named as in \code{alpha[Adelie]}.
  Its columns are \code{mean}, \code{sd}, \code{q5}, \code{q25}, \code{q50}, \code{q75}, \code{q95},
  \code{mcse_mean}, \code{ess_bulk}, \code{ess_tail} and \code{r_hat}. For a walker model the rows
  are the energy and the outputs, and the columns are \code{mean} and \code{mcse}.
}
\seealso{\code{\link{as_draws.forge_fit}}, \code{\link{predict.forge_fit}},
  \code{\link{loo.forge_fit}}}
\examples{
if (nzchar(Sys.which("forge"))) {
  folder <- tempfile()
  forge_sample("param mu ~ normal(0, 1)", seed = 1, out = folder)
  forge_load(folder)
}
}
