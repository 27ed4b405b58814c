data {
  int N, S, T;
  array[N] int site, year, count;
  vector[T] time;
}
transformed data {
  matrix[T, 3] powers = append_col(time, append_col(square(time), time .* square(time)));
}
parameters {
  real mu;
  vector<lower=-10, upper=10>[3] trend;
  real<lower=0, upper=5> sd_site, sd_year;
  vector[S] by_site;
  vector[T] by_year;
}
model {
  mu ~ normal(0, 10);
  by_site ~ normal(mu, sd_site);
  by_year ~ normal(0, sd_year);
  vector[T] yearly = by_year + powers * trend;
  count ~ poisson_log(by_site[site] + yearly[year]);
}
