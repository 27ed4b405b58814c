data {
  int N, D, K;
  array[N] vector[D] y;
}
parameters {
  simplex[K] weight;
  array[K] vector[D] mu;
  array[K] vector<lower=0>[D] scale;
  array[K] cholesky_factor_corr[D] L;
}
model {
  weight ~ dirichlet(rep_vector(2, K));
  matrix[K, N] terms;
  for (k in 1:K) {
    mu[k] ~ normal(0, 5);
    scale[k] ~ normal(0, 2);
    L[k] ~ lkj_corr_cholesky(2);
    matrix[D, D] root = diag_pre_multiply(scale[k], L[k]);
    real log_weight = log(weight[k]);
    for (n in 1:N) terms[k, n] = log_weight + multi_normal_cholesky_lpdf(y[n] | mu[k], root);
  }
  for (n in 1:N) target += log_sum_exp(terms[:, n]);
}
