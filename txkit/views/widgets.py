"""A widget that is still worth reading when its notebook is opened without a kernel."""

from collections.abc import Sequence
from typing import Any

import ipywidgets

from txkit.language import direction

# Widgets have no direction of their own. A live widget may carry a style sheet.
_STYLE = """<style>
.txkit .widget-html-content { min-width: 0 }
.txkit .widget-radio-box label { height: auto; line-height: 1.8 }
.txkit .widget-toggle-button { width: auto }
.txkit-rtl { direction: rtl }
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
