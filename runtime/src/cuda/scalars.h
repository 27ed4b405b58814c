// What all generated code starts with, in kernels and in libraries. It is both CUDA C++ and C.

#ifdef __cplusplus
#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 1)
#else
#define DEVICE static inline
#endif

// In a thread block.
enum { THREADS = 128 };

typedef long long i64;
typedef unsigned long long word;

// Ints wrap, and nothing traps.
DEVICE i64 add(i64 a, i64 b) { return (i64)((word)a + (word)b); }
DEVICE i64 subtract(i64 a, i64 b) { return (i64)((word)a - (word)b); }
DEVICE i64 multiply(i64 a, i64 b) { return (i64)((word)a * (word)b); }
DEVICE i64 floor_divide(i64 a, i64 b) {
    if (b == 0 || b == -1) return multiply(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
DEVICE i64 to_int(double x) {
    const i64 largest = 0x7fffffffffffffffLL;
    return x != x ? 0 : x >= 0x1p63 ? largest : x <= -0x1p63 ? -largest - 1 : (i64)x;
}
DEVICE double real(word bits) {
    const union { word bits; double value; } both = {bits};
    return both.value;
}
DEVICE double scale(double a, double b) { return a == 0.0 ? 0.0 : a * b; }

#ifdef __cplusplus
template <class T> DEVICE T larger(T a, T b) { return a < b ? b : a; }
template <class T> DEVICE T smaller(T a, T b) { return b < a ? b : a; }
#else
#define larger(a, b) ((a) < (b) ? (b) : (a))
#define smaller(a, b) ((b) < (a) ? (b) : (a))
#endif

