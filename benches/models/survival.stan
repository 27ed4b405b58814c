data {
  int N, K;
  matrix[N, K] X;
  vector[N] time;
  array[N] int died;
}
transformed data {
  int deaths = sum(died);
  array[N] int order = sort_indices_desc(died);
  array[deaths] int dead = order[1:deaths];
  array[N - deaths] int alive = order[deaths + 1:N];
}
parameters {
  real<lower=0> shape;
  real intercept;
  vector[K] beta;
}
model {
  shape ~ gamma(2, 2);
  intercept ~ normal(0, 5);
  beta ~ std_normal();
  vector[N] scale = exp(-(intercept + X * beta) / shape);
  time[dead] ~ weibull(shape, scale[dead]);
  target += weibull_lccdf(time[alive] | shape, scale[alive]);
}
