"""From a change of a control to the changed page, in Chromium, beside a trivial widget."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from playwright.sync_api import Locator

from benchmarks.timing import Result
from tests.browser import jupyterlab
from txkit.labs.timeout_lab import SECONDS

LABS = ["transfer", "propagation", "isolation", "rollback", "timeout", "traps"]
TRIVIAL = """
import ipywidgets
menu, shown = ipywidgets.Dropdown(options=["a", "b"]), ipywidgets.HTML("a")
menu.observe(lambda change: setattr(shown, "value", change.new), "value")
ipywidgets.VBox([menu, shown])
"""
# Each menu in turn takes its next option. A change that alters nothing on the page gives null.
CHANGE = """(cell, turn) => new Promise(done => {
    const menus = cell.querySelectorAll("select"), menu = menus[turn % menus.length]
    const watcher = new MutationObserver(() => {
        cell.getBoundingClientRect()  // lay the new content out
        finish((performance.now() - start) / 1000)
    })
    const patience = setTimeout(() => finish(null), 2000)
    const finish = result => { watcher.disconnect(); clearTimeout(patience); done(result) }
    for (const html of cell.querySelectorAll(".widget-html-content"))
        watcher.observe(html, {childList: true})
    const start = performance.now()
    menu.selectedIndex = (menu.selectedIndex + 1) % menu.options.length
    menu.dispatchEvent(new Event("change", {bubbles: true}))
})"""


def _wait(cell: Locator) -> float:
    """What the timeout lab is about: its slow step, unless the deadline cuts that short."""
    slow, limit, set_on = (menu.input_value() for menu in cell.locator("select").all())
    is_cut = slow in ("a query", "a lock wait") and (limit, set_on) == ("0.4", "outer")
    return 0.4 if is_cut else SECONDS


def measure() -> Iterator[Result]:
    cells = [TRIVIAL, *(f"import txkit\ntxkit.labs.{name}()" for name in LABS)]
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder), height=5000) as lab:
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(code) for code in cells]
        )
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, lab.folder / "labs.ipynb")
        lab.open("labs.ipynb")
        lab.run_all()
        trivial = lab.cell("Dropdown")
        for name in LABS:
            cell, result = (
                lab.cell(f"labs.{name}()"),
                Result(f"A change in the `{name}` lab", [], []),
            )
            cell.locator("select").first.wait_for()
            for turn in range(80):
                pair = []
                for each in (cell, trivial):
                    lab.page.wait_for_timeout(50)  # a person's changes do not overlap
                    pair.append(each.evaluate(CHANGE, turn))
                if None not in pair:
                    result.ours.append(pair[0] - (_wait(cell) if name == "timeout" else 0))
                    result.baseline.append(pair[1])
            yield result
