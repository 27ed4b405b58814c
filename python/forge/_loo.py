"""The result of cross-validation."""

import json
from dataclasses import dataclass, fields

import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Loo:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling, and WAIC.

    The fields are those of ``forge loo --format json``.
    """

    elpd_loo: float
    """The expected log predictive density, summed over the observations. Higher is better."""
    se_elpd_loo: float
    p_loo: float
    """The effective number of parameters."""
    se_p_loo: float
    elpd_waic: float
    se_elpd_waic: float
    p_waic: float
    se_p_waic: float
    draws: int
    observations: int
    unreliable: int
    """How many observations have a Pareto k above `good_k`."""
    good_k: float
    max_pareto_k: float
    pointwise: pd.DataFrame
    """A row for each observation, with its `pareto_k`."""

    @classmethod
    def _from_json(cls, text: str) -> "Loo":
        found = json.loads(text)
        pointwise = pd.DataFrame(found["pointwise"]).set_index("name").astype(float)
        # JSON has what is not finite as text.
        numbers = {one.name: one.type(found[one.name]) for one in fields(cls)[:-1]}  # type: ignore[operator]
        return cls(**numbers, pointwise=pointwise)

    def __repr__(self) -> str:
        names = ["elpd_loo", "p_loo", "elpd_waic", "p_waic"]
        rows = [(getattr(self, name), getattr(self, f"se_{name}")) for name in names]
        table = pd.DataFrame(rows, names, ["estimate", "se"]).round(1)
        return (
            f"{table}\n\nThe estimate is reliable for {self.observations - self.unreliable} of "
            f"{self.observations} observations: the largest Pareto k is {self.max_pareto_k:.2f}, "
            f"and the limit is {self.good_k:.2f}."
        )
