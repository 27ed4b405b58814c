data {
  int I, T;
  array[I, T] int caught;
}
transformed data {
  array[I] int first_seen = rep_array(T, I);
  array[I] int last_seen = rep_array(0, I);
  for (i in 1:I) {
    for (t in 1:T) {
      if (caught[i, t]) {
        first_seen[i] = min(first_seen[i], t);
        last_seen[i] = t;
      }
    }
  }
}
parameters {
  vector[T - 1] base;
  real<lower=0> sigma;
  vector[I] frailty;
  vector<lower=0, upper=1>[T] capture;
}
model {
  base ~ normal(0, 1.5);
  sigma ~ std_normal();
  frailty ~ std_normal();
  capture ~ beta(2, 2);
  for (i in 1:I) {
    vector[T - 1] survive = inv_logit(base + sigma * frailty[i]);
    vector[T] unseen;
    unseen[T] = 1;
    for (k in 1:T - 1) {
      int t = T - k;
      unseen[t] = 1 - survive[t] + survive[t] * (1 - capture[t + 1]) * unseen[t + 1];
    }
    for (t in first_seen[i] + 1:last_seen[i]) {
      target += log(survive[t - 1]);
      if (caught[i, t]) target += log(capture[t]);
      else target += log1m(capture[t]);
    }
    target += log(unseen[last_seen[i]]);
  }
}
