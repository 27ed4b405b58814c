data {
  int N, D;
  matrix[N, D] X;
  array[N] int y;
}
parameters {
  real intercept;
  vector[D] z;
  real<lower=0> tau;
  vector<lower=0>[D] local;
  real<lower=0> slab;
}
model {
  intercept ~ normal(0, 5);
  z ~ std_normal();
  tau ~ cauchy(0, 0.01);
  local ~ student_t(3, 0, 1);
  slab ~ inv_gamma(2, 2);
  real c2 = 4 * slab;
  vector[D] squares = square(local);
  y ~ bernoulli_logit_glm(X, intercept, tau * z .* sqrt(c2 * squares ./ (c2 + square(tau) * squares)));
}
