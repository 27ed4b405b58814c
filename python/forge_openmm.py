"""Turns a function from `forge build --lib` into an OpenMM force.

The function gives an energy in kJ/mol. Its first argument is the positions in nm, `real[A, 3]`. An
argument called `box`, `real[3, 3]`, gets the periodic box vectors as its rows. Every other is a
scalar, and becomes a global parameter of the context.
"""

import ctypes
import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np
import openmm
from numpy.typing import ArrayLike, NDArray
from openmm.unit import nanometer

Array: TypeAlias = NDArray[np.float64]
Compute = Literal["both", "energy", "forces"]

STATUSES = {
    1: "a result is NaN, or an argument is outside its bounds",
    2: "there is not enough memory",
    3: "this processor is older than the library's --cpu",
}


class Function:
    """One `export fn` of a library. It takes its arguments in order, as arrays."""

    def __init__(self, library: str | os.PathLike[str], name: str = "energy") -> None:
        self.path, self.name = os.path.abspath(library), name
        # A path is loaded only once in a process, so a rebuilt library needs a new one.
        with tempfile.TemporaryDirectory() as folder:
            self._library = ctypes.CDLL(shutil.copy(self.path, folder))
        try:
            describe = self._library[f"{name}_arguments"]
        except AttributeError:
            raise ValueError(f"{self.path} has no `export fn {name}`") from None
        describe.restype = ctypes.c_char_p
        self.shapes: dict[str, tuple[int, ...]] = {
            argument["name"]: tuple(argument["shape"]) for argument in json.loads(describe())
        }
        self._first_shape = next(iter(self.shapes.values()))

    def __reduce__(self) -> tuple[type["Function"], tuple[str, str]]:
        return Function, (self.path, self.name)

    def value(self, *arguments: ArrayLike) -> float:
        value = np.empty(())
        self._call("value", arguments, value)
        return float(value)

    def gradient(self, *arguments: ArrayLike) -> Array:
        gradient = np.empty(self._first_shape)
        self._call("gradient", arguments, gradient)
        return gradient

    def value_and_gradient(self, *arguments: ArrayLike) -> tuple[float, Array]:
        value, gradient = np.empty(()), np.empty(self._first_shape)
        self._call("value_and_gradient", arguments, value, gradient)
        return float(value), gradient

    def _call(self, entry: str, arguments: Sequence[ArrayLike], *results: Array) -> None:
        arrays = [np.asarray(argument, dtype=np.float64, order="C") for argument in arguments]
        if (shapes := [array.shape for array in arrays]) != list(self.shapes.values()):
            raise ValueError(f"`{self.name}` takes {self.shapes}, and was given {shapes}")
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*arrays, *results)]
        if status := getattr(self._library, f"{self.name}_{entry}")(*pointers):
            raise RuntimeError(f"`{self.name}` failed: {STATUSES.get(status, status)}")


class _Computation:
    """What OpenMM calls. It is no closure, so that a system with it can be serialised."""

    def __init__(self, function: Function, compute: Compute):
        self.function, self.compute = function, compute

    def __call__(self, state: openmm.State) -> tuple[float, Array]:
        positions = state.getPositions(asNumpy=True).value_in_unit(nanometer)
        arguments = [positions]
        for name in list(self.function.shapes)[1:]:
            if name == "box":
                box = state.getPeriodicBoxVectors(asNumpy=True)
                arguments.append(box.value_in_unit(nanometer))
            else:
                arguments.append(state.getParameters()[name])
        energy, forces = 0.0, np.zeros_like(positions)
        if self.compute == "energy":
            energy = self.function.value(*arguments)
        elif self.compute == "forces":
            forces = -self.function.gradient(*arguments)
        else:
            energy, gradient = self.function.value_and_gradient(*arguments)
            forces = -gradient
        return energy, forces


def force(
    function: Function,
    *,
    particles: Sequence[int] | None = None,
    parameters: Mapping[str, float] | None = None,
    compute: Compute = "both",
) -> openmm.Force:
    """A force to add to a system.

    `particles` are the indices of those that it acts on, in the function's order; by default, all.
    `parameters` gives a first value to each scalar argument. With `compute`, it finds only the
    energy or only the forces, and reports zero for the other.
    """
    (first, shape), *others = function.shapes.items()
    parameters = dict(parameters or {})
    if len(shape) != 2 or shape[1] != 3:
        raise ValueError(f"`{first}` takes the positions, so it must be real[A, 3], not {shape}")
    wanted: dict[str, tuple[int, ...]] = {name: () for name in parameters}
    if is_periodic := "box" in dict(others):
        wanted["box"] = (3, 3)
    if dict(others) != wanted:
        raise ValueError(
            f"after `{first}`, `{function.name}` takes {dict(others)}; it may take `box` as "
            f"real[3, 3], and must take as scalars just the parameters, {list(parameters)}"
        )
    if particles is not None and not (
        len(particles) == len(set(particles)) == shape[0] and min(particles) >= 0
    ):
        raise ValueError(f"`{function.name}` was built for {shape[0]} distinct particle indices")
    if compute not in ("both", "energy", "forces"):
        raise ValueError(f"`compute` is {compute!r}, but must be 'both', 'energy' or 'forces'")
    made = openmm.PythonForce(_Computation(function, compute), parameters)
    if particles is not None:
        made.setParticles([int(particle) for particle in particles])
    made.setUsesPeriodicBoundaryConditions(is_periodic)
    made.setName(function.name)
    return made
