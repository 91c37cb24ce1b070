"""The language of everything that txkit says to the learner, from a gettext catalogue."""

import gettext
import io
from functools import cache

from txkit.options import choose
from txkit.paths import PACKAGE

BACKTICK = "\ue000"  # stands for a backtick inside code, where a real one would end it

_language = "en"


def set_language(language: str) -> None:
    """Choose "en" or "ar". Code, SQL and the text of exceptions stay as they are."""
    global _language
    _language = choose("language", language, ("en", "ar"))


def direction() -> str:
    return "rtl" if _language == "ar" else "ltr"


@cache
def _catalogue(language: str) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()
    from babel.messages import mofile, pofile

    # Compiled in memory, so that no .mo file can fall behind its source.
    compiled = io.BytesIO()
    with (PACKAGE / "locale" / f"{language}.po").open("rb") as source:
        mofile.write_mo(compiled, pofile.read_po(source))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)


def _(message: str, /, **values: object) -> str:
    """Translate a message and fill in its {fields}. Code goes between `backticks`."""
    return _fill(_catalogue(_language).gettext(message), values)


def ngettext(one: str, many: str, n: int, /, **values: object) -> str:
    """As `_`, in the plural form that fits `n`, which fills the field {n}."""
    return _fill(_catalogue(_language).ngettext(one, many, n), {"n": f"{n:,}", **values})


def _fill(message: str, values: dict[str, object]) -> str:
    parts = [part.format(**values) for part in message.split("`")]
    return "`".join(part.replace("`", BACKTICK) if i % 2 else part for i, part in enumerate(parts))
