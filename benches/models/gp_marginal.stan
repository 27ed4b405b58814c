data {
  int N;
  array[N] real x;
  vector[N] y;
}
parameters {
  real<lower=0> length, amplitude, sigma;
}
model {
  length ~ inv_gamma(5, 5);
  amplitude ~ normal(0, 2);
  sigma ~ std_normal();
  matrix[N, N] covariance = add_diag(gp_exp_quad_cov(x, amplitude, length), square(sigma));
  y ~ multi_normal_cholesky(rep_vector(0, N), cholesky_decompose(covariance));
}
