"""What a fit found, and what follows from it."""

import html
import io
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pandas as pd
import xarray as xr

from forge import _forge
from forge._call import call
from forge._data import Data, gather
from forge._datasets import dataset, datasets, with_labels
from forge._errors import Error, ForgeWarning, names, real, warn, whole_number
from forge._loo import Loo

COLOURS = {"good": "#2e8540", "doubtful": "#c77c02", "bad": "#cd2026"}


class Verdict(NamedTuple):
    """Whether to believe a fit. `level` is ``good``, ``doubtful`` or ``bad``."""

    level: str
    headline: str
    text: str


class Run:
    """What `Fit` and `WalkerFit` share. ``run[name]`` is a variable, as a labelled array."""

    def __init__(self, run: _forge.Run) -> None:
        self._run = run

    @cached_property
    def _groups(self) -> dict[str, xr.Dataset]:
        groups = call(lambda _: self._run.groups())
        return datasets(groups)

    @property
    def _variables(self) -> xr.Dataset:
        return next(iter(self._groups.values()))

    def __getitem__(self, name: str) -> xr.DataArray:
        """A copy, so that to change it changes nothing here."""
        if name not in self:
            raise KeyError(f"the fit has no {name!r}; it has {', '.join(self)}")
        return self._variables[name].copy()

    def __iter__(self) -> Iterator[str]:
        return (str(name) for name in self._variables.data_vars)

    def __contains__(self, name: object) -> bool:
        return name in self._variables.data_vars

    @property
    def settings(self) -> dict[str, Any]:
        """What the fit was made with, defaults and seed included, as in `run.json`."""
        return dict(json.loads(self._run.settings()))

    @property
    def details(self) -> dict[str, Any]:
        """All that is in `summary.json`, such as the count of divergences and the time taken."""
        return dict(json.loads(self._run.summary()))

    @property
    def warnings(self) -> list[ForgeWarning]:
        """The reasons to doubt the fit, the gravest first. Each has a `code`."""
        return [ForgeWarning(text, code) for code, text in self._run.warnings()]

    @property
    def verdict(self) -> Verdict:
        """Whether to believe the fit, in plain words."""
        return Verdict(*self._run.verdict())

    def summary(
        self, *, expr: str | Iterable[str] | None = None, interval: float | None = None
    ) -> pd.DataFrame:
        """A row for each element, named as in `summary.json`, such as ``alpha[AITKIN]``.

        `expr` adds variables, each written as ``'gap = b["full"] - b["junior"]'``. `interval` is a
        probability, and adds the columns `lower` and `upper`.
        """
        asked, width = texts(expr), real("interval", interval)
        if asked or width is not None:
            rows = json.loads(call(lambda watch: self._run.rows(asked, width, watch)))
        else:
            rows = self._summary_rows()
        # JSON has what is not finite as text.
        return pd.DataFrame.from_dict(rows, orient="index").astype(float)

    def _summary_rows(self) -> dict[str, dict[str, Any]]:
        return dict(self.details["variables"])

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes the folder that ``forge run`` would have, which `load` and every command read.

        It has a copy of the columns that the model read from memory, and the paths of any files.
        `force` replaces a run that is there.
        """
        call(lambda watch: self._run.save(folder, bool(force), watch))

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as scratch:
            self.save(folder := Path(scratch, "run"))
            shutil.rmtree(folder / "posterior.zarr", ignore_errors=True)
            return _unpickle, (Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes(),)

    def __repr__(self) -> str:
        _, headline, text = self.verdict
        warnings = [f"warning: {warning}" for warning in self.warnings]
        table = self.summary().to_string(max_rows=30, float_format="{:.4g}".format)
        return "\n".join([f"{headline}. {text}", *warnings, "", table])

    def _repr_html_(self) -> str:
        level, headline, text = map(html.escape, self.verdict)
        warnings = "".join(
            f'<li style="white-space: pre-wrap">{html.escape(str(one))}</li>'
            for one in self.warnings
        )
        table = self.summary().to_html(max_rows=30, float_format="{:.4g}".format, escape=True)
        # MathJax would take text between two `$` for mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f'<div style="border-left: 4px solid {COLOURS[level]}; padding-left: 0.7em">'
            f"<p><strong>{headline}.</strong> {text}</p><ul>{warnings}</ul></div>{table}</div>"
        )


class Fit(Run):
    """Draws from a posterior, or from a prior.

    ``fit["alpha"]`` has the dimensions ``chain`` and ``draw``, and then the variable's own, with the
    data's labels. Positions without labels count from 1, as in the model.
    """

    def predict(
        self,
        data: Data = None,
        *,
        expected: bool = False,
        questions: str | os.PathLike[str] | None = None,
        draws: int | None = None,
        seed: int | None = None,
        drop_missing: bool = False,
    ) -> xr.Dataset:
        """Draws whatever the model observes, and computes its outputs, at each draw of the fit.

        `data` has new rows, which need not have the outcome. Without it, the fit's own rows are
        predicted. `draws` takes only so many of the fit's, evenly spaced, as one chain. The seed
        is the fit's by default. `drop_missing` leaves out new rows that lack a predictor.

        `expected` gives each outcome's mean in place of a draw. `questions` is a text of more
        ``data``, ``let`` and ``output`` lines, or a `Path` to one. Only its outputs are predicted,
        and if it has ``data`` lines, `data` is for them.
        """
        asked = None if questions is None else read_questions(questions)
        rows = gather(data, partial(self._run.wanted, questions=asked), drop_missing)
        most, seed = whole_number("draws", draws, least=1), whole_number("seed", seed)
        (group,) = call(
            lambda watch: self._run.predict(rows, (most, seed), asked, bool(expected), watch)
        )
        predicted = dataset(group)
        return predicted.assign({name: with_labels(one) for name, one in predicted.items()})

    def loo(self, *, only: str | Iterable[str] | None = None) -> Loo:
        """Estimates how well the model predicts each observation, had it been left out.

        `only` names the observed variables to score, as the model writes them.
        """
        return Loo._from_json(call(lambda watch: self._run.loo(texts(only), watch)))

    def to_arviz(self, *, log_likelihood: bool = True, predictive: bool = True) -> xr.DataTree:
        """The fit as ArviZ's data tree.

        It has the groups `posterior`, `sample_stats`, `log_likelihood`, `posterior_predictive` and
        `observed_data`, or a prior's own. The keywords leave out those that hold a number for each
        draw and row. A group that cannot be computed is left out, with a warning.
        """
        groups = {name: group.copy(deep=True) for name, group in self._groups.items()}
        extras = [
            ("log_likelihood", log_likelihood and "posterior" in groups, self._run.log_likelihood),
            ("predictive", predictive, self._run.predictive_check),
        ]
        for keyword, is_wanted, compute in extras:
            try:
                found = datasets(call(compute)) if is_wanted else {}
            except Error as error:
                message = f"the tree lacks a group, as it would with {keyword}=False: {error}"
                warn(ForgeWarning(message, error.code))
            else:
                groups.update({name: group for name, group in found.items() if group.data_vars})
        return xr.DataTree.from_dict(groups)


class WalkerFit(Run):
    """What variational Monte Carlo found. ``fit["alpha"]`` is an optimised parameter, and the
    summary has the energy and the outputs, each with its Monte Carlo error."""

    @property
    def energy(self) -> float:
        """The mean local energy in the measuring steps."""
        return float(self.details["energy"]["mean"])

    @property
    def energy_mcse(self) -> float:
        """The standard error of `energy`."""
        return float(self.details["energy"]["mcse"])

    @property
    def trace(self) -> pd.DataFrame:
        """A row for each step, as in `trace.csv`."""
        rows = self._run.trace()
        columns = ["phase", "energy", "variance", "acceptance", "width", "rejected"]
        return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="step"), columns)

    def _summary_rows(self) -> dict[str, dict[str, Any]]:
        details = self.details
        # An output may be called `energy` too.
        name = "local_energy" if "energy" in details["outputs"] else "energy"
        return {name: details["energy"], **details["outputs"]}

    def predict(self, *_: object, **__: object) -> NoReturn:
        """Refuses, as `loo` and `to_arviz` do: a walker model has no posterior."""
        raise Error("this is for Bayesian models, and that is a walker model", "usage")

    loo = to_arviz = predict


def wrap(run: _forge.Run) -> Any:
    """The fit of the run's kind. It warns of whatever is doubtful in it."""
    fit = WalkerFit(run) if run.is_of_walkers else Fit(run)
    for warning in fit.warnings:
        warn(warning)
    return fit


def load(folder: str | os.PathLike[str], data: Data = None) -> Fit:
    """Reads the run in a folder, which ``forge run`` or `Run.save` wrote. It may be unfinished.

    `data` stands in for the run's own, where its files have moved. A walker model's run gives a
    `WalkerFit`.
    """
    run = call(lambda _: _forge.Run.open(folder))
    if data is not None:
        moved = gather(data, partial(run.wanted, questions=None))
        call(lambda _: run.move_data(moved))
    fit: Fit = wrap(run)
    if not json.loads(run.summary())["finished"]:
        warn(ForgeWarning(f"the run in {os.fspath(folder)} is unfinished", "unfinished"))
    return fit


def compare(fits: Mapping[str, Fit], *, only: str | Iterable[str] | None = None) -> pd.DataFrame:
    """Ranks fits of the same observations by cross-validation, the best first.

    `fits` has each under its name. The columns are those of ``forge compare``.
    """
    is_dict = isinstance(fits, Mapping) and all(isinstance(one, Run) for one in fits.values())
    if not is_dict or len(fits) < 2:
        raise Error("`compare` takes a dict of two or more fits, by name", "usage")
    runs = [(str(name), fit._run) for name, fit in fits.items()]
    rows = json.loads(call(lambda watch: _forge.compare(runs, texts(only), watch)))
    return pd.DataFrame(rows).set_index("run").astype(float).astype({"unreliable": int})


def texts(given: str | Iterable[str] | None) -> list[str]:
    """An outcome's name, or an expression, may have commas in it."""
    return [given] if isinstance(given, str) else names(given)


def read_questions(questions: str | os.PathLike[str]) -> tuple[str, str]:
    """What messages call them, and their text."""
    if isinstance(questions, str) and not questions.endswith(".bfm"):
        return "questions", questions
    try:
        return os.fspath(questions), Path(questions).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise Error(f"cannot read {os.fspath(questions)}: {error}", "usage") from None


def _unpickle(archive: bytes) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        run = call(lambda _: _forge.Run.open(folder))
    return WalkerFit(run) if run.is_of_walkers else Fit(run)
