data {
  int N, J;
  array[N] int subject, rating;
  vector[N] x;
}
parameters {
  ordered[4] cuts;
  real slope;
  vector<lower=0>[2] tau;
  cholesky_factor_corr[2] L;
  matrix[2, J] z;
}
model {
  cuts ~ normal(0, 3);
  slope ~ normal(0, 2);
  tau ~ exponential(1);
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  matrix[2, J] u = diag_pre_multiply(tau, L) * z;
  vector[J] intercepts = u[1]';
  vector[J] slopes = slope + u[2]';
  rating ~ ordered_logistic(intercepts[subject] + slopes[subject] .* x, cuts);
}
