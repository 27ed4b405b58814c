data {
  int N;
  vector[N] age, size;
}
parameters {
  real limit, gap;
  real<lower=0.5, upper=1> rate;
  real<lower=0> precision;
}
model {
  limit ~ normal(0, 100);
  gap ~ normal(0, 100);
  precision ~ gamma(0.01, 0.01);
  vector[N] expected;
  for (n in 1:N) expected[n] = limit - gap * pow(rate, age[n]);
  size ~ normal(expected, inv_sqrt(precision));
}
