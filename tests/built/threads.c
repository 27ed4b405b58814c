// Links the Lennard-Jones example, and checks it from several threads against a direct sum.

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "libfield.h"

enum { SIDE = 4, ATOMS = SIDE * SIDE * SIDE, THREADS = 4, ROUNDS = 100 };
static const double BOX[9] = {1.8, 0, 0, 0, 1.9, 0, 0, 0, 2.0};

static double pair(double r) { return 4 * 0.996 * (pow(0.3405 / r, 12) - pow(0.3405 / r, 6)); }
static double slope(double r) { return 4 * 0.996 * (6 * pow(0.3405 / r, 6) - 12 * pow(0.3405 / r, 12)) / r; }

static void expect(const char *what, double found, double expected) {
    if (fabs(found - expected) <= 1e-11 * (1 + fabs(expected))) return;
    fprintf(stderr, "%s is %.17g, not %.17g\n", what, found, expected);
    exit(1);
}

static void *check(void *seed) {
    for (int round = 0; round < ROUNDS; round++) {
        double x[3 * ATOMS], energy = 0, derivatives[3 * ATOMS] = {0};
        for (int k = 0; k < 3 * ATOMS; k++)
            x[k] = 0.45 * (k / 3 >> 2 * (k % 3) & 3) + 0.1 * rand_r(seed) / RAND_MAX + BOX[k % 3 * 4] * (k % 5 - 2);
        for (int i = 0; i < ATOMS; i++)
            for (int j = i + 1; j < ATOMS; j++) {
                double d[3];
                for (int k = 0; k < 3; k++) d[k] = remainder(x[3 * i + k] - x[3 * j + k], BOX[4 * k]);
                const double r = sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
                if (r >= 0.85) continue;
                energy += pair(r) - pair(0.85);
                for (int k = 0; k < 3; k++) {
                    derivatives[3 * i + k] += slope(r) * d[k] / r;
                    derivatives[3 * j + k] -= slope(r) * d[k] / r;
                }
            }

        double values[2], gradients[2][3 * ATOMS];
        expect("a status", energy_value(x, BOX, &values[0]), 0);
        expect("a status", energy_gradient(x, BOX, gradients[0]), 0);
        expect("a status", energy_value_and_gradient(x, BOX, &values[1], gradients[1]), 0);
        for (int entry = 0; entry < 2; entry++) {
            expect("the energy", values[entry], energy);
            for (int k = 0; k < 3 * ATOMS; k++) expect("a derivative", gradients[entry][k], derivatives[k]);
        }
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];
    for (int k = 0; k < THREADS; k++) seeds[k] = k + 1, pthread_create(&threads[k], NULL, check, &seeds[k]);
    for (int k = 0; k < THREADS; k++) pthread_join(threads[k], NULL);
    double together[3 * ATOMS] = {0}, gradient[3 * ATOMS];
    expect("the status for atoms at one place", energy_gradient(together, BOX, gradient), FORGE_NOT_A_NUMBER);
    puts("right");
}
