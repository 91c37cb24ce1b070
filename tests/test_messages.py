"""Every message that a learner reads has its Arabic, with the same fields."""

import re

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

from txkit.language import ngettext
from txkit.paths import PACKAGE


def forms(text):
    return (text,) if isinstance(text, str) else tuple(text)


def fields(text):
    return set(re.findall(r"\{(\w+)", text))


@pytest.fixture(scope="module")
def catalogue():
    with (PACKAGE / "locale/ar.po").open("rb") as file:
        return {forms(message.id)[0]: message for message in read_po(file) if message.id}


def test_the_catalogue_has_the_messages_in_use_and_no_others(catalogue):
    assert set(catalogue) == {forms(message)[0] for _, _, message, *_ in extract_from_dir(PACKAGE)}


def test_each_is_translated_with_its_fields(catalogue):
    for english, message in catalogue.items():
        translations = forms(message.string)
        assert len(translations) == (6 if message.pluralizable else 1), english
        assert all(translations) and not message.fuzzy, english
        for arabic in translations:
            # Arabic says one and two without a numeral.
            assert fields(arabic) - {"n"} == fields(english) - {"n"}, english
            assert arabic.count("`") % 2 == 0, english
            if len(re.findall(r"[a-z]{2,}", re.sub(r"`.*?`|\{.*?\}", "", english))) > 1:
                assert re.search("[ء-ي]", arabic), english


def test_plurals_follow_arabics_rules(arabic):
    def lines(n):
        return re.sub(r"\d+", "N", ngettext("and {n} more line", "and {n} more lines", n))

    assert len({lines(n) for n in (1, 2, 3, 11, 100)}) == 5
    assert lines(3) == lines(10) == lines(103)
