"""What else the wheel brings. These need its extra `cuda`."""

import importlib.util
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path


def test_it_has_the_openmm_module_and_types():
    assert "site-packages" in importlib.util.find_spec("forge_openmm").origin
    assert files("forge").joinpath("py.typed").is_file()
    assert files("forge").joinpath("_forge.pyi").is_file()


def test_both_doors_find_nvrtc_unaided(command, monkeypatch):
    monkeypatch.delenv("FORGE_NVRTC", raising=False)
    command("build model.bfm --cuda-arch sm_90 --out built")
    assert b"\x7fELF" in Path("built").read_bytes()
    script = "import forge; print(forge._forge.nvrtc_version())"
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ).startswith(
        b"(13"
    )
