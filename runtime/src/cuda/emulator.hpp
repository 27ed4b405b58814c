// Lets a C++ compiler run forge's kernels. A warp is 32 fibers that give way to one another at
// each shuffle, vote or barrier. Anything that would be undefined on a GPU ends the process.

#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <ucontext.h>

using namespace std;

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define CHECK_INDEX(index, length) \
    ((index) >= 0 && (index) < (length) ? (void)0 : emulator::fail("an index is out of bounds", __LINE__))

namespace emulator {

constexpr int LANES = 32, STACK = 1 << 18;

[[noreturn]] inline void fail(const char *what, int line) {
    fprintf(stderr, "CUDA emulator: %s, at line %d\n", what, line);
    abort();
}

struct Dimension { unsigned x; };
typedef void (*Kernel)(const void *, long long);

struct Warp {
    Kernel kernel;
    const void *arguments;
    long long chains;
    int lane;
    jmp_buf scheduler, fibers[LANES];
    bool is_done[LANES];
    // Two rounds of values, since a lane may post its next before another has read the last.
    double posted[2][LANES];
    int round;
    char stacks[LANES][STACK];
};

thread_local Warp *warp;

__attribute__((noinline)) inline void give_way() {
    if (!_setjmp(warp->fibers[warp->lane])) _longjmp(warp->scheduler, 1);
}

__attribute__((noinline)) inline void resume() {
    if (!_setjmp(warp->scheduler)) _longjmp(warp->fibers[warp->lane], 1);
}

inline void fiber() {
    for (;;) {
        give_way();
        warp->kernel(warp->arguments, warp->chains);
        warp->is_done[warp->lane] = true;
    }
}

__attribute__((noinline)) inline void start_fiber() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {warp->stacks[warp->lane], 0, STACK};
    makecontext(&context, fiber, 0);
    if (!_setjmp(warp->scheduler)) setcontext(&context);
}

// Waits for the whole warp, and gives what each lane posted.
inline const double *exchange(double value) {
    double *values = warp->posted[warp->round % 2];
    values[warp->lane] = value;
    give_way();
    return values;
}

} // namespace emulator

thread_local emulator::Dimension threadIdx, blockIdx, gridDim;

inline void __syncwarp() { emulator::exchange(0); }

inline double __shfl_down_sync(unsigned, double value, int distance) {
    const int source = emulator::warp->lane + distance;
    const double *values = emulator::exchange(value);
    return source < emulator::LANES ? values[source] : value;
}

inline bool __any_sync(unsigned, bool holds) {
    const double *values = emulator::exchange(holds);
    for (int lane = 0; lane < emulator::LANES; lane++)
        if (values[lane] != 0) return true;
    return false;
}

// Runs warps, and the lanes within one, in either order, so that a missing barrier shows.
extern "C" void emulate(emulator::Kernel kernel, unsigned blocks, unsigned threads, const void *arguments,
                        long long chains, bool backward) {
    using namespace emulator;
    const unique_ptr<Warp> memory(new Warp);
    warp = memory.get();
    warp->kernel = kernel, warp->arguments = arguments, warp->chains = chains;
    for (warp->lane = 0; warp->lane < LANES; warp->lane++) start_fiber();
    gridDim.x = blocks;
    const unsigned long long warps = (unsigned long long)blocks * threads / LANES;
    for (unsigned long long turn = 0; turn < warps; turn++) {
        const unsigned long long first = (backward ? warps - 1 - turn : turn) * LANES;
        blockIdx.x = first / threads;
        memset(warp->is_done, 0, sizeof warp->is_done);
        int done = 0;
        for (warp->round = 0; done == 0; warp->round++)
            for (int place = 0; place < LANES; place++) {
                warp->lane = backward ? LANES - 1 - place : place;
                threadIdx.x = first % threads + warp->lane;
                resume();
                done += warp->is_done[warp->lane];
            }
        if (done != LANES) fail("some lanes wait for others that have returned", 0);
    }
}

#line 1
