functions {
  vector gp(matrix basis, vector frequency, real amplitude, real length, vector z) {
    real peak = square(amplitude) * sqrt(2 * pi()) * length;
    return basis * (sqrt(peak * exp(-0.5 * square(length * frequency))) .* z);
  }
}
data {
  int N, M;
  matrix[N, M] basis;
  vector[M] frequency;
  vector[N] y;
}
parameters {
  vector[2] intercept;
  vector<lower=0>[2] amplitude, length;
  vector[M] z_mean, z_scale;
}
model {
  intercept ~ student_t(3, 0, 2.5);
  amplitude ~ student_t(3, 0, 2.5);
  length ~ inv_gamma(3, 1);
  z_mean ~ std_normal();
  z_scale ~ std_normal();
  y ~ normal(intercept[1] + gp(basis, frequency, amplitude[1], length[1], z_mean),
             exp(intercept[2] + gp(basis, frequency, amplitude[2], length[2], z_scale)));
}
