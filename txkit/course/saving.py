"""Keeps live widgets out of saved lessons, where they would reopen as "model not found".

This is also a Jupyter server extension. Installing txkit turns it on for every server of the
environment, so it leaves alone all notebooks but txkit's.
"""

from typing import Any

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def strip_widgets(notebook: dict[str, Any]) -> None:
    """Leave each widget's HTML fallback in its place."""
    notebook["metadata"].pop("widgets", None)
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET_VIEW, None)


def before_saving(model: dict[str, Any], **_: object) -> None:
    notebook = model.get("content") or {}
    if model.get("type") == "notebook" and "txkit" in notebook.get("metadata", {}):
        strip_widgets(notebook)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(before_saving)
