"""Bayesian and walker models, written in `.bfm` and compiled to machine code.

>>> import forge
>>> model = forge.Model(text="data y: real[N]\\nparam mu ~ normal(0, 10)\\ny ~ normal(mu, 1)")
>>> fit = model.sample({"y": [0.5, 1.5]}, seed=1)
>>> fit["mu"].shape
(4, 1000)
"""

import sys

from forge import _forge
from forge._density import Density
from forge._errors import Error, ForgeWarning, Stopped
from forge._fit import Fit, Run, Verdict, WalkerFit, compare, load
from forge._loo import Loo
from forge._model import Model
from forge._notebook import load_ipython_extension, running_shell

__all__ = [
    "Density",
    "Error",
    "Fit",
    "ForgeWarning",
    "Loo",
    "Model",
    "Run",
    "Stopped",
    "Verdict",
    "WalkerFit",
    "compare",
    "load",
    "load_ipython_extension",
]
__version__: str = _forge.VERSION

# An empty entry is the working directory, from which no library should be loaded unasked.
_forge.find_nvrtc_in([folder for folder in sys.path if folder and isinstance(folder, str)])
if shell := running_shell():
    load_ipython_extension(shell)
