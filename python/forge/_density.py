"""A model with its data, for samplers and optimisers outside forge."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forge import _forge
from forge._errors import Error, whole_number


class Density(_forge.Density):
    """The log density that forge samples, which `Model.bind` gives.

    ``value, gradient = density(x)`` takes a vector of `size` unconstrained coordinates. The value
    has every normalising constant, and the log Jacobian of the constraints. Where it is not
    finite, the gradient is NaN. Several threads may call it at once.
    """

    def constrain(self, x: ArrayLike, seed: int | None = None) -> dict[str, NDArray[Any]]:
        """The parameters and outputs at `x`, by name, on their declared scales.

        The coordinates are the last axis of `x`, and the results keep any axes before it. `seed`
        is for outputs that are drawn at random.
        """
        positions = np.asarray(x, dtype=np.float64)
        outer = positions.shape[:-1]
        if positions.shape[-1:] != (self.size,):
            message = f"the last axis of `x` must have length {self.size}"
            raise Error(f"{message}, but its shape is {positions.shape}", "usage")
        rows = positions.reshape(int(np.prod(outer)), self.size)
        _, _, arrays = self._constrain(rows, whole_number("seed", seed))
        return {
            name: values.astype(dtype, copy=False).reshape(outer + tuple(len(a[1]) for a in axes))
            for name, axes, values, dtype, _ in arrays
        }

    def __repr__(self) -> str:
        return f"<forge.Density of size {self.size}>"
