"""Several tables' rows, by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from txkit.display import Shown
from txkit.engines.link import Reply

if TYPE_CHECKING:
    from pandas import DataFrame


class Tables(Shown, Mapping[str, "DataFrame"]):
    """Table name -> DataFrame. As a cell's result, it shows them side by side."""

    def __init__(self, replies: dict[str, Reply]) -> None:
        self.replies = replies

    def __getitem__(self, name: str) -> DataFrame:
        from txkit.engines.frames import frame  # pandas is slow to import, and often not needed

        return frame(self.replies[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.replies)

    def __len__(self) -> int:
        return len(self.replies)
