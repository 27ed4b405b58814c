"""A compiled model, and fitting it."""

import datetime
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

import pandas as pd

from forge import _forge
from forge._call import call
from forge._data import Data, gather, point
from forge._density import Density
from forge._errors import Error, names, real, whole_number
from forge._fit import Fit, wrap

# Seconds, or a text such as "15m", "1h30m" or "01:30:00".
Duration: TypeAlias = float | str | datetime.timedelta


class Model:
    """A `.bfm` model in machine code, which takes any data that fits its declarations.

    Give the `path` of a model or of a built model, or else the `text` of one. A fault in it raises
    `Error`. Files that a text uses are found from the working directory.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, text: str | None = None):
        if text is not None and path is None:
            self.__setstate__([("model.bfm", text)])
        elif text is not None or path is None:
            raise Error("`Model` takes a path or `text`, and not both", "usage")
        elif isinstance(path, str) and ("\n" in path or " ~ " in path):
            raise Error("that is not a path\n  help: write Model(text=...)", "usage")
        else:
            self._program = call(lambda watch: _forge.Program.open(path, watch))

    @classmethod
    def from_formula(cls, formula: str, data: Data, *, family: str = "normal") -> "Model":
        """The model that ``forge new --formula`` writes, such as for ``"y ~ x + (1 | g)"``.

        `data` gives the labels and the scales of the priors; `sample` takes it again. The model's
        `text` is there to be read and edited.
        """

        def wanted(columns: list[str], _: bool) -> list[bool | None]:
            reads = call(lambda _: _forge.formula_reads(formula, columns))
            return [False if is_read else None for is_read in reads]

        source = gather(data, wanted)
        return cls(text=call(lambda watch: _forge.write_formula(formula, family, source, watch)))

    def __getstate__(self) -> list[tuple[str, str]]:
        return self._program.sources()

    def __setstate__(self, sources: list[tuple[str, str]]) -> None:
        self._program = call(lambda watch: _forge.Program.compile(sources, watch))

    @property
    def text(self) -> str:
        """The model's source."""
        return self._program.sources()[0][1]

    def __repr__(self) -> str:
        return f"<forge.Model {self._program.sources()[0][0]}>"

    def bind(self, data: Data = None, *, drop_missing: bool = False) -> Density:
        """The log density on `data`, with its gradient, for other samplers and optimisers."""
        source = gather(data, self._program.wanted, drop_missing)
        return Density(call(lambda watch: _forge.Density.bind(self._program, source, watch)))

    def calibrate(
        self,
        data: Data = None,
        *,
        simulations: int = 200,
        seed: int | None = None,
        warmup: int | None = None,
        target_accept: float | None = None,
        drop_missing: bool = False,
    ) -> pd.DataFrame:
        """Simulation-based calibration: a row for each parameter, as ``forge calibrate`` has.

        `data` need not have the outcome. Uneven ranks give a `ForgeWarning`.
        """
        source = gather(data, self._program.wanted, drop_missing)
        count = whole_number("simulations", simulations, least=1) or 0
        plan = count, whole_number("seed", seed)
        tuning = whole_number("warmup", warmup), real("target_accept", target_accept)
        found = json.loads(call(lambda watch: self._program.calibrate(source, plan, tuning, watch)))
        return pd.DataFrame.from_dict(found["variables"], orient="index")

    def sample(
        self,
        data: Data = None,
        *,
        seed: int | None = None,
        drop_missing: bool = False,
        progress: bool | None = None,
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        thin: int | None = None,
        keep: str | Iterable[str] | None = None,
        target_accept: float | None = None,
        max_depth: int | None = None,
        metric: str | None = None,
        prior: bool = False,
        init: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        walkers: int | None = None,
        steps: int | None = None,
        measure_steps: int | None = None,
        burn_in: int | None = None,
        moves: int | None = None,
        optimiser: Literal["sr", "adam"] | None = None,
        learning_rate: float | None = None,
        clip: float | None = None,
        out: str | os.PathLike[str] | None = None,
        force: bool = False,
        resume: bool = False,
        checkpoint_every: Duration | None = None,
        time_limit: Duration | None = None,
        stop_after: int | None = None,
        backend: Literal["auto", "cpu", "cuda"] = "auto",
        devices: int | None = None,
        shard: Literal["auto", "on", "off"] | bool | None = None,
        shards: int | None = None,
    ) -> Fit:
        """Samples the posterior with NUTS, or optimises and measures a walker model.

        The keywords are the flags of ``forge run``, with its defaults, and a seed gives its draws.
        A walker model gives a `WalkerFit`. Whatever is doubtful in the fit is a `ForgeWarning`.

        Parameters
        ----------
        data
            A pandas, polars or Arrow table, a dict of arrays or of tables, a path, or a list of
            these. Categories keep their order. A null or NaN is a missing value.
        seed
            By default a random one, which the fit's `settings` record.
        drop_missing
            Leave out each row in which a value is missing.
        progress
            Whether to show a bar. By default it shows in a terminal or a notebook.
        chains, warmup, draws, thin
            By default, 4 chains of 1000 draws after 1000 of warm-up, all of them kept.
        keep
            The parameters and outputs to keep; by default, all.
        target_accept, max_depth, metric
            Tune the sampler. By default 0.8, 10 and ``"auto"``.
        prior
            Sample the prior alone.
        init
            Starting values for some parameters: a dict, or the path of a JSON file.
        walkers, steps, measure_steps, burn_in, moves, optimiser, learning_rate, clip
            For walker models.
        out, force, resume, checkpoint_every
            A folder to store the run in as it goes; without one, no file is written. `force`
            replaces a run that is there, and `resume` goes on with it.
        time_limit, stop_after
            Raise `Stopped` after so many seconds, or steps of each chain.
        backend, devices, shard, shards
            What to compute on. The number of devices and the sharding never change the draws.
        """
        counts = {
            "seed": seed,
            "chains": chains,
            "warmup": warmup,
            "draws": draws,
            "thin": thin,
            "max_depth": max_depth,
            "walkers": walkers,
            "steps": steps,
            "measure_steps": measure_steps,
            "burn_in": burn_in,
            "moves": moves,
        }
        reals = {"target_accept": target_accept, "learning_rate": learning_rate, "clip": clip}
        settings = {
            **{name: whole_number(name, value) for name, value in counts.items()},
            **{name: real(name, value) for name, value in reals.items()},
            "keep": names(keep) or None,
            "metric": None if metric is None else str(metric),
            "optimiser": None if optimiser is None else str(optimiser),
        }
        if shard is None:
            shard = os.environ.get("FORGE_SHARD", "auto")  # type: ignore[assignment]
        options = {
            "settings": json.dumps({key: one for key, one in settings.items() if one is not None}),
            "prior": bool(prior),
            "init": None if init is None else point(init),
            # The working directory may change while the fit goes on.
            "out": None if out is None else os.path.abspath(out),
            "force": bool(force),
            "resume": bool(resume),
            "checkpoint_every": duration(checkpoint_every),
            "time_limit": duration(time_limit),
            "stop_after": whole_number("stop_after", stop_after),
            "backend": str(backend),
            "devices": whole_number("devices", devices),
            "shard": ("on" if shard else "off") if isinstance(shard, bool) else str(shard),
            "shards": whole_number("shards", shards),
        }
        source = gather(data, self._program.wanted, drop_missing)
        run = call(lambda watch: self._program.sample(source, options, watch), progress, bool(out))
        fit: Fit = wrap(run)
        return fit


def duration(value: Duration | None) -> str | None:
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    return None if value is None else str(value)
