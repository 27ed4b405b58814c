data {
  int S, V, most;
  array[S, V] int count;
  vector[S] cover;
}
transformed data {
  array[S] int least;
  for (s in 1:S) least[s] = max(count[s]);
}
parameters {
  real a, b;
  real<lower=0, upper=1> detect;
}
model {
  a ~ normal(0, 2);
  b ~ normal(0, 2);
  detect ~ beta(2, 2);
  for (s in 1:S) {
    real eta = a + b * cover[s];
    vector[most - least[s] + 1] terms;
    for (n in least[s]:most) {
      terms[n - least[s] + 1] = poisson_log_lpmf(n | eta) + binomial_lpmf(count[s] | n, detect);
    }
    target += log_sum_exp(terms);
  }
}
