// Prints, as JSON, what each entry point of one function in functions.bfm gives.
// Usage: host NAME cpu|cuda S < X

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ELEMENTS = 3 * ROWS };
typedef int Function();

static void *library;

static void *find(void *from, const char *name, const char *suffix) {
    char symbol[100];
    snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
    return dlsym(from, symbol);
}

// The stand-in for the driver shares the host's memory.
static int on_device(const char *name, const char *entry, void **arguments, int count) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    char suffix[100];
    snprintf(suffix, sizeof suffix, "%s_cuda", entry);
    const size_t bytes = ((size_t (*)(void))find(library, name, "_cuda_workspace"))();
    ((Function *)dlsym(driver, "cuCtxSetCurrent"))(driver);
    ((Function *)dlsym(driver, "cuMemAlloc_v2"))(&arguments[count], bytes + 8);
    ((Function *)dlsym(driver, "cuStreamCreate"))(&arguments[count + 1], 0);
    void **a = arguments;
    const int status = ((Function *)find(library, name, suffix))(a[0], a[1], a[2], a[3], a[4], a[5]);
    if (*(double *)a[2] != -1) exit(3); // It waited for the stream.
    ((Function *)dlsym(driver, "cuStreamSynchronize"))(a[count + 1]);
    if (((long long *)a[count])[bytes / 8] != -1) exit(4); // It wrote past its workspace.
    return status;
}

static void print(const char *key, const double *values, int count) {
    printf(", \"%s\": [", key);
    for (int k = 0; k < count; k++) printf(values[k] == values[k] ? "%s%.17g" : "%snull", k ? ", " : "", values[k]);
    printf("]");
}

int main(int count, char **words) {
    library = dlopen("./kernels.so", RTLD_NOW);
    double x[ELEMENTS], s = atof(words[3]);
    for (int k = 0; k < ELEMENTS; k++) scanf("%lf", &x[k]);
    const char *entries[] = {"_value", "_gradient", "_value_and_gradient"};
    for (int entry = 0; entry < 3; entry++) {
        double value = -1, gradient[ELEMENTS] = {-1};
        void *a[6] = {x, &s, entry == 1 ? gradient : &value, gradient};
        const int status = strcmp(words[2], "cuda") == 0
            ? on_device(words[1], entries[entry], a, entry == 2 ? 4 : 3)
            : ((Function *)find(library, words[1], entries[entry]))(a[0], a[1], a[2], a[3]);
        printf("{\"status\": %d", status);
        if (entry != 1) print("value", &value, 1);
        if (entry != 0) print("gradient", gradient, ELEMENTS);
        puts("}");
    }
}
