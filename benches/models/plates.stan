data {
  int N;
  array[N] int sown, grown;
  vector[N] variety, extract;
}
transformed data {
  vector[N] both = variety .* extract;
}
parameters {
  real a, b_variety, b_extract, b_both;
  real<lower=0> sigma;
  vector[N] plate;
}
model {
  a ~ normal(0, 10);
  b_variety ~ normal(0, 10);
  b_extract ~ normal(0, 10);
  b_both ~ normal(0, 10);
  sigma ~ cauchy(0, 1);
  plate ~ normal(0, sigma);
  grown ~ binomial_logit(sown, a + b_variety * variety + b_extract * extract + b_both * both + plate);
}
