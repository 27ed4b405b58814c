"""Every form of data gives what the same rows give in a file."""

import datetime
import decimal
import tracemalloc
from pathlib import Path

import forge
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr

LEVELS = ["low", "mid", "none", "high"]
CELLS = ["mid", "low", "high", "low"]
GROUPS = "data g: index(J)[N]\nparam a: real[J] ~ normal(0, 1)\noutput at = a[g]"
ORDERED = "data g: index(J)[N]\nparam a: real[J] ~ normal(0, 1)\noutput walk = cumsum(a)\noutput at = a[g]"


def read(declaration, data, **options):
    """What the model gets for `v`."""
    model = forge.Model(text=f"data v: {declaration}\noutput seen = v")
    return model.bind(data, **options).constrain([])["seen"].tolist()


def labels(text, data):
    return forge.Model(text=text).sample(data, seed=1)["a"].J.values.tolist()


def fault(declaration, data):
    with pytest.raises(forge.Error) as raised:
        read(declaration, data)
    return raised.value


FORMS = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow in chunks": lambda f: pa.concat_tables(map(pa.Table.from_pandas, [f[:7], f[7:]])),
    "nullable pandas": pd.DataFrame.convert_dtypes,
    "pandas on arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "series": dict,
    "lists": lambda frame: frame.to_dict("list"),
    "arrays": lambda frame: {name: np.array(list(frame[name])) for name in frame},
    "xarray": pd.DataFrame.to_xarray,
    "other case": lambda frame: frame.rename(columns=str.upper),
    "an index": lambda frame: frame.set_index("town"),
    "a list": lambda frame: [frame[["town"]], {"x": frame.x}, pl.from_pandas(frame[["y"]])],
    "tables": lambda frame: {"places": frame[["town"]], "y": frame[["x", "y"]]},
    "unread columns": lambda frame: frame.assign(z=1j, t=pd.Timedelta(1), o=object()),
    "sorted categories": lambda frame: frame.astype({"town": "category"}),
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"town": pl.Categorical}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_density_in_closed_form(form, model, frame, design):
    at = np.array([0.3, -1.0, 2.0, 0.7])
    _, gradient = model.bind(FORMS[form](frame))(at)
    assert gradient == pytest.approx(design.T @ (frame.y - design @ at) / 0.25 - at / 100)


@pytest.mark.parametrize(
    "dtype", ["i1", "u1", "i2", "u4", "i8", "u8", "f2", "f4", ">f8", ">i4", "O"]
)
@pytest.mark.parametrize("element", ["real", "int"])
def test_arrays_of_any_type_and_stride_keep_their_values(dtype, element):
    matrix = np.arange(12).reshape(3, 4).astype(dtype)
    for view in [matrix, matrix.T, matrix[::-1, ::2], np.asfortranarray(matrix)]:
        assert read(f"{element}[N, K]", {"v": view}) == view.tolist()


def test_scalars_booleans_decimals_and_matrices():
    assert read("int", {"v": 3}) == read("int", pd.DataFrame({"v": [3, 3]})) == 3
    assert read("int[N]", pl.DataFrame({"v": [True, False]})) == [1, 0]
    assert read("real[N]", pa.table({"v": [decimal.Decimal("0.1")]})) == [0.1]
    rows = [[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]]
    for table in [pd.DataFrame, pl.DataFrame, pa.table]:
        assert read("real[N, K]", table({"v": rows})) == rows
    assert read("real[N, K]", {"v": xr.DataArray(rows)}) == rows
    assert read("real[N, K]", pd.DataFrame(rows, columns=["v.1", "v.2"])) == rows
    assert "from [" in str(fault("real[N, K]", {"v": pd.DataFrame(rows, columns=["a", "b"])}))
    masked = [np.ma.masked_equal(row, 4) for row in rows]
    assert fault("real[N, K]", {"v": masked}).code == "data::missing_value"
    assert read("int[N]", pl.DataFrame({"v": pl.Series([1, 2], dtype=pl.Int128)})) == [1, 2]
    assert read("real[N]", {"v": np.array(["1970-01-03"], "datetime64[D]")}) == [2]


@pytest.mark.parametrize(
    "data",
    [
        {"v": [1, None, 4]},
        {"v": np.array([1, np.nan, 4])},
        {"v": np.ma.masked_equal([1, 9, 4], 9)},
        pd.DataFrame({"v": [1, None, 4]}),
        pd.DataFrame({"v": pd.array([1, None, 4], "Int32")}),
        pd.DataFrame({"v": pd.array([1, None, 4], "int64[pyarrow]")}),
        pd.DataFrame({"v": pd.Categorical([1, None, 4])}),
        pl.DataFrame({"v": [1, None, 4]}),
        pl.DataFrame({"v": [1.0, float("nan"), 4.0]}),
        pa.table({"v": [1, None, 4]}),
    ],
)
@pytest.mark.parametrize("element", ["real", "int"])
def test_a_null_is_a_missing_value(data, element):
    error = fault(f"{element}[N]", data)
    assert error.code == "data::missing_value" and "drop_missing=True" in str(error)
    with pytest.warns(forge.ForgeWarning, match="dropped 1 of 3 rows"):
        assert read(f"{element}[N]", data, drop_missing=True) == [1, 4]


@pytest.mark.parametrize("gap", [None, float("nan"), pd.NA])
def test_a_gap_among_labels_is_no_label(gap):
    with pytest.raises(forge.Error, match=r"g\[2\]: a value is missing"):
        labels(GROUPS, {"g": ["a", gap, "b"]})


def ordered_factors():
    frame = pd.DataFrame({"g": pd.Categorical(CELLS, LEVELS, ordered=True)})
    enum = pl.DataFrame({"g": pl.Series(CELLS, dtype=pl.Enum(LEVELS))})
    frame.to_parquet("pandas.parquet", row_group_size=3)
    enum.write_parquet("polars.parquet")
    in_memory = [frame, {"g": frame.g.array}, enum, pa.Table.from_pandas(frame)]
    return [*in_memory, "pandas.parquet", "polars.parquet"]


def test_ordered_categories_give_the_order_and_keep_every_level():
    for data in ordered_factors():
        fit = forge.Model(text=ORDERED).sample(data, seed=1)
        assert fit["a"].J.values.tolist() == LEVELS
        assert np.array_equal(fit["at"], fit["a"].sel(J=CELLS))


def test_other_categories_keep_their_order_but_do_not_vouch_for_it():
    frame = pd.DataFrame({"g": pd.Categorical(CELLS, LEVELS)})
    frame.to_parquet("rows.parquet")
    for data in [frame, pa.Table.from_pandas(frame), "rows.parquet"]:
        assert labels(GROUPS, data) == ["low", "mid", "high"]
        with pytest.raises(forge.Error) as raised:
            labels(ORDERED, data)
        assert raised.value.code == "data::needs_key"


def test_a_dictionary_that_is_no_factor_is_sorted():
    pq.write_table(pa.table({"g": CELLS}), "text.parquet")
    pl.DataFrame({"g": pl.Series(CELLS, dtype=pl.Categorical)}).write_parquet("polars.parquet")
    assert labels(GROUPS, "text.parquet") == labels(GROUPS, "polars.parquet") == sorted(set(CELLS))


def test_ordered_categories_that_disagree_are_refused():
    one, other = (pd.Categorical(CELLS, order, ordered=True) for order in [LEVELS, LEVELS[::-1]])
    with pytest.raises(forge.Error, match="not in the order of"):
        labels("data h: index(J)[N]\n" + GROUPS + " + a[h]", {"g": one, "h": other})
    with pytest.raises(forge.Error, match="`top` is not among the ordered categories"):
        labels("data h: index(J)[N]\n" + GROUPS + " + a[h]", {"g": one, "h": ["top"] * 4})


def test_dates_and_intervals_are_labels():
    days = [datetime.date(2024, 3, 1), datetime.date(2024, 2, 29)]
    stamps = pd.to_datetime(days)
    for data in [{"g": days}, pl.DataFrame({"g": days}), {"g": stamps}, {"g": stamps.values}]:
        assert labels(ORDERED, data) == ["2024-02-29", "2024-03-01"]
    assert labels(ORDERED, {"g": pd.cut([30, 5], [0, 9, 10, 99])}) == [
        "(0, 9]",
        "(9, 10]",
        "(10, 99]",
    ]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"v": [1j]}, "complex128"),
        ({"v": pd.to_timedelta([1], "D")}, "durations"),
        (pl.DataFrame({"v": [datetime.timedelta(1)]}), "durations"),
        ({"v": pd.to_datetime(["2024-01-01 12:00"])}, "12:00"),
        ({"v": [[1], [1, 2]]}, "not all of one length"),
        ({"v": ["1.5"]}, "is text, not a number"),
        ({"w": [1.0]}, "the data has `w`"),
        (pd.DataFrame([[1.0, 2.0]], columns=["v", "v"]), "could both be `v`"),
        (pd.DataFrame({"v": [12.31, 7.77, 40.19, 3.58, 21.4, 85.25]}), "total"),
        (np.ones(3), "of type ndarray"),
        ("absent.csv", "cannot read absent.csv"),
        (None, "needs data for `v`"),
    ],
)
def test_what_cannot_be_read_is_named(data, words):
    assert words in str(fault("real[N]", data))


def test_numbers_are_not_copied_on_the_way_to_the_engine():
    """Python's allocator sees NumPy's copies, and not the engine's one."""
    model, column = forge.Model(text="data v: real[N]\noutput s = sum(v)"), np.arange(1e6)
    for data in [{"v": column}, pd.DataFrame({"v": column}), pl.DataFrame({"v": column})]:
        model.bind(data)
        tracemalloc.start()
        density = model.bind(data)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < column.nbytes / 10 and density.constrain([])["s"] == column.sum()


def test_a_saved_run_holds_no_column_that_the_model_does_not_read(model, frame):
    model.sample(frame.assign(patient="Secret Name"), seed=1).save("run")
    copy = Path("run/source/data-1.bin").read_bytes()
    assert b"York" in copy and b"Secret Name" not in copy
