"""Names the isolation level that was asked for and the one in effect."""

from txkit.language import _
from txkit.options import ENGINES, Isolation


def setting(engine: str, asked: Isolation, in_effect: Isolation) -> str:
    names = {"engine": ENGINES[engine], "asked": asked, "level": in_effect}
    if asked is Isolation.DEFAULT:
        return _("{engine} at its default level, `{level}`", **names)
    if asked is in_effect:
        return _("{engine} at `{level}`", **names)
    return _("{engine}, asked for `{asked}`, which it runs as `{level}`", **names)
