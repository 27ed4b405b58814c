data {
  int N, K;
  vector[N] y;
}
parameters {
  simplex[K] weight;
  vector[K] mu;
  vector<lower=0, upper=10>[K] sigma;
}
model {
  mu ~ normal(0, 10);
  vector[K] log_weight = log(weight);
  for (n in 1:N) {
    vector[K] terms;
    for (k in 1:K) terms[k] = log_weight[k] + normal_lpdf(y[n] | mu[k], sigma[k]);
    target += log_sum_exp(terms);
  }
}
