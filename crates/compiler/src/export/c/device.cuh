#define CONSTANT static __device__ const
#define ROUTINE static __device__ __attribute__((noinline))
#define KERNEL extern "C" __global__ void __launch_bounds__(128)

constexpr int BLOCK = 128;

// Replaces a real or an int by a function of itself, in one step.
template <class T, class Change> DEVICE void atomically(T *address, Change change) {
    union { T value; unsigned long long bits; } expected, wanted;
    unsigned long long found = *(unsigned long long *)address;
    do {
        expected.bits = found;
        wanted.value = change(expected.value);
        found = atomicCAS((unsigned long long *)address, expected.bits, wanted.bits);
    } while (found != expected.bits);
}

