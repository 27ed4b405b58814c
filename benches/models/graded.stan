data {
  int P, I, L;
  array[P, I] int grade;
  array[I] int levels;
  vector[I] slope;
  array[I, L] real threshold;
}
parameters {
  vector[P] ability;
}
model {
  ability ~ normal(0, 6);
  for (p in 1:P) {
    for (i in 1:I) {
      int g = grade[p, i];
      if (g > 0) {
        real at_least = 1;
        real more = 0;
        if (g > 1) at_least = inv_logit(slope[i] * (ability[p] - threshold[i, g - 1]));
        if (g < levels[i]) more = inv_logit(slope[i] * (ability[p] - threshold[i, g]));
        target += log(at_least - more);
      }
    }
  }
}
