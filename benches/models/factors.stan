data {
  int N, P, F;
  array[N] vector[P] y;
}
parameters {
  vector[P] mu;
  matrix[P, F] loading;
  vector<lower=0>[P] noise;
}
model {
  mu ~ normal(0, 5);
  to_vector(loading) ~ std_normal();
  noise ~ std_normal();
  y ~ multi_normal_cholesky(mu, cholesky_decompose(add_diag(tcrossprod(loading), square(noise))));
}
