"""ArviZ takes a fit's tree as it is, and agrees with forge."""

import arviz as az
import pytest


def test_arviz_cross_validates_and_plots(fit, command):
    fit.save("run")
    command("loo run")
    command("predict run")
    for tree in [fit.to_arviz(), az.from_zarr("run/posterior.zarr").load()]:
        theirs = az.loo(tree, pointwise=True)
        assert theirs.elpd_i.values == pytest.approx(fit.loo().pointwise["elpd_loo"], abs=1e-6)
        assert list(az.plot_ppc_dist(tree, backend="none").data.data_vars) == ["y"]
