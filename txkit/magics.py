"""`%%play` and `%%explore`: a cell that holds a script."""

import re
import shlex
import sys
from collections.abc import Callable
from importlib import import_module

_OPTION = re.compile(r"--(on|isolation|limit)(?:=|\s+)(.+?)\s*(?= --|$)")


def register() -> None:
    shell = sys.modules["IPython"].get_ipython()
    for name in ("play", "explore") if shell else ():
        shell.register_magic_function(_magic(name), "cell", name)


def _magic(name: str) -> Callable[[str, str], object]:
    def run(line: str, cell: str) -> object:
        """Run the cell's script. Options: --on sqlite --isolation REPEATABLE READ"""
        line = " ".join(shlex.split(line, comments=True))
        options: dict[str, str | int] = dict(_OPTION.findall(line))
        if _OPTION.sub("", line).strip() or (name == "play" and "limit" in options):
            raise ValueError(
                f"Cannot read {line!r}. Write it as: %%{name} --on postgres --isolation READ "
                "COMMITTED"
            )
        if "limit" in options:
            options["limit"] = int(options["limit"])
        # The blank line stands for the %% line, so that line numbers are the cell's own.
        return getattr(import_module("txkit.api"), name)("\n" + cell, **options)

    return run
