data {
  int N, C, T;
  array[N] int cohort, lag;
  vector[T] years;
  vector[C] premium;
  vector[N] loss;
}
transformed data {
  vector[N] exposure = premium[cohort];
}
parameters {
  real<lower=0> shape, scale;
  real typical;
  real<lower=0> spread;
  vector<lower=0>[C] ratio;
  real<lower=0> sigma;
}
model {
  shape ~ lognormal(0, 0.5);
  scale ~ lognormal(0, 0.5);
  typical ~ normal(0, 0.5);
  spread ~ lognormal(0, 0.5);
  ratio ~ lognormal(typical, spread);
  sigma ~ lognormal(0, 0.7);
  vector[T] developed;
  for (t in 1:T) developed[t] = 1 - exp(-pow(years[t] / scale, shape));
  loss ~ normal(ratio[cohort] .* exposure .* developed[lag], sigma * exposure);
}
