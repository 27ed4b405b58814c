data {
  int N, D, K;
  matrix[N, D] X;
  array[N] int choice;
}
parameters {
  vector[K] intercept;
  matrix[D, K] beta;
}
model {
  intercept ~ normal(0, 5);
  to_vector(beta) ~ normal(0, 2);
  choice ~ categorical_logit_glm(X, intercept, beta);
}
