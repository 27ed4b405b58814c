// Stands in for libcuda.so.1, so that a library's own launching code runs with no GPU. It is
// compiled after the emulator's header and the library's kernels, and has one GPU of sm_90.
//
// A launch only queues its kernel. Nothing runs until the host waits for the stream, so a library
// that copied or waited would show.

#include <dlfcn.h>
#include <string>
#include <vector>

// Kernels run one lane at a time, so these need no care.
inline double atomicAdd(double *address, double value) { return (*address += value) - value; }
inline unsigned long long atomicCAS(unsigned long long *address, unsigned long long expected,
                                    unsigned long long wanted) {
    const unsigned long long found = *address;
    if (found == expected) *address = wanted;
    return found;
}

#include "kernels.cu"

namespace {

constexpr int INVALID_VALUE = 1, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, NOT_FOUND = 500;
constexpr int MOST_PARAMETERS = 8;

struct Launch {
    // The calling convention lets a function ignore the arguments after its own.
    void (*kernel)(void *, void *, void *, void *, void *, void *, void *, void *);
    unsigned blocks, threads;
    void *parameters[MOST_PARAMETERS];
};
typedef vector<Launch> Stream;

thread_local void *context;

void run(const void *launch, long long) {
    const auto &[kernel, blocks, threads, p] = *(const Launch *)launch;
    kernel(p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]);
}

} // namespace

extern "C" {

int cuInit(unsigned) { return 0; }
int cuDevicePrimaryCtxRetain(void **out, int) { return *out = (void *)1, 0; }
int cuCtxSetCurrent(void *given) { return context = given, 0; }
int cuCtxGetDevice(int *out) { return *out = 0, context ? 0 : INVALID_CONTEXT; }
int cuDeviceGetAttribute(int *out, int attribute, int) { return *out = attribute == 75 ? 9 : 0, 0; }
int cuStreamCreate(Stream **out, unsigned) { return *out = new Stream, 0; }

// New memory holds NaN, so that reading it too early shows.
int cuMemAlloc_v2(void **out, size_t bytes) { return *out = memset(malloc(bytes), 0xff, bytes), 0; }
int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }

int cuLibraryLoadData(void **out, const char *image, void *, void *, unsigned, void *, void *, unsigned) {
    const bool is_cubin = memcmp(image, "\177ELF", 4) == 0;
    *out = dlopen("libcuda.so.1", RTLD_NOW);
    return is_cubin || strstr(image, ".entry kernel_0") ? 0 : INVALID_IMAGE;
}

int cuLibraryGetKernel(void **out, void *library, const char *name) {
    return (*out = dlsym(library, name)) ? 0 : NOT_FOUND;
}

int cuKernelGetFunction(void **out, void *kernel) { return *out = kernel, 0; }

int cuLaunchKernel(void *kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, Stream *stream, void **parameters, void **) {
    if (blocks == 0 || threads > 1024) return INVALID_VALUE;
    Launch launch{(decltype(Launch::kernel))kernel, blocks, threads};
    for (int place = 0; parameters[place]; place++) {
        if (place == MOST_PARAMETERS) return INVALID_VALUE;
        launch.parameters[place] = *(void **)parameters[place];
    }
    return stream->push_back(launch), 0;
}

int cuStreamSynchronize(Stream *stream) {
    bool backward = false;
    for (const Launch &launch : *stream) emulate(run, launch.blocks, launch.threads, &launch, 0, backward ^= true);
    return stream->clear(), 0;
}
}
