
// What the host's code and the kernels share. The matrix operations are those of the runtime's
// `Matrix`, as plain loops. One that fails fills its result with NaN.

#ifdef __cplusplus
#define CONSTANT static __device__ const
#define ROUTINE static __device__ __attribute__((noinline))

// Replaces a real or an int by a function of itself, by compare-and-swap.
template <class T, class Change> DEVICE void atomically(T *address, Change change) {
    union { T value; word bits; } expected, wanted;
    word found = *(word *)address;
    do {
        expected.bits = found;
        wanted.value = change(expected.value);
        found = atomicCAS((word *)address, expected.bits, wanted.bits);
    } while (found != expected.bits);
}
#else
#define CONSTANT static const
#define ROUTINE static
#endif

#define NOT_A_NUMBER real(0x7ff8000000000000ULL)
#define TABLE(length) CONSTANT union { word bits[length]; double reals[length]; i64 ints[length]; }

DEVICE bool is_finite(double x) { return x - x == 0; }

DEVICE void spoil(double *out, i64 length) {
    for (i64 k = 0; k < length; k++) out[k] = NOT_A_NUMBER;
}

ROUTINE void matrix_multiply(i64 n, i64 k, i64 m, const double *a, const double *b, double *out) {
    for (i64 i = 0; i < n; i++) {
        for (i64 j = 0; j < m; j++) out[i * m + j] = 0;
        for (i64 l = 0; l < k; l++)
            for (i64 j = 0; j < m; j++) out[i * m + j] += a[i * k + l] * b[l * m + j];
    }
}

ROUTINE void matrix_multiply_transposed(i64 n, i64 k, i64 m, const double *a, const double *b, double *out) {
    for (i64 i = 0; i < n; i++) {
        for (i64 j = 0; j < m; j++) {
            double sum = 0;
            for (i64 l = 0; l < k; l++) sum += a[i * k + l] * b[j * k + l];
            out[i * m + j] = sum;
        }
    }
}

ROUTINE void matrix_transposed_multiply(i64 n, i64 k, i64 m, const double *a, const double *b, double *out) {
    for (i64 i = 0; i < n; i++) {
        for (i64 j = 0; j < m; j++) out[i * m + j] = 0;
        for (i64 l = 0; l < k; l++)
            for (i64 j = 0; j < m; j++) out[i * m + j] += a[l * n + i] * b[l * m + j];
    }
}

ROUTINE void matrix_cholesky(i64 n, const double *a, double *out) {
    bool is_sound = true;
    for (i64 i = 0; i < n; i++) {
        for (i64 j = 0; j <= i; j++) {
            double rest = a[i * n + j];
            const double tolerance = 1e-8 * sqrt(a[i * n + i]) * sqrt(a[j * n + j]);
            is_sound &= fabs(rest - a[j * n + i]) <= tolerance;
            for (i64 l = 0; l < j; l++) rest -= out[i * n + l] * out[j * n + l];
            out[j * n + i] = 0;
            out[i * n + j] = i == j ? sqrt(rest) : rest / out[j * n + j];
        }
        is_sound &= out[i * n + i] > 0 && is_finite(out[i * n + i]);
    }
    if (!is_sound) spoil(out, n * n);
}

// Solves in place with a triangle, whose element (i, j) is `a[i * down + j * across]`.
DEVICE void substitute(i64 n, i64 m, const double *a, i64 down, i64 across, bool is_lower, double *x) {
    bool is_sound = true;
    for (i64 step = 0; step < n; step++) {
        const i64 i = is_lower ? step : n - 1 - step;
        for (i64 j = is_lower ? 0 : i + 1; j < (is_lower ? i : n); j++)
            for (i64 c = 0; c < m; c++) x[i * m + c] -= a[i * down + j * across] * x[j * m + c];
        for (i64 c = 0; c < m; c++) x[i * m + c] /= a[i * n + i];
        is_sound &= fabs(a[i * n + i]) > 0;
    }
    if (!is_sound) spoil(x, n * m);
}

ROUTINE void matrix_solve_lower(i64 n, i64 m, const double *a, const double *b, double *out) {
    for (i64 k = 0; k < n * m; k++) out[k] = b[k];
    substitute(n, m, a, n, 1, true, out);
}

ROUTINE void matrix_solve_lower_transposed(i64 n, i64 m, const double *a, const double *b, double *out) {
    for (i64 k = 0; k < n * m; k++) out[k] = b[k];
    substitute(n, m, a, 1, n, false, out);
}

// Solves with the transpose of `l` on both sides of half its product with `g`, whose lower triangle is mirrored.
ROUTINE void matrix_cholesky_adjoint(i64 n, i64 m, const double *l, const double *g, double *out) {
    for (i64 i = 0; i < n; i++) {
        for (i64 j = 0; j <= i; j++) {
            double sum = 0;
            for (i64 k = i; k < n; k++) sum += l[k * n + i] * g[k * n + j];
            out[i * n + j] = out[j * n + i] = sum / 2;
        }
    }
    substitute(n, m, l, 1, n, false, out);
    for (i64 i = 0; i < n; i++) {
        for (i64 j = 0; j < i; j++) {
            const double held = out[i * n + j];
            out[i * n + j] = out[j * n + i];
            out[j * n + i] = held;
        }
    }
    substitute(n, m, l, 1, n, false, out);
}

DEVICE void swap_rows(double *rows, i64 width, i64 i, i64 j) {
    for (i64 c = 0; c < width; c++) {
        const double held = rows[i * width + c];
        rows[i * width + c] = rows[j * width + c];
        rows[j * width + c] = held;
    }
}

// Makes `upper` a triangular form of `a` by partial pivoting, doing the same to the rows of `x`.
// Gives the sign of the permutation, 0 if `a` is singular, and NaN if it is not finite.
DEVICE double eliminate(i64 n, i64 m, const double *a, double *upper, double *x) {
    double sign = 1;
    for (i64 k = 0; k < n * n; k++)
        if (!is_finite(upper[k] = a[k])) return NOT_A_NUMBER;
    for (i64 j = 0; j < n; j++) {
        i64 best = j;
        for (i64 i = j + 1; i < n; i++)
            if (fabs(upper[i * n + j]) > fabs(upper[best * n + j])) best = i;
        if (upper[best * n + j] == 0) return 0;
        if (best != j) swap_rows(upper, n, j, best), swap_rows(x, m, j, best), sign = -sign;
        for (i64 i = j + 1; i < n; i++) {
            const double multiple = upper[i * n + j] / upper[j * n + j];
            for (i64 c = j + 1; c < n; c++) upper[i * n + c] -= multiple * upper[j * n + c];
            for (i64 c = 0; c < m; c++) x[i * m + c] -= multiple * x[j * m + c];
        }
    }
    return sign;
}

ROUTINE void matrix_solve(i64 n, i64 m, const double *a, const double *b, double *out, double *upper) {
    for (i64 k = 0; k < n * m; k++) out[k] = b[k];
    if (fabs(eliminate(n, m, a, upper, out)) == 1) substitute(n, m, upper, n, 1, false, out);
    else spoil(out, n * m);
}

ROUTINE void matrix_determinant(i64 n, const double *a, double *out, double *upper) {
    double sign = eliminate(n, 0, a, upper, out), log_size = log(fabs(sign));
    for (i64 i = 0; i < n && fabs(sign) == 1; i++) {
        log_size += log(fabs(upper[i * n + i]));
        if (upper[i * n + i] < 0) sign = -sign;
    }
    out[0] = log_size, out[1] = sign;
}

// NaN goes last, and ties keep their order.
DEVICE bool sorts_before(const double *values, i64 i, i64 j) {
    const double x = values[i], y = values[j];
    if (x != x || y != y) return x == x || (y != y && i < j);
    return x < y || (x == y && i < j);
}

// Shell sort, which needs no memory of its own.
ROUTINE void matrix_order(i64 n, const double *values, i64 *out) {
    for (i64 k = 0; k < n; k++) out[k] = k;
    for (i64 gap = n; gap > 1;) {
        gap = gap < 5 ? 1 : gap * 5 / 11;
        for (i64 k = gap; k < n; k++) {
            const i64 held = out[k];
            i64 to = k;
            for (; to >= gap && sorts_before(values, held, out[to - gap]); to -= gap) out[to] = out[to - gap];
            out[to] = held;
        }
    }
}
