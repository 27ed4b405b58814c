// Queues kernels through the CUDA driver, which is opened when it is first needed. This has been
// run against a stand-in for the driver, and not on hardware.

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

static struct binary {
    int architecture;
    // Of each pair, the first is for the cubin and the second for the PTX.
    const void *images[2];
    bool is_loaded[2];
    void *kernels[2][KERNELS];
} binaries[] = {BINARIES};

static struct {
    int (*cuCtxGetDevice)(int *);
    int (*cuDeviceGetAttribute)(int *, int, int);
    int (*cuLibraryLoadData)(void **, const void *, void *, void *, unsigned, void *, void *, unsigned);
    int (*cuLibraryGetKernel)(void **, void *, const char *);
    int (*cuKernelGetFunction)(void **, void *);
    int (*cuLaunchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          void *, void **, void **);
} driver;

static bool has_driver;
static pthread_once_t opening = PTHREAD_ONCE_INIT;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static void open_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(name) (*(void **)&driver.name = dlsym(library, #name))
    has_driver = library && FIND(cuCtxGetDevice) && FIND(cuDeviceGetAttribute) && FIND(cuLibraryLoadData)
        && FIND(cuLibraryGetKernel) && FIND(cuKernelGetFunction) && FIND(cuLaunchKernel);
}

// A library of the driver's serves every context, and stays loaded.
static bool load(struct binary *binary, int form) {
    void *library;
    if (driver.cuLibraryLoadData(&library, binary->images[form], NULL, NULL, 0, NULL, NULL, 0)) return false;
    for (int number = 0; number < KERNELS; number++) {
        char name[32];
        snprintf(name, sizeof name, "kernel_%d", number);
        if (driver.cuLibraryGetKernel(&binary->kernels[form][number], library, name)) return false;
    }
    return true;
}

static int launch(int first, int last, void **parameters, void *stream) {
    pthread_once(&opening, open_driver);
    if (!has_driver) return FORGE_NO_DRIVER;
    int device, major, minor;
    if (driver.cuCtxGetDevice(&device) || driver.cuDeviceGetAttribute(&major, CAPABILITY_MAJOR, device)
        || driver.cuDeviceGetAttribute(&minor, CAPABILITY_MINOR, device))
        return FORGE_CUDA_FAILED;

    // A cubin runs on later GPUs of its own generation. For those after, the driver translates PTX.
    struct binary *binary = NULL;
    for (size_t place = 0; place < sizeof binaries / sizeof *binaries; place++)
        if (binaries[place].architecture <= 10 * major + minor) binary = &binaries[place];
    if (!binary) return FORGE_WRONG_GPU;
    const int form = binary->architecture / 10 != major;
    pthread_mutex_lock(&loading);
    const bool is_loaded = binary->is_loaded[form] = binary->is_loaded[form] || load(binary, form);
    pthread_mutex_unlock(&loading);
    if (!is_loaded) return FORGE_CUDA_FAILED;

    for (int number = first; number < last; number++) {
        void *function;
        if (driver.cuKernelGetFunction(&function, binary->kernels[form][number])
            || driver.cuLaunchKernel(function, blocks[number], 1, 1, THREADS, 1, 1, 0, stream, parameters, NULL))
            return FORGE_CUDA_FAILED;
    }
    return 0;
}
