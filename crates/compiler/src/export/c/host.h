#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// C's own `lgamma` writes to a global variable.
#define lgamma(x) lgamma_r(x, &(int){0})

static bool has_nan(const double *values, size_t length) {
    bool found = false;
    for (size_t k = 0; k < length; k++) found |= values[k] != values[k];
    return found;
}
