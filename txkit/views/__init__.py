"""Results as text and as HTML. Importing this registers the view of each kind of result."""

from txkit.views import explorations, rows, traces, transcripts

__all__ = ["explorations", "rows", "traces", "transcripts"]
