"""The code in the README and in the manual's page runs."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_runs(page, capsys):
    shutil.copytree(ROOT / "examples", "examples")
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    exec(compile("\n".join(blocks), page, "exec"), {})
    assert "alpha[Gentoo]" in capsys.readouterr().out
