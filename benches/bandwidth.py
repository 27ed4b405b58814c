"""Prints the bytes a second that the first GPU reads plus writes in a large copy.

This file has not been run on hardware.
"""

import time
from ctypes import CDLL, byref, c_int, c_size_t, c_uint64, c_void_p

BYTES = 1 << 30
COPIES = 50


def measure() -> float:
    driver = CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := driver[name](*arguments):
            raise SystemExit(f"{name} gave CUDA error {status}")

    device, context, size = c_int(), c_void_p(), c_size_t(BYTES)
    source, target = c_uint64(), c_uint64()
    call("cuInit", 0)
    call("cuDeviceGet", byref(device), 0)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", byref(source), size)
    call("cuMemAlloc_v2", byref(target), size)

    def copy() -> float:
        began = time.perf_counter()
        for _ in range(COPIES):
            call("cuMemcpyDtoD_v2", target, source, size)
        call("cuCtxSynchronize")
        return time.perf_counter() - began

    return 2 * BYTES * COPIES / min(copy() for _ in range(3))


if __name__ == "__main__":
    print(measure())
