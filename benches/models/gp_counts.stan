data {
  int N;
  array[N] real x;
  array[N] int count;
}
parameters {
  real<lower=0> length, amplitude;
  vector[N] z;
}
model {
  length ~ inv_gamma(5, 5);
  amplitude ~ normal(0, 2);
  z ~ std_normal();
  count ~ poisson_log(cholesky_decompose(add_diag(gp_exp_quad_cov(x, amplitude, length), 1e-6)) * z);
}
