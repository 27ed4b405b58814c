#!/usr/bin/env python3
"""Checks a library's device-pointer entry points against its own on the host, and times both.

It needs nothing but forge, NVRTC, a C compiler and Python's own library. With FORGE_CUDA_EMULATOR
set, a stand-in takes the driver's place.
"""

import ctypes
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from ctypes import byref, c_double, c_size_t, c_void_p
from itertools import product
from pathlib import Path

from harness import EMULATED, compare

ROOT = Path(__file__).parent.parent
PER_SIDE, SPACING, REPEATS = (6, 0.365, 1) if EMULATED else (16, 0.365, 20)
ENTRIES = [["value"], ["gradient"], ["value", "gradient"]]


def build(forge: str, folder: Path) -> tuple[ctypes.CDLL, ctypes.CDLL]:
    """The Lennard-Jones example's library, and the driver."""
    model, library = ROOT / "examples/lennard_jones/field.bfm", folder / "kernels.so"
    flags = ["--lib", f"--dim=A={PER_SIDE**3}", "--cuda-arch=sm_75,sm_90", "--keep-source"]
    subprocess.run([forge, "build", model, *flags, "-o", library], check=True)
    driver: str | Path = "libcuda.so.1"
    if EMULATED:
        driver = folder / driver
        flags = ["-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-Wl,-soname=libcuda.so.1", f"-I{folder}"]
        sources = [ROOT / "runtime/src/cuda/emulator.hpp", ROOT / "tests/built/driver.cpp"]
        subprocess.run(["c++", *flags, "-include", *sources, "-o", driver], check=True)
    return ctypes.CDLL(str(library)), ctypes.CDLL(str(driver))


def call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        sys.exit(f"{name} gave {status}")


def milliseconds(action: Callable[[], None]) -> float:
    began = time.perf_counter()
    for _ in range(REPEATS):
        action()
    return 1e3 * (time.perf_counter() - began) / REPEATS


def check(library: ctypes.CDLL, driver: ctypes.CDLL) -> None:
    context, stream, rng = c_void_p(), c_void_p(), random.Random(1)
    call(driver, "cuInit", 0)
    call(driver, "cuDevicePrimaryCtxRetain", byref(context), 0)
    call(driver, "cuCtxSetCurrent", context)
    call(driver, "cuStreamCreate", byref(stream), 0)

    def allocate(size: int) -> c_void_p:
        address = c_void_p()
        call(driver, "cuMemAlloc_v2", byref(address), c_size_t(size))
        return address

    sites = product(range(PER_SIDE), repeat=3)
    x = [SPACING * step + rng.gauss(0, 0.015) for site in sites for step in site]
    box = [SPACING * PER_SIDE * (place % 4 == 0) for place in range(9)]
    named = {"x": x, "box": box, "value": [0.0], "gradient": x}
    host = {name: (c_double * len(values))(*values) for name, values in named.items()}
    sizes = {name: c_size_t(ctypes.sizeof(array)) for name, array in host.items()}
    device = {name: allocate(size.value) for name, size in sizes.items()}
    library.energy_cuda_workspace.restype = c_size_t
    workspace = allocate(library.energy_cuda_workspace())

    def check_entry(results: list[str]) -> None:
        entry, names = f"energy_{'_and_'.join(results)}", ["x", "box", *results]
        for name in names:
            array = (c_double * len(named[name]))(*named[name])
            call(driver, "cuMemcpyHtoD_v2", device[name], array, sizes[name])

        def on_host() -> None:
            call(library, entry, *(host[name] for name in names))

        def on_device() -> None:
            call(library, f"{entry}_cuda", *(device[name] for name in names), workspace, stream)
            call(driver, "cuStreamSynchronize", stream)

        # The first call loads the kernels.
        on_device()
        times = f"{milliseconds(on_device):.3f} ms against {milliseconds(on_host):.3f} on the host"
        expected = {name: list(host[name]) for name in results}
        for name in results:
            call(driver, "cuMemcpyDtoH_v2", host[name], device[name], sizes[name])
        found = {name: list(host[name]) for name in results}
        print(f"{entry}_cuda {compare(expected, found, 1e-10)}, and takes {times}.")

    for results in ENTRIES:
        check_entry(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="forge-library-") as scratch:
        check(*build(sys.argv[1], Path(scratch)))
