"""A regression with a known variance, whose posterior is normal in closed form."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import forge
import numpy as np
import pandas as pd
import pytest

TEXT = """
data town: index(J)[N]
data x: real[N]
data y: real[N]
param a: real[J] ~ normal(0, 10)
param b ~ normal(0, 10)
y ~ normal(a[town] + b * x, 0.5)
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model() -> forge.Model:
    return forge.Model(text=TEXT)


@pytest.fixture(scope="session")
def frame() -> pd.DataFrame:
    random = np.random.default_rng(3)
    x = random.normal(size=45).round(2)
    y = random.normal(np.tile([3, 1, 2], 15) + x, 0.5).round(2)
    return pd.DataFrame({"town": ["York", "Ayr", "Cork"] * 15, "x": x, "y": y})


@pytest.fixture(scope="session")
def design(frame: pd.DataFrame) -> np.ndarray:
    return np.column_stack([frame.town == town for town in ["Ayr", "Cork", "York"]] + [frame.x])


@pytest.fixture(scope="session")
def fit(model: forge.Model, frame: pd.DataFrame) -> forge.Fit:
    return model.sample(frame, seed=1)


@pytest.fixture
def command(model: forge.Model, frame: pd.DataFrame) -> Callable[[str], str]:
    """Runs the wheel's `forge`, beside `model.bfm` and `rows.csv`."""
    Path("model.bfm").write_text(model.text)
    frame.to_csv("rows.csv", index=False)

    def run(arguments: str) -> str:
        words = [Path(sys.executable).with_name("forge"), *arguments.split()]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
