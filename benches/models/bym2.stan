data {
  int N, E;
  array[E] int from_area, to_area;
  array[N] int cases;
  vector[N] expected;
  real scaling;
}
transformed data {
  vector[N] log_expected = log(expected);
}
parameters {
  real intercept;
  real<lower=0> sigma;
  real<lower=0, upper=1> spatial_share;
  vector[N] noise, field;
}
model {
  intercept ~ std_normal();
  sigma ~ std_normal();
  spatial_share ~ beta(0.5, 0.5);
  noise ~ std_normal();
  target += -0.5 * dot_self(field[from_area] - field[to_area]);
  sum(field) ~ normal(0, 0.001 * N);
  vector[N] effect = sqrt(1 - spatial_share) * noise + sqrt(spatial_share / scaling) * field;
  cases ~ poisson_log(log_expected + intercept + sigma * effect);
}
