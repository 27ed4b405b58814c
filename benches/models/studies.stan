data {
  int N;
  array[N] vector[2] estimate;
  array[N] matrix[2, 2] within;
}
parameters {
  vector[2] mu;
  vector<lower=0>[2] tau;
  real<lower=-1, upper=1> rho;
}
model {
  mu ~ normal(0, 5);
  tau ~ std_normal();
  matrix[2, 2] between = quad_form_diag([[1, rho], [rho, 1]], tau);
  for (n in 1:N) estimate[n] ~ multi_normal(mu, between + within[n]);
}
