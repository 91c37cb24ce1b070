"""Shows how far a long exploration has come, and leaves no output behind."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from txkit.language import ngettext

QUIET_SECONDS = 1


@contextmanager
def progress(schedules: Callable[[], int]) -> Iterator[Callable[[], None]]:
    since = time.monotonic()
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # Only a cell run by a person may ask for input. nbval and builds would record the progress.
    in_notebook = getattr(getattr(shell, "kernel", None), "_allow_stdin", False)
    in_terminal = shell is None and sys.stderr.isatty()
    handle: Any = None

    def write(text: str) -> None:
        nonlocal handle
        bundle = {"text/plain": text} if text else {}
        if in_terminal:
            handle = True
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
        elif in_notebook and handle:
            handle.update(bundle, raw=True)
        elif in_notebook:
            handle = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)

    def show() -> None:
        if time.monotonic() - since > QUIET_SECONDS:
            write(
                ngettext(
                    "{n} schedule so far. Interrupt to stop and see the result.",
                    "{n} schedules so far. Interrupt to stop and see the result.",
                    schedules(),
                )
            )

    try:
        yield show
    finally:
        if handle:
            write("")
