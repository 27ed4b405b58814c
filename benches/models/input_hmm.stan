data {
  int T, M, K;
  array[T] vector[M] u;
  vector[T] y;
}
parameters {
  simplex[K] start;
  vector[K] stay;
  matrix[K, M] w, b;
  vector<lower=0>[K] sigma;
}
model {
  stay ~ normal(0, 2);
  to_vector(w) ~ normal(0, 5);
  to_vector(b) ~ normal(0, 5);
  sigma ~ normal(0, 3);
  vector[K] alpha = log(start);
  for (t in 1:T) {
    if (t > 1) {
      vector[K] pull = w * u[t];
      matrix[K, K] paths;
      for (j in 1:K) {
        vector[K] odds = pull;
        odds[j] += stay[j];
        paths[:, j] = alpha[j] + log_softmax(odds);
      }
      for (k in 1:K) alpha[k] = log_sum_exp(paths[k]);
    }
    vector[K] expected = b * u[t];
    for (k in 1:K) alpha[k] += normal_lpdf(y[t] | expected[k], sigma[k]);
  }
  target += log_sum_exp(alpha);
}
