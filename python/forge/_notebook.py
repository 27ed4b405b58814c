"""What IPython and Jupyter get: the cell magic `%%bfm`."""

import keyword
import sys
from typing import Any

from forge._errors import Error


def running_shell() -> Any:
    """IPython's, or `None`. It never imports IPython."""
    module = sys.modules.get("IPython")
    return module and module.get_ipython()


def load_ipython_extension(shell: Any) -> None:
    """Adds the cell magic `%%bfm`. Importing forge in a notebook does so too."""
    from forge._model import Model

    def bfm(line: str, cell: str) -> None:
        """Compiles the cell as a model: `%%bfm NAME`. The name is `model` if none is given."""
        name = line.strip() or "model"
        if not name.isidentifier() or keyword.iskeyword(name):
            raise Error(f"`%%bfm` takes the name of a variable, not {name!r}", "usage")
        shell.user_ns[name] = Model(text=cell)

    shell.register_magic_function(bfm, magic_kind="cell", magic_name="bfm")
