"""Runs the engine on a thread of its own, so that this one can show progress and take Ctrl-C."""

import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from forge._errors import ForgeWarning, warn
from forge._forge import Watch
from forge._notebook import running_shell

Result = TypeVar("Result")

LOG = logging.getLogger("forge")
# In seconds: how often to look at the work, and how long to wait for it after Ctrl-C.
POLL = 0.1
PATIENCE = 0.5


def call(
    work: Callable[[Watch], Result], progress: bool | None = False, checkpoints: bool = False
) -> Result:
    """`progress=None` shows a bar where someone would see it. If the work `checkpoints`, an
    interrupt waits for that, until a second one."""
    watch, bar = Watch(), ProgressBar(progress)
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work(watch))
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, name="forge", daemon=True).start()
        while not wait([future], POLL).done:
            report(watch)
            bar.show(watch)
    except BaseException:
        watch.cancel()
        # Loading and compiling cannot be cancelled. They end unwatched, and change nothing.
        wait([future], None if checkpoints and watch.has_started() else PATIENCE)
        raise
    finally:
        bar.close(watch)
    report(watch)
    if error := future.exception():
        raise error.with_traceback(None)
    return future.result()


def report(watch: Watch) -> None:
    for level, code, text in watch.take_messages():
        if level == "warning":
            warn(ForgeWarning(text, code))
        elif level == "note":
            # At this level it shows without any setting up.
            LOG.warning("note: %s", text)
        else:
            LOG.info("%s", text)


class ProgressBar:
    """It appears only for a fit that outlasts the first look. Notebooks show it as text, which
    needs no widgets."""

    def __init__(self, is_wanted: bool | None) -> None:
        if is_wanted is None:
            is_wanted = bool(running_shell() or (sys.stderr and sys.stderr.isatty()))
        self.is_wanted = is_wanted
        self.bar: Any = None

    def show(self, watch: Watch) -> None:
        progress = watch.progress()
        if not (self.is_wanted and progress):
            return
        done, total, unit, divergences = progress
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(total=total, initial=done, unit=f" {unit}", desc="sampling")
        self.bar.total = total
        if divergences:
            self.bar.set_postfix_str(f"{divergences} divergent", refresh=False)
        self.bar.update(done - self.bar.n)

    def close(self, watch: Watch) -> None:
        if self.bar is not None:
            self.show(watch)
            self.bar.close()
