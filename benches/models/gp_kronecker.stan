data {
  int N, M;
  array[N] real x;
  matrix[N, M] y;
}
transformed data {
  vector[N * M] flat = to_vector(y);
}
parameters {
  real<lower=0> length, amplitude;
  cholesky_factor_corr[M] L;
  matrix[N, M] z;
  real<lower=0> sigma;
}
model {
  length ~ inv_gamma(5, 5);
  amplitude ~ normal(0, 2);
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  sigma ~ std_normal();
  matrix[N, N] in_time = cholesky_decompose(add_diag(gp_exp_quad_cov(x, amplitude, length), 1e-5));
  flat ~ normal(to_vector(in_time * z * L'), sigma);
}
