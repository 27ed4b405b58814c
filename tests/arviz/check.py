"""Checks that ArviZ 1.x opens forge's runs with no warning, and agrees with forge's figures."""

import itertools
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

EXAMPLES = Path(__file__).parents[2] / "examples"

AWKWARD_MODEL = """
data group: index(K)[N]
data year: index(Y)[N]
data nothing: real[E]
param L: real[K, K] ~ lkj_cholesky(2)
param chain ~ normal(0, 1)
param σ: real[Y, 2] ~ exponential(1)
param empty: real[E] ~ normal(0, 1)
output __sign = chain > 0
output K_bis = chain / 0
"""
AWKWARD_LABELS = ["007", '<b>"a,/b"</b>', "año\n二"]
AWKWARD_DATA = {"group": AWKWARD_LABELS, "year": [2001, 1990, 2001], "nothing": []}


def forge(*arguments: object) -> str:
    command = [sys.argv[1], *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def fit(model: Path, data: Path, out: Path, *flags: object) -> Any:
    forge("run", model, "--data", data, "--out", out, "--seed", 1, *flags)
    return az.from_zarr(out / "posterior.zarr").load()


def check_draws(tree: Any, run: Path, variables: list[str]) -> None:
    """The store holds the numbers of the chain files, exactly."""
    names = ["lp", "acceptance_rate", "step_size", "tree_depth", "n_steps", "diverging", "energy"]
    arrays = [tree.sample_stats[name] for name in names] + [tree.posterior[v] for v in variables]
    for chain in tree.posterior.chain.values:
        lines = (run / f"chain-{chain + 1}.csv").read_text().splitlines()
        rows = np.loadtxt([line for line in lines if line[0] != "#"][1:], delimiter=",")
        values = [array.values[chain] for array in arrays]
        columns = [v.reshape((len(v), v[0].size), order="F") for v in values]
        assert_array_equal(np.hstack(columns), rows)


def check_summary(tree: Any, run: Path) -> None:
    ours = json.loads((run / "summary.json").read_text())
    theirs = az.summary(tree, ci_kind="eti", ci_prob=0.9, round_to="none")
    theirs.index = [name.replace(", ", ",") for name in theirs.index]
    assert sorted(theirs.index) == sorted(ours["variables"])
    columns = {name: name for name in ["mean", "sd", "mcse_mean", "ess_bulk", "r_hat"]}
    columns |= {"q5": "eti90_lb", "q95": "eti90_ub"}
    for name, (field, column) in itertools.product(theirs.index, columns.items()):
        found, expected = ours["variables"][name][field], theirs.loc[name, column]
        assert_allclose(found, expected, rtol=1e-8, err_msg=f"{field} of {name}")
    for name, expected in az.ess(tree, method="tail", prob=(0.05, 0.95)).items():
        found = [v["ess_tail"] for key, v in ours["variables"].items() if key.split("[")[0] == name]
        assert_allclose(found, expected.values.ravel(order="F"), rtol=1e-8, err_msg=name)
    assert tree.sample_stats.diverging.sum() == ours["divergences"]
    assert tree.sample_stats.reached_max_treedepth.sum() == ours["max_depth_hits"]


def check_penguins(scratch: Path) -> None:
    run, example = scratch / "penguins", EXAMPLES / "penguins"
    for flags in [["--draws", "300"], ["--draws", "500", "--resume"]]:
        tree = fit(example / "model.bfm", example / "data.csv", run, *flags)
        assert tree.posterior.sizes["draw"] == int(flags[1])
        variables = json.loads((run / "run.json").read_text())["variables"]
        check_draws(tree, run, [variable["name"] for variable in variables])
        check_summary(tree, run)


def check_awkward_names(scratch: Path) -> None:
    model, data, run = scratch / "awkward.bfm", scratch / "awkward.json", scratch / "awkward"
    model.write_text(AWKWARD_MODEL)
    data.write_text(json.dumps(AWKWARD_DATA))
    tree = fit(model, data, run, "--draws", 30, "--thin", 4)
    check_draws(tree, run, ["L", "chain_", "σ", "empty", "x__sign", "K_bis"])
    posterior = tree.posterior
    assert posterior["L"].dims == ("chain", "draw", "K", "K_bis_")
    assert list(posterior["K"].values) == list(posterior["K_bis_"].values) == AWKWARD_LABELS
    assert posterior["σ"].sel({"Y": 1990, "σ_dim_1": 2}).shape == (4, 8)
    assert posterior["empty"].shape == (4, 8, 0)
    assert posterior["x__sign"].dtype == np.int64


def main() -> None:
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as scratch:
        check_penguins(Path(scratch))
        check_awkward_names(Path(scratch))
    print(f"ArviZ {az.__version__} reads forge's runs and agrees with its figures.")


if __name__ == "__main__":
    main()
