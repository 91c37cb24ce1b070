"""Rows as pandas DataFrames that show themselves in txkit's style."""

import pandas as pd

from txkit.display import as_html
from txkit.engines.link import Reply


class Frame(pd.DataFrame):
    """A DataFrame of committed rows. Whatever is computed from it is a plain DataFrame."""

    def _repr_html_(self) -> str:
        # The values as they are now, since the learner may have changed the frame.
        cells = self.astype(object).where(self.notna(), None).itertuples(index=False, name=None)
        return as_html(Reply([str(name) for name in self.columns], list(cells), len(self)))


def frame(reply: Reply) -> pd.DataFrame:
    return Frame(reply.rows or [], columns=reply.columns or [])
