"""The engine's groups of arrays as xarray's datasets. A name that is taken gains a `_`."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from forge import _forge

# The name that it asks for, and its coordinates.
Dimension: TypeAlias = tuple[str, NDArray[np.int64] | list[str]]
# Its name, dimensions, flat values and type, and any labels that its values are positions among.
GroupArray: TypeAlias = tuple[str, list[Dimension], NDArray[np.float64], str, list[str] | None]
# Its name, any numbers of chains and draws, and its arrays.
Group: TypeAlias = tuple[str, list[int] | None, list[GroupArray]]

SAMPLE_DIMENSIONS = ("chain", "draw")


def datasets(groups: Iterable[Group]) -> dict[str, xr.Dataset]:
    return {group[0]: dataset(group) for group in groups}


def dataset(group: Group) -> xr.Dataset:
    _, samples, arrays = group
    coordinates: dict[str, Any] = {
        name: np.arange(length)
        for name, length in zip(SAMPLE_DIMENSIONS, samples or (), strict=False)
    }
    outer, taken = tuple(coordinates), set(coordinates)
    # Variables have the first choice of names, before dimensions.
    names = [claim(array[0].replace("/", "÷"), taken) for array in arrays]
    dimensions: dict[tuple[Any, ...], str] = {}
    variables = {}
    for name, (_, axes, values, dtype, categories) in zip(names, arrays, strict=True):
        own = []
        for wanted, labels in axes:
            key = (wanted, labels.tobytes() if isinstance(labels, np.ndarray) else tuple(labels))
            if key not in dimensions:
                dimensions[key] = claim(wanted, taken)
                coordinates[dimensions[key]] = labels
            own.append(dimensions[key])
        shape = [len(coordinates[dimension]) for dimension in (*outer, *own)]
        attributes = {} if categories is None else {"labels": categories}
        variables[name] = (
            (*outer, *own),
            values.astype(dtype, copy=False).reshape(shape),
            attributes,
        )
    return xr.Dataset(
        variables,
        coordinates,
        {
            "inference_library": "forge",
            "inference_library_version": _forge.VERSION,
            "sample_dims": list(outer),
        },
    )


def claim(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def with_labels(array: xr.DataArray) -> xr.DataArray:
    """An array of categories, with their labels in place of their positions."""
    labels = array.attrs.get("labels")
    return array if labels is None else array.copy(data=np.array(labels)[array.values - 1])
