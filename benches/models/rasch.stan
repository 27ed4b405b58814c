data {
  int I, P;
  array[I, P] int correct;
}
parameters {
  vector[I] difficulty;
  vector[P] ability;
  real<lower=0> spread;
}
model {
  difficulty ~ normal(0, 10);
  ability ~ std_normal();
  spread ~ normal(0, 10);
  vector[P] scaled = spread * ability;
  for (i in 1:I) correct[i] ~ bernoulli_logit(scaled - difficulty[i]);
}
