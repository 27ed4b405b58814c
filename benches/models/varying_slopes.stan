data {
  int N, J, K;
  array[N] int group;
  matrix[N, K] X;
  vector[N] y;
}
parameters {
  vector[K] mu;
  vector<lower=0>[K] tau;
  cholesky_factor_corr[K] L;
  array[J] vector[K] beta;
  real<lower=0> sigma;
}
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 2.5);
  L ~ lkj_corr_cholesky(2);
  beta ~ multi_normal_cholesky(mu, diag_pre_multiply(tau, L));
  sigma ~ exponential(1);
  vector[N] fitted = rep_vector(0, N);
  for (k in 1:K) fitted += X[:, k] .* to_vector(beta[group, k]);
  y ~ student_t(4, fitted, sigma);
}
