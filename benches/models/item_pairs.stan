data {
  int N, I, J;
  array[N] int item, person, correct;
}
parameters {
  vector[J] ability;
  vector[2] mu;
  vector<lower=0>[2] tau;
  cholesky_factor_corr[2] L;
  vector[I] log_slope, difficulty;
}
model {
  ability ~ std_normal();
  mu ~ normal(0, [1, 5]');
  tau ~ exponential(0.1);
  L ~ lkj_corr_cholesky(4);
  matrix[2, 2] root = diag_pre_multiply(tau, L);
  for (i in 1:I) target += multi_normal_cholesky_lpdf([log_slope[i], difficulty[i]]' | mu, root);
  vector[I] slope = exp(log_slope);
  correct ~ bernoulli_logit(slope[item] .* (ability[person] - difficulty[item]));
}
