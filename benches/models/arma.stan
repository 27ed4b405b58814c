data {
  int T;
  vector[T] y;
}
parameters {
  real mu, phi;
  real<lower=-1, upper=1> theta;
  real<lower=0> sigma;
}
model {
  mu ~ normal(0, 10);
  phi ~ normal(0, 2);
  sigma ~ cauchy(0, 2.5);
  vector[T] errors;
  errors[1] = y[1] - mu - phi * mu;
  for (t in 2:T) errors[t] = y[t] - (mu + phi * y[t - 1] + theta * errors[t - 1]);
  target += normal_lupdf(errors | 0, sigma);
}
