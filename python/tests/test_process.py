"""Faults, warnings, interrupts, threads, forks and notebooks."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import forge
import numpy as np
import pytest


def test_a_fault_has_its_excerpt_and_code_even_after_pickling():
    with pytest.raises(forge.Error) as raised:
        forge.Model(text="param mu ~ normul(0, 1)")
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.code == "name::unknown"
    assert "param mu ~ normul(0, 1)" in str(error) and "did you mean `normal`?" in str(error)


@pytest.mark.parametrize(
    "keywords",
    [
        {"chains": 0},
        {"chains": 10**9},
        {"draws": 0},
        {"draws": 2.5},
        {"draws": 10**15},
        {"warmup": -1},
        {"thin": 0},
        {"seed": 2**64},
        {"seed": "1"},
        {"target_accept": 1.0},
        {"target_accept": float("nan")},
        {"max_depth": 0},
        {"max_depth": 2**40},
        {"metric": "best"},
        {"keep": ["nope"]},
        {"walkers": 10},
        {"backend": "tpu"},
        {"devices": 0},
        {"shards": 0},
        {"shard": "yes"},
        {"time_limit": "soon"},
        {"checkpoint_every": -1},
        {"resume": True},
        {"init": {"nope": 1}},
    ],
    ids=str,
)
def test_a_wrong_keyword_is_named_as_one(keywords, model, frame):
    with pytest.raises(forge.Error) as raised:
        model.sample(frame, **keywords)
    assert next(iter(keywords)) in str(raised.value) and "--" not in str(raised.value)


def test_warnings_name_keywords_and_the_callers_line(model, frame):
    with pytest.warns(forge.ForgeWarning) as caught:
        fit = model.sample(frame, seed=1, draws=20)
    assert [one.message.code for one in caught] == [one.code for one in fit.warnings]
    assert {one.filename for one in caught} == {__file__}
    assert "`draws`" in repr(fit) and "--draws" not in repr(fit)


@pytest.mark.parametrize("out", [None, "run"])
def test_an_interrupt_ends_the_fit_and_its_threads(out, model, frame):
    """The timer runs only if the GIL is released."""
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.sample(frame, warmup=10**8, out=out)
    assert Path("run/checkpoint").exists() == bool(out)
    for thread in threading.enumerate():
        if thread.name == "forge":
            thread.join(30)
            assert not thread.is_alive()


def test_an_interrupt_during_the_load_replaces_no_run(fit, model, frame):
    fit.save("run")
    os.mkfifo("slow.csv")
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.sample("slow.csv", seed=2, out="run", force=True)
    Path("slow.csv").write_text(frame.to_csv())
    for thread in threading.enumerate():
        if thread.name == "forge":
            thread.join(30)
    assert forge.load("run")["b"].equals(fit["b"])


def test_the_bar_counts_every_chains_iterations(model, frame, capsys):
    with pytest.raises(forge.Stopped):
        model.sample(frame, warmup=10**8, time_limit=0.5, progress=True)
    assert "/400004000" in capsys.readouterr().err


def sample(model, frame):
    return model.sample(frame, seed=1)


def test_forks_and_threads_give_the_same_draws(fit, model, frame):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        forked = pool.starmap_async(sample, [(model, frame)] * 2).get(60)
    density, positions = model.bind(frame), np.random.default_rng(1).normal(size=(2000, 4))
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(sample, [model] * 4, [frame] * 4))
        values = [value for value, _ in pool.map(density, positions)]
    assert all(other["a"].identical(fit["a"]) for other in forked + threaded)
    assert values == [density(position)[0] for position in positions]


def test_a_cell_defines_a_model():
    cells = [
        "import forge",
        "%%bfm coin\nparam p ~ beta(2, 6)",
        "mean = coin.sample(seed=1)['p'].mean()",
    ]
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {cells!r}:
    shell.run_cell(cell).raise_error()
print(float(shell.user_ns["mean"]))
"""
    environment = {**os.environ, "IPYTHONDIR": os.getcwd()}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert float(output) == pytest.approx(0.25, abs=0.02)


def test_the_wheels_command_builds_an_executable_that_needs_no_python(fit, command):
    command("build model.bfm --exe --out program")
    arguments = "./program --data rows.csv --seed 1 --out run".split()
    subprocess.run(arguments, env={}, check=True, capture_output=True)
    assert forge.load("run")["b"].equals(fit["b"])
