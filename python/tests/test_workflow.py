"""Formulas, named tables, questions, and the formats that Python's libraries write."""

import datetime
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import forge

ECHO = """
data g: index(J)[N]
data x: real[N]
data day: real[N]
output xs = x
output days = day
output by_label = segment_sum(x, g)
"""
STATES = """
data state: index(S)[N] from "state" in survey
data y: real[N]
param a: real[S] ~ normal(0, 100)
y ~ normal(a[state], 0.05)
"""
POST = """
data cell: index(S)[M] from "state" in census
data n: real[M]
output all = sum(n * a[cell]) / sum(n)
"""
SURVEY = pd.DataFrame({"state": ["OH", "UT"] * 4, "y": [1.0, 5.0] * 4})
CENSUS = pd.DataFrame({"state": ["UT", "OH"], "n": [1, 3]})


def write_parts(frame, path):
    path.mkdir()
    frame[:1].to_parquet(path / "part-2.parquet")
    frame[1:].to_parquet(path / "part-10.parquet")
    (path / "_SUCCESS").touch()


WRITERS = {
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "a.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "a.json.gz": lambda frame, path: path.write_bytes(
        gzip.compress(str(frame.astype({"day": str}).to_dict("list")).replace("'", '"').encode())
    ),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "zstd.arrow": lambda frame, path: pl.from_pandas(frame).write_ipc(path, compression="zstd"),
    "stream.arrows": lambda frame, path: pl.from_pandas(frame).write_ipc_stream(path),
    "brotli.parquet": lambda frame, path: frame.to_parquet(path, compression="brotli"),
    "parts": write_parts,
    "stamps.parquet": lambda frame, path: frame.astype({"day": "M8[ns]"}).to_parquet(path),
    "stamps.feather": lambda frame, path: frame.astype({"day": "M8[s]"}).to_feather(path),
}


@pytest.mark.filterwarnings("ignore::forge.ForgeWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_values(name):
    days = [datetime.date(1970, 1, 11), datetime.date(2024, 2, 29), datetime.date(1969, 12, 31)]
    frame = pd.DataFrame({"g": ["b", 'a, "c"', "b"], "x": [1.234, 950, -0.1], "day": days})
    if "json" in name:
        frame["g"] = ["b", "a", "b"]
    WRITERS[name](frame, Path(name))
    fit = forge.Model(text=ECHO).sample(name, chains=1, draws=1)
    assert fit["xs"].values.ravel().tolist() == frame.x.tolist()
    assert fit["days"].values.ravel().tolist() == [10, 19782, -1]
    assert fit["by_label"].J.values.tolist() == [frame.g[1], "b"]


def test_a_sheet_or_a_key_names_a_table():
    with pd.ExcelWriter("book.xlsx") as book:
        SURVEY.to_excel(book, sheet_name="Survey", index=False)
        CENSUS.to_excel(book, sheet_name="Census", index=False)
    CENSUS.to_csv("cells.csv", index=False)
    model = forge.Model(text=STATES + POST)
    for at, data in enumerate(["book.xlsx", {"survey": SURVEY, "census": "cells.csv"}]):
        model.sample(data, seed=1).save(f"run{at}")
        assert forge.load(f"run{at}").predict()["all"].mean() == pytest.approx(2, abs=0.005)


def test_a_merged_cell_belongs_to_each_row_and_a_row_of_spreads_is_refused():
    rows = pd.DataFrame({"g": list("aaabb"), "day": range(5), "x": [0.125, 7.31, 2.97, 8.5, 4.13]})
    with pd.ExcelWriter("book.xlsx") as book:
        rows.set_index(["g", "day"]).to_excel(book, sheet_name="Merged")
        spreads = pd.DataFrame({"day": rows.day.std(), "x": rows.x.std()}, index=["SD"])
        pd.concat([rows, spreads]).fillna("a").to_excel(book, sheet_name="Summed")
    model = forge.Model(text=ECHO)
    sums = model.bind({"Merged": "book.xlsx"}).constrain([])["by_label"]
    assert sums == pytest.approx([10.405, 12.63])
    with pytest.raises(forge.Error, match="standard deviations"):
        model.bind({"Summed": "book.xlsx"})


def test_a_fit_answers_questions():
    fit = forge.Model(text=STATES).sample({"survey": SURVEY}, seed=1)
    gap = fit.summary(expr='gap = a["UT"] - a["OH"]', interval=0.5).loc["gap"]
    draws = fit["a"].sel(S="UT") - fit["a"].sel(S="OH")
    assert [gap.lower, gap.upper] == pytest.approx(np.quantile(draws, [0.25, 0.75]))
    found = fit.predict({"census": CENSUS}, questions=POST)
    assert found["all"].values == pytest.approx(fit["a"].values @ [0.75, 0.25])
    means = fit.predict(pd.DataFrame({"state": ["UT"]}), expected=True)["y"]
    assert (means.values[..., 0] == fit["a"].values[..., 1]).all()


def test_a_formula_gives_nearly_the_estimates_of_least_squares():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"x": random.uniform(1, 9, 300), "unread": 1j})
    frame["g"] = pd.Categorical(random.choice(["low", "high"], 300), ["low", "high"])
    design = np.column_stack([np.ones(300), np.log(frame.x), frame.g == "high"])
    frame["y"] = design @ [10, 2, -1] + random.normal(size=300)
    found = forge.Model.from_formula("y ~ log(x) + g", frame).sample(frame, seed=1).summary()
    found = found.loc[["intercept", "b_log_x", "b_g_high"]]
    assert (abs(found["mean"] - np.linalg.lstsq(design, frame.y)[0]) < 0.15 * found["sd"]).all()
    with pytest.raises(forge.Error, match="`family` is one of"):
        forge.Model.from_formula("y ~ x", frame, family="beta")


def test_calibration_has_a_row_for_each_parameter():
    found = forge.Model(text=STATES).calibrate({"survey": SURVEY[["state"]]}, simulations=9, seed=1)
    assert found.index.tolist() == ["a[OH]", "a[UT]"] and len(found.ranks.iloc[0]) == 9
