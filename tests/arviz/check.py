"""Checks that ArviZ 1.x opens forge's runs with no warning, and agrees with forge's figures."""

import itertools
import json
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import xarray as xr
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

LOO_HEAD = "data x: real[N]\ndata y: real[N]\nparam a ~ normal(0, 2)\nparam s ~ exponential(1)\n"
LOO_X = [row / 10 for row in range(-15, 15)] + [4.0]
LOO_Y = [0.5 * x + 0.3 * min(x, 2) ** 2 + float(np.sin(17 * x)) / 2 for x in LOO_X]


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


def with_log_likelihood(tree: Any) -> Any:
    """The log likelihoods of the models in `check_loo`, computed here from the draws."""
    draws, y = tree.posterior, xr.DataArray(LOO_Y, dims="row")
    x = xr.DataArray(LOO_X, dims="row")
    z = (y - draws["a"] - draws.get("b", 0) * x - draws.get("c", 0) * x**2) / draws["s"]
    density = -0.5 * z**2 - np.log(draws["s"]) - 0.5 * np.log(2 * np.pi)
    tree["log_likelihood"] = xr.Dataset({"y": density.transpose("chain", "draw", "row")})
    return tree


def check_loo(scratch: Path) -> None:
    data, scores = scratch / "loo.json", {}
    data.write_text(json.dumps({"x": LOO_X, "y": LOO_Y}))
    for name, slopes in {"flat": {}, "line": {"b": "x"}, "bowl": {"c": "x^2"}}.items():
        model, run = scratch / f"{name}.bfm", scratch / name
        priors = "".join(f"param {slope} ~ normal(0, 2)\n" for slope in slopes)
        terms = "".join(f" + {slope} * {term}" for slope, term in slopes.items())
        model.write_text(f"{LOO_HEAD}{priors}y ~ normal(a{terms}, s)\n")
        tree = with_log_likelihood(fit(model, data, run))
        ours = json.loads(forge("loo", run, "--pointwise", "--format", "json"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Estimated shape parameter")
            theirs = scores[str(run)] = az.loo(tree, pointwise=True)
        found = [ours[field] for field in ["elpd_loo", "se_elpd_loo", "p_loo", "good_k"]]
        assert_allclose(found, [theirs.elpd, theirs.se, theirs.p, theirs.good_k], rtol=1e-9)
        assert_allclose(ours["pointwise"]["elpd_loo"], theirs.elpd_i, rtol=1e-9)
        assert_allclose(ours["pointwise"]["pareto_k"], theirs.pareto_k, atol=1e-8)
        # ArviZ 1.x has no WAIC.
        variances = tree.log_likelihood["y"].var(["chain", "draw"], ddof=1)
        assert_allclose(ours["pointwise"]["p_waic"], variances, rtol=1e-9)

    ranked = json.loads(forge("compare", *scores, "--format", "json"))["runs"]
    table = az.compare(scores, round_to="none")
    assert [run["run"] for run in ranked] == list(table.index)
    assert_allclose([run["elpd_diff"] for run in ranked], table["elpd_diff"], rtol=1e-8)
    assert_allclose([run["se_diff"] for run in ranked], table["dse"], rtol=1e-8)
    # ArviZ's optimiser stops at about this distance from the best weights.
    assert_allclose([run["weight"] for run in ranked], table["weight"], atol=2e-3)


def check_manual(scratch: Path) -> None:
    """Runs the Python with which the manual opens a run."""
    model, data = scratch / "counties.bfm", scratch / "counties.json"
    model.write_text(
        "data county: index(J)[N]\n"
        "param alpha: real[J] ~ normal(0, 1)\nparam beta: real[3] ~ normal(0, 1)\n"
    )
    data.write_text(json.dumps({"county": ["ANOKA", "AITKIN"]}))
    fit(model, data, scratch / "manual" / "fit")
    text = (EXAMPLES.parent / "docs" / "runs.md").read_text()
    (script,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    subprocess.run([sys.executable, "-c", script], cwd=scratch / "manual", check=True)


def main() -> None:
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as scratch:
        check_penguins(Path(scratch))
        check_awkward_names(Path(scratch))
        check_loo(Path(scratch))
        check_manual(Path(scratch))
    print(f"ArviZ {az.__version__} reads forge's runs and agrees with its figures.")


if __name__ == "__main__":
    main()
