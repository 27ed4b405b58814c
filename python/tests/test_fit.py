"""Fits agree with closed forms, and with the command line bit for bit."""

import json
import pickle
import shutil
from pathlib import Path

import forge
import numpy as np
import pandas as pd
import pytest
import xarray as xr

OSCILLATOR = """
walker x
param alpha: positive = 0.8
wavefunction -alpha * x^2
potential x^2 / 2
output square = x^2
"""


def log_normal(residual, variance):
    return -0.5 * (np.log(2 * np.pi * variance) + residual**2 / variance)


def posterior(design, y):
    covariance = np.linalg.inv(design.T @ design / 0.25 + np.eye(4) / 100)
    return covariance @ design.T @ y / 0.25, covariance


def test_the_posterior_is_the_closed_form(fit, frame, design):
    mean, covariance = posterior(design, frame.y)
    summary = fit.summary()
    assert list(summary.index) == ["a[Ayr]", "a[Cork]", "a[York]", "b"]
    assert (abs(summary["mean"] - mean) < 4 * summary["mcse_mean"]).all()
    assert summary["sd"].values == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.06)
    assert fit["a"].sel(J="Cork").mean() == pytest.approx(summary.loc["a[Cork]", "mean"])
    assert fit.verdict.level == "good" and list(fit) == ["a", "b"]


def test_saving_writes_the_folder_of_the_command_line(model, frame, command):
    command("run model.bfm --data rows.csv --seed 5 --chains 3 --thin 2 --max-depth 7 --out cli")
    model.sample(frame, seed=5, chains=3, thin=2, max_depth=7).save("saved")
    files = [path.relative_to("cli") for path in Path("cli").rglob("*") if path.is_file()]
    assert len(files) > 30
    for name in files:
        theirs, ours = ((folder / name).read_bytes() for folder in [Path("cli"), Path("saved")])
        has_a_time_or_path = name.name in ["run.json", "summary.json", "checkpoint"]
        assert theirs == ours or has_a_time_or_path, name


def test_a_saved_run_moves_with_its_data_and_extends_from_either_door(fit, model, frame, command):
    fit.save("first")
    shutil.move("first", "moved")
    assert json.loads(command("loo moved --format json"))["elpd_loo"] == fit.loo().elpd_loo
    command("run model.bfm --data rows.csv --out moved --resume --draws 1100")
    Path("rows.csv").unlink()
    extended = model.sample(frame, out="moved", resume=True, draws=1200)
    assert extended["a"].identical(model.sample(frame, seed=1, draws=1200)["a"])
    assert forge.load("moved").loo().elpd_loo == extended.loo().elpd_loo


def test_a_run_may_be_replaced_by_one_of_its_own_data(fit, command):
    fit.save("run")
    command("run model.bfm --data run/source/data-1.bin --seed 1 --out run --force")
    assert forge.load("run").loo().elpd_loo == fit.loo().elpd_loo


def test_saving_overwrites_only_by_force(fit, model, frame):
    other = model.sample(frame, seed=2, out="run")
    with pytest.raises(forge.Error, match="force=True"):
        fit.save("run")
    assert forge.load("run")["b"].equals(other["b"])
    fit.save("run", force=True)
    assert forge.load("run")["b"].equals(fit["b"])
    assert other.predict()["y"].equals(model.sample(frame, seed=2).predict()["y"])


def test_a_stopped_fit_resumes_to_the_same_draws(fit, model, frame):
    with pytest.raises(forge.Stopped, match="`stop_after` stopped the fit after 1500"):
        model.sample(frame, seed=1, out="run", stop_after=1500)
    with pytest.warns(forge.ForgeWarning, match="unfinished"):
        assert forge.load("run")["b"].equals(fit["b"].isel(draw=slice(500)))
    assert model.sample(frame, out="run", resume=True)["b"].equals(fit["b"])


def test_moved_files_are_given_again_and_checked(fit, frame, command):
    command("run model.bfm --data rows.csv --seed 1 --out run")
    Path("rows.csv").unlink()
    with pytest.raises(forge.Error, match="which is gone"):
        forge.load("run").loo()
    with pytest.raises(forge.Error, match="is not what run had"):
        forge.load("run", frame.assign(x=-frame.x)).loo()
    forge.load("run", frame).save("whole")
    assert forge.load("whole").loo().elpd_loo == fit.loo().elpd_loo


def test_a_run_that_sorted_a_factor_goes_on_doing_so(fit, frame, command):
    """The first release read a factor as plain text, and did not write `stated_labels`."""
    frame.to_parquet("rows.parquet")
    command("run model.bfm --data rows.parquet --seed 1 --draws 500 --out run")
    manifest = json.loads(Path("run/run.json").read_text())
    del manifest["data_files"]["stated_labels"]
    Path("run/run.json").write_text(json.dumps(manifest))
    factor = pd.Categorical(frame.town, ["York", "Cork", "Ayr"])
    frame.assign(town=factor).to_parquet("rows.parquet")
    command("run model.bfm --data rows.parquet --draws 1000 --out run --resume")
    assert forge.load("run").loo().elpd_loo == fit.loo().elpd_loo


def test_layouts_built_models_and_pickles_give_the_same_draws(fit, model, frame, command):
    command("build model.bfm --out built.forge")
    for other in [
        model.sample(frame, seed=1, devices=1),
        model.sample(frame, seed=1, devices=3, shard="on"),
        forge.Model("built.forge").sample("rows.csv", seed=1),
        pickle.loads(pickle.dumps(model)).sample(frame, seed=1),
        pickle.loads(pickle.dumps(fit)),
    ]:
        assert other["a"].identical(fit["a"]) and other.loo().elpd_loo == fit.loo().elpd_loo


def test_predictions_have_the_closed_form_and_the_command_lines_bits(fit, frame, design, command):
    new = pd.DataFrame({"town": ["York", "Ayr"], "x": [2.0, -1.0]})
    rows, (mean, covariance) = np.array([[0, 0, 1, 2], [1, 0, 0, -1]]), posterior(design, frame.y)
    predicted = fit.predict(new)["y"]
    assert predicted.dims == ("chain", "draw", "N")
    assert predicted.mean(["chain", "draw"]).values == pytest.approx(rows @ mean, abs=0.04)
    variance = np.diag(rows @ covariance @ rows.T) + 0.25
    assert predicted.var(["chain", "draw"]).values == pytest.approx(variance, rel=0.1)
    fit.save("run")
    new.to_csv("new.csv", index=False)
    command("predict run --data new.csv")
    written = np.loadtxt("run/predictions.csv", delimiter=",", skiprows=1)
    assert np.array_equal(written[:, 2:], predicted.values.reshape(-1, 2))
    assert fit.predict(draws=10)["y"].shape == (1, 10, 45)


@pytest.mark.parametrize("labels", [["no", "yes"], [0, 1], [2.5, 1.0]])
def test_a_predicted_category_is_its_label(labels):
    text = "data c: index(K)[N]\nparam p: simplex[K] ~ dirichlet([1.0 for k in 1:K])\n"
    fit = forge.Model(text=text + "c ~ categorical(p)").sample(
        {"c": labels + labels[1:] * 6}, seed=1
    )
    assert (fit.predict()["c"] == labels[1]).mean() == pytest.approx(0.8, abs=0.02)


def test_cross_validation_is_the_closed_form(fit, frame, design):
    exact = []
    for row in range(len(frame)):
        mean, covariance = posterior(np.delete(design, row, 0), frame.y.drop(row))
        variance = design[row] @ covariance @ design[row] + 0.25
        exact.append(log_normal(frame.y[row] - design[row] @ mean, variance))
    loo = fit.loo()
    assert loo.elpd_loo == pytest.approx(sum(exact), abs=0.2)
    assert loo.pointwise["elpd_loo"].values == pytest.approx(exact, abs=0.06)
    assert loo.pointwise.index[2] == "y[3]" and "elpd_loo" in repr(loo)


def test_comparing_ranks_the_true_model_first(fit, model, frame):
    flat = forge.Model(text=model.text.replace("b * x", "0 * b * x")).sample(frame, seed=1)
    table = forge.compare({"flat": flat, "sloped": fit})
    assert list(table.index) == ["sloped", "flat"]
    assert table.elpd_diff["flat"] == pytest.approx(flat.loo().elpd_loo - fit.loo().elpd_loo)


def test_the_tree_has_the_log_likelihood_and_is_what_the_store_gains(fit, frame, design, command):
    tree = fit.to_arviz()
    draws = np.concatenate([fit["a"], fit["b"].values[..., None]], axis=-1)
    expected = log_normal(frame.y.values - draws @ design.T, 0.25)
    assert tree.log_likelihood["y"].values == pytest.approx(expected)
    assert np.array_equal(tree.observed_data["y"], frame.y)
    assert tree.posterior_predictive["y"].equals(fit.predict()["y"])
    fit.save("run")
    command("loo run")
    command("predict run")
    assert xr.open_datatree("run/posterior.zarr", engine="zarr").equals(tree)


def test_a_prior_has_groups_of_its_own(model, frame):
    tree = model.sample(frame, seed=1, prior=True).to_arviz()
    assert set(tree.children) == {
        "prior",
        "sample_stats_prior",
        "prior_predictive",
        "observed_data",
    }
    assert tree.prior["b"].std() == pytest.approx(10, rel=0.1)


def test_rows_that_are_not_observed_are_not_in_the_tree():
    text = "data y: real[N]\nparam m ~ normal(0, 5)\ny[3:N] ~ normal(m, 1)"
    tree = forge.Model(text=text).sample({"y": [9.0, 9.0, 0.1, 0.3, -0.2]}, seed=1).to_arviz()
    assert tree.observed_data["y"].to_series().to_dict() == {3: 0.1, 4: 0.3, 5: -0.2}
    assert tree.log_likelihood["y"].shape == tree.posterior_predictive["y"].shape == (4, 1000, 3)


def test_awkward_names_and_shapes_keep_their_places():
    text = """
    data g: index(K)[N]
    param chain ~ normal(0, 1)
    output M = [[10 * i + j for j in 1:K] for i in 1:K]
    output sign = chain > 0
    output first = g[1] == g[2]
    """
    fit = forge.Model(text=text).sample({"g": pd.Categorical(["<b>", "a"], ordered=True)}, seed=1)
    assert fit["M"].isel(chain=0, draw=0).values.tolist() == [[11, 12], [21, 22]]
    assert np.array_equal(fit["sign"], fit["chain_"] > 0)
    page = fit._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and fit.verdict.headline in page


def test_starting_values_choose_the_mode():
    model = forge.Model(text="param m ~ normal(0, 10)\ntarget += -1000 * (m^2 - 4)^2")
    for start in [-2.0, 2.0]:
        fit = model.sample(seed=1, init={"m": start})
        assert fit["m"].mean() == pytest.approx(start, abs=0.01)


def test_a_walker_model_finds_the_ground_state_as_the_command_line_does(command):
    fit = forge.Model(text=OSCILLATOR).sample(seed=1, walkers=512, steps=60)
    assert isinstance(fit, forge.WalkerFit)
    assert (fit.energy, fit["alpha"]) == pytest.approx((0.5, 0.5), abs=1e-3)
    assert fit.summary().loc["square", "mean"] == pytest.approx(0.5, abs=0.02)
    Path("walker.bfm").write_text(OSCILLATOR)
    command("run walker.bfm --seed 1 --walkers 512 --steps 60 --out cli")
    fit.save("saved")
    assert Path("saved/trace.csv").read_bytes() == Path("cli/trace.csv").read_bytes()
    assert forge.load("cli").trace.equals(fit.trace) and forge.load("saved").energy == fit.energy
    with pytest.raises(forge.Error, match="walker model"):
        fit.loo()


def test_the_density_has_the_jacobian():
    density = forge.Model(text="param s ~ exponential(2)\noutput twice = 2 * s").bind()
    value, gradient = density([0.3])
    assert value == pytest.approx(np.log(2) - 2 * np.exp(0.3) + 0.3)
    assert gradient == pytest.approx([1 - 2 * np.exp(0.3)])
    many = np.linspace(-1, 1, 6).reshape(3, 2, 1)
    assert density.constrain(many)["twice"] == pytest.approx(2 * np.exp(many[..., 0]))
    for wrong in [lambda: density([1, 2]), lambda: density.constrain(np.zeros(2))]:
        with pytest.raises(forge.Error, match="1"):
            wrong()
