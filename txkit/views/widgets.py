"""A widget that is still worth reading when its notebook is opened without a kernel."""

import re
from collections.abc import Sequence
from typing import Any

import ipywidgets

from txkit.language import direction
from txkit.views import bidi

# Widgets have no direction of their own. A live widget may carry a style sheet.
_STYLE = """<style>
.txkit .widget-html-content { min-width: 0 }
.txkit .widget-radio-box label { height: auto; line-height: 1.8 }
.txkit .widget-toggle-button { width: auto }
.txkit-rtl { direction: rtl }
.txkit-rtl .widget-inline-hbox .widget-label { margin: 0 0 0 8px }
.txkit-rtl .widget-hslider { direction: ltr }
.txkit-rtl .widget-hslider .widget-label { order: 1 }
.txkit-rtl .widget-radio-box input { float: right; margin: 0 1px 0 8px }
</style>"""


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    def __init__(self, children: Sequence[ipywidgets.Widget], name: str) -> None:
        super().__init__([*children, ipywidgets.HTML(_STYLE, layout={"display": "none"})])
        self.add_class("txkit").add_class(f"txkit-{direction()}")
        self._name = name

    def still(self) -> str:
        """The HTML that a saved notebook shows in place of the widget."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{self._name}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**options), "text/html": self.still()}


def plain_label(text: str) -> str:
    """Menus and radio buttons take no HTML, so Unicode marks keep their code left to right."""
    if direction() == "ltr":
        return text.replace("`", "")
    if not re.search(r"[\u0600-\u06ff]", text):  # no Arabic in it
        return bidi.left_to_right(text.replace("`", ""))
    return "".join(
        bidi.left_to_right(part) if i % 2 else bidi.ordered(part)
        for i, part in enumerate(text.split("`"))
    )
