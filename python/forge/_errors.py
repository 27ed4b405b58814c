"""What forge raises, and what it warns of."""

import inspect
import math
import numbers
import warnings


class Error(Exception):
    """A fault in a model, its data or a call. Its text has any excerpt of the model.

    `code` is a diagnostic's, such as ``data::missing``. Other faults have ``usage`` for a wrong
    argument, ``stopped``, ``internal`` for a fault in forge itself, or ``failed``.
    """

    __module__ = "forge"

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class Stopped(Error):
    """A fit reached its `time_limit` or `stop_after`. One that has `out` can be resumed."""

    __module__ = "forge"


class ForgeWarning(UserWarning):
    """A reason to doubt a model, its data or a fit. `code` names its kind, such as ``low_ess``."""

    __module__ = "forge"

    def __init__(self, message: str, code: str = "warning") -> None:
        super().__init__(message)
        self.code = code


def warn(warning: ForgeWarning) -> None:
    """Warns at the user's own line, however deep in this package the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def whole_number(name: str, value: object, least: int = 0) -> int | None:
    """An argument that the engine takes as 64 bits without a sign, unless it is `None`."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise Error(f"`{name}` must be a whole number, not {value!r}", "usage")
    number = int(value)
    if not least <= number < 2**64:
        raise Error(f"`{name}` must be at least {least} and below 2**64, not {number}", "usage")
    return number


def names(given: object) -> list[str]:
    """Names of variables, from one text with commas or from several."""
    if isinstance(given, str):
        return [name.strip() for name in given.split(",")]
    return [] if given is None else [str(name) for name in given]  # type: ignore[attr-defined]


def real(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise Error(f"`{name}` must be a finite number, not {value!r}", "usage")
    return float(value)
