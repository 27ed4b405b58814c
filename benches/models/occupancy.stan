functions {
  real present(int count, int visits, real occupy, real detect) {
    return log_inv_logit(occupy) + binomial_logit_lpmf(count | visits, detect);
  }
  real missed(int visits, real occupy, real detect) {
    return log_sum_exp(present(0, visits, occupy, detect), log1m_inv_logit(occupy));
  }
}
data {
  int visits, Seen, J, S;
  array[Seen, J] int detections;
}
parameters {
  real<lower=0, upper=1> available;
  vector[2] centre;
  vector<lower=0>[2] scale;
  real<lower=-1, upper=1> rho;
  array[S] vector[2] effect;
}
model {
  available ~ beta(2, 2);
  centre ~ cauchy(0, 2.5);
  scale ~ cauchy(0, 2.5);
  real cross = rho * scale[1] * scale[2];
  effect ~ multi_normal(rep_vector(0, 2), [[square(scale[1]), cross], [cross, square(scale[2])]]);
  target += Seen * log(available);
  for (s in 1:S) {
    real occupy = centre[1] + effect[s, 1];
    real detect = centre[2] + effect[s, 2];
    if (s <= Seen) {
      for (j in 1:J) {
        if (detections[s, j] > 0) target += present(detections[s, j], visits, occupy, detect);
        else target += missed(visits, occupy, detect);
      }
    } else {
      target += log_sum_exp(log1m(available), log(available) + J * missed(visits, occupy, detect));
    }
  }
}
