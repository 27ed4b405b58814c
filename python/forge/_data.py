"""From what a user gives as data to the engine's files, tables and arrays."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import pandas as pd

from forge import _forge
from forge._columns import to_array
from forge._errors import Error

# A pandas, polars or Arrow table, a dict of arrays or of tables, a path, or a list of these.
Data: TypeAlias = Any
# For each of some names, of a table's columns or not: `None` if the model does not read it, and
# else whether it reads it as reals alone.
Wanted: TypeAlias = Callable[[list[str], bool], list[bool | None]]


def gather(data: Data, wanted: Wanted, drop_missing: bool = False) -> _forge.Data:
    """Only what the model reads is looked at, or copied."""
    gathered = _forge.Data(bool(drop_missing))
    if isinstance(data, list | tuple):
        for index, part in enumerate(data):
            add(gathered, part, f"data[{index}]", wanted)
    elif data is not None:
        add(gathered, data, "the data", wanted)
    return gathered


def point(values: Mapping[str, Any] | str | os.PathLike[str]) -> _forge.Data:
    """Values for a model's parameters."""
    gathered = _forge.Data(False)
    if isinstance(values, str | os.PathLike):
        gathered.add_file(values, None)
    elif isinstance(values, Mapping):
        arrays = [(str(key), to_array(one, f"init, {key}", True)) for key, one in values.items()]
        gathered.add_arrays("init", arrays)
    else:
        raise Error(f"`init` must be a dict or a path, not {type(values).__name__}", "usage")
    return gathered


def add(
    gathered: _forge.Data, part: Data, origin: str, wanted: Wanted, table: str | None = None
) -> None:
    """`table` is what a model calls this part."""
    if isinstance(part, str | os.PathLike):
        gathered.add_file(part, table)
    elif is_table(part):
        names, columns = split(part)
        places = [f"{origin}, column {name}" for name in names]
        arrays = convert(columns, places, wanted(names, True))
        gathered.add_table(origin, list(zip(names, arrays, strict=True)), table)
    elif isinstance(part, Mapping):
        add_mapping(gathered, part, origin, wanted)
    else:
        raise Error(
            f"{origin} is of type {type(part).__name__}\n  help: give a pandas, polars or Arrow "
            "table, a dict of arrays or of tables, a path, or a list of these",
            "usage",
        )


def add_mapping(
    gathered: _forge.Data, mapping: Mapping[Any, Any], origin: str, wanted: Wanted
) -> None:
    names = [str(key) for key in mapping]
    arrays: list[tuple[str, _forge.Array | None]] = []
    for name, value, as_reals in zip(names, mapping.values(), wanted(names, False), strict=True):
        place = f"{origin}, {name}"
        if is_table(value) or (as_reals is None and is_path(value)):
            if as_reals is not None and name not in split(value)[0]:
                raise Error(
                    f"{place} is a table, and the model declares an array `{name}`\n  help: name "
                    'its columns in the model with `from ["a", "b"]`, or give an array',
                    "usage",
                )
            within = "data" if origin == "the data" else origin
            add(gathered, value, f"{within}[{name!r}]", wanted, name)
        else:
            arrays.append((name, None if as_reals is None else to_array(value, place, as_reals)))
    if arrays or not mapping:
        gathered.add_arrays(origin, arrays)


def convert(
    column: Callable[[int], Any], places: Sequence[str], wanted: Sequence[bool | None]
) -> list[_forge.Array | None]:
    return [
        None if as_reals is None else to_array(column(index), place, as_reals)
        for index, (place, as_reals) in enumerate(zip(places, wanted, strict=True))
    ]


def is_path(value: object) -> bool:
    """Other text in a dict may be a note that the model does not read."""
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))


def is_table(value: object) -> bool:
    # An Arrow column is a stream too, and has no names.
    return isinstance(value, pd.DataFrame) or any(
        hasattr(type(value), name) for name in ("collect_schema", "column_names")
    )


def split(table: Any) -> tuple[list[str], Callable[[int], Any]]:
    """The names of a table's columns, and a way to get each by its position."""
    if isinstance(table, pd.DataFrame):
        # A named index, as `groupby` leaves, counts as columns.
        levels = [name for name in table.index.names if name is not None]
        levels = [name for name in levels if name not in table.columns]
        width = table.shape[1]

        def column(at: int) -> Any:
            return (
                table.iloc[:, at]
                if at < width
                else table.index.get_level_values(levels[at - width])
            )

        return [str(name) for name in [*table.columns, *levels]], column
    if hasattr(table, "column_names"):
        return list(table.column_names), table.column
    frame = nw.from_native(table)
    names = frame.collect_schema().names()
    if isinstance(frame, nw.LazyFrame):
        # Rows of a lazy frame may come in another order each time, so all are collected at once.
        collect = functools.cache(frame.collect)
        return names, lambda at: collect()[:, at].to_native()
    return names, lambda at: frame[:, at].to_native()
