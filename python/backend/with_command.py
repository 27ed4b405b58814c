"""maturin's build backend, with the `forge` executable added to the wheel.

maturin builds a module or an executable, never both. A Python script in its place would not do:
`forge build --exe` copies the running executable, for machines that have no Python.
"""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"

# pip installs what is here beside `python`. It is `data` in pyproject.toml.
SCRIPTS = Path("target/wheel/scripts")
SCRIPTS.mkdir(parents=True, exist_ok=True)


@contextmanager
def command() -> Iterator[None]:
    """The copy does not outlast the build, so that no later wheel gets an old one."""
    if not shutil.which("cargo"):
        raise SystemExit("Building forge from its source needs Rust: see https://rustup.rs")
    build = "cargo build --release --locked --package forge --bin forge".split()
    log = subprocess.check_output([*build, "--message-format=json-render-diagnostics"], text=True)
    built = [json.loads(line).get("executable") for line in log.splitlines()]
    try:
        shutil.copy(next(filter(None, built)), SCRIPTS)
        yield
    finally:
        shutil.rmtree(SCRIPTS.parent)


def build_wheel(*arguments: Any, **keywords: Any) -> str:
    with command():
        return str(maturin.build_wheel(*arguments, **keywords))


def build_editable(*arguments: Any, **keywords: Any) -> str:
    with command():
        return str(maturin.build_editable(*arguments, **keywords))


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    """All that git tracks. maturin's own would leave out the crate of the executable."""
    tracked = subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\0")[:-1]
    with tempfile.TemporaryDirectory() as scratch:
        metadata = prepare_metadata_for_build_wheel(scratch, config_settings)
        name = metadata.removesuffix(".dist-info")
        with tarfile.open(Path(sdist_directory, f"{name}.tar.gz"), "w:gz", dereference=True) as tar:
            tar.add(Path(scratch, metadata, "METADATA"), f"{name}/PKG-INFO")
            for path in tracked:
                tar.add(path, f"{name}/{path}")
    return f"{name}.tar.gz"
