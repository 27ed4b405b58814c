functions {
  vector flows(real t, vector y, real contact, real recovery, real population) {
    real infections = contact * y[1] * y[2] / population;
    return [-infections, infections - recovery * y[2], recovery * y[2]]';
  }
}
data {
  int T;
  array[T] real days;
  array[T] int<lower=0> cases;
  real population;
}
parameters {
  real<lower=0> contact;
  real<lower=0> recovery;
  real<lower=0> phi;
}
model {
  array[T] vector[3] y = ode_rk45_tol(flows, [population - 1, 1, 0]', 0, days, 1e-8, 1e-8, 100000,
                                      contact, recovery, population);
  contact ~ lognormal(0.5, 0.5);
  recovery ~ lognormal(-1, 0.5);
  phi ~ exponential(0.2);
  cases ~ neg_binomial_2(y[:, 2], phi);
}
