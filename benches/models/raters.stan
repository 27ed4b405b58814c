data {
  int I, J, K;
  array[I, J] int label;
}
transformed data {
  array[K] vector[K] prior;
  for (k in 1:K) prior[k] = 1 + 4 * one_hot_vector(K, k);
}
parameters {
  simplex[K] share;
  array[J, K] simplex[K] confusion;
}
model {
  share ~ dirichlet(rep_vector(3, K));
  array[J, K] vector[K] by_label;
  for (j in 1:J) {
    for (k in 1:K) {
      confusion[j, k] ~ dirichlet(prior[k]);
      for (l in 1:K) by_label[j, l, k] = log(confusion[j, k, l]);
    }
  }
  vector[K] log_share = log(share);
  for (i in 1:I) {
    vector[K] terms = log_share;
    for (j in 1:J) terms += by_label[j, label[i, j]];
    target += log_sum_exp(terms);
  }
}
