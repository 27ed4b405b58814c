"""From one column or array, of any library, to the engine's."""

import datetime
import decimal
import numbers
from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from forge._errors import Error
from forge._forge import Array

Label = bool | int | float | str


def to_array(values: Any, place: str, as_reals: bool) -> Array:
    """`place` names it in messages. `as_reals` says that the model reads it only so."""
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return from_pandas(pd.Series(values, copy=False), place, as_reals)
    # xarray offers Arrow's interface too, but for a table of its coordinates and values.
    if type(values).__module__.startswith(("polars", "pyarrow")) and hasattr(values, "null_count"):
        return from_arrow(values, place, as_reals)
    try:
        array = np.ma.array(values) if has_mask(values) else np.asarray(values)
    except ValueError:
        raise ragged(place) from None
    if isinstance(array, np.ma.MaskedArray):
        return from_numpy(array.data, np.ma.getmaskarray(array), place, as_reals)
    # NumPy would make text of a NaN among labels.
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.asarray(values, dtype=object)
    return from_numpy(array, None, place, as_reals)


def has_mask(values: Any) -> bool:
    """A list of masked rows has one too, which `np.asarray` would drop."""
    rows = values if isinstance(values, list | tuple) else [values]
    return any(isinstance(row, np.ma.MaskedArray) for row in rows)


def from_pandas(series: Any, place: str, as_reals: bool) -> Array:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return from_categories(series.array)
    if isinstance(dtype, pd.ArrowDtype):
        return from_arrow(series.array.__arrow_array__(), place, as_reals)
    if isinstance(dtype, np.dtype):
        return from_numpy(series.to_numpy(), None, place, as_reals)
    if dtype.kind in "iuf" and hasattr(dtype, "numpy_dtype"):
        numbers = series.to_numpy(dtype.numpy_dtype, na_value=0)
        return from_numpy(numbers, series.isna().to_numpy(), place, as_reals)
    return from_numpy(series.to_numpy(object), None, place, as_reals)


def from_arrow(column: Any, place: str, as_reals: bool) -> Array:
    """A column of polars or of Arrow."""
    if not nw.dependencies.is_polars_series(column):
        import pyarrow

        column = pyarrow.chunked_array(column)
    series = nw.from_native(column, series_only=True)
    dtype = series.dtype
    # NumPy has no integers of 128 bits.
    if (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)) or dtype.is_float():
        missing = series.is_null().to_numpy() if series.null_count() else None
        whole = series if missing is None else series.fill_null(0)
        return from_numpy(whole.to_numpy(), missing, place, as_reals)
    cells = np.fromiter(series.to_list(), object, len(series))
    if isinstance(dtype, nw.Enum):
        return from_categories(pd.Categorical(cells, dtype.categories, ordered=True))
    # A polars `Categorical` has no order of its own.
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        categories = series.cat.get_categories().drop_nulls().to_list()
        return from_categories(pd.Categorical(cells, categories, column.type.ordered))
    return from_numpy(cells, None, place, as_reals)


def from_categories(column: Any) -> Array:
    # Whatever else a category is, such as an interval from `cut`, its text names it.
    labels = [str(one) if label(one) is None else label(one) for one in column.categories]
    return Array.coded(column.codes.astype(np.int64), labels, bool(column.ordered))


def from_numpy(array: Any, missing: Any, place: str, as_reals: bool) -> Array:
    kind = array.dtype.kind
    if kind in "iuf":
        return Array.numbers(np.require(array, native_type(array), "A"), missing, as_reals)
    if kind not in "bOUTM":
        raise unreadable(place, f"values of type {array.dtype}")
    if kind == "M" and np.datetime_data(array.dtype)[0] in "YMWDhm":
        # pandas has no unit above a second.
        array = array.astype("datetime64[s]")
    if kind == "O" and array.ndim == 1 and any(map(is_list, array)):
        return from_lists(array, place, as_reals)
    try:
        codes, distinct = pd.factorize(
            array.astype(object if kind in "UT" else array.dtype).ravel()
        )
    except TypeError:
        raise unreadable(place, "values that are neither numbers nor labels") from None
    codes = codes.astype(np.int64, copy=False).reshape(array.shape)
    if missing is not None:
        codes[missing] = -1
    return Array.coded(codes, labels_of(pd.Index(distinct, dtype=distinct.dtype), place), None)


def native_type(array: Any) -> Any:
    """The nearest type that the engine copies from, which is nearly always the array's own."""
    if array.dtype.kind == "f":
        return np.float32 if array.itemsize == 4 else np.float64
    if array.dtype.kind == "u" and array.itemsize == 8:
        return np.int64 if array.max(initial=0) < 2**63 else np.float64
    return array.dtype.newbyteorder("=")


def is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim > 0)


def from_lists(cells: Any, place: str, as_reals: bool) -> Array:
    """A list in each row. A row with none lacks all of its values."""
    shape = np.asarray(next(filter(is_list, cells)), dtype=object).shape
    if not all(is_list(cell) or pd.isna(cell) for cell in cells):
        raise ragged(place)
    return to_array(
        [one if is_list(one) else np.full(shape, None) for one in cells], place, as_reals
    )


def labels_of(values: Iterable[object], place: str) -> list[Label]:
    labels = []
    for value in values:
        if (one := label(value)) is None:
            raise unreadable(place, f"{value!r:.60}")
        labels.append(one)
    return labels


def label(value: object) -> Label | None:
    """A cell as a file would hold it, if one could."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str):
        return value
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return None
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        return float(value)
    if isinstance(value, datetime.datetime):
        is_date = pd.Timestamp(value) == pd.Timestamp(value).normalize()
        return value.date().isoformat() if is_date else None
    return value.isoformat() if isinstance(value, datetime.date) else None


def ragged(place: str) -> Error:
    return Error(f"{place}: its rows are not all of one length", "data::shape")


def unreadable(place: str, what: str) -> Error:
    return Error(
        f"{place} holds {what}, which forge does not read\n  help: a column holds numbers, "
        "booleans, text or dates, or one list of them in each row; give times and durations as "
        "numbers, in a unit such as days",
        "data::value",
    )
