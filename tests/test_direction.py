"""In Arabic, prose runs right to left while code, amounts and tables keep their order."""

import pytest

import txkit
from txkit.course.rtl import right_to_left
from txkit.views import bidi, html
from txkit.views.blocks import Beside, Code, Grid, Words, cell
from txkit.views.widgets import plain_label


def marks(text):
    """The text with its invisible marks made visible."""
    return text.translate(str.maketrans("\u2066\u2069\u200f\u00a0", "[]<~"))


@pytest.mark.parametrize(
    ("prose", "marked"),
    [
        ("في B 300 €.", "في B [300~€]."),
        ("200 € و1,250.50 €", "[200~€] و[1,250.50~€]"),
        ("الرصيد -100 €", "الرصيد [-100~€]"),
        ("على SQLite، PostgreSQL", "على SQLite،< PostgreSQL"),
        ("في Spring. Java لغة", "في Spring.< Java لغة"),
        ("في Spring 6.2 و Bank.move", "في Spring 6.2 و Bank.move"),
    ],
)
def test_amounts_and_latin_phrases_are_kept_apart(prose, marked):
    assert marks(bidi.ordered(prose)) == marked


def test_outputs_and_lessons_mark_prose_but_never_code(arabic):
    text = "مبلغ 5 € و `7 €`"
    for page in html.prose(text), right_to_left(text, []):
        assert "[5~€]" in marks(page)
        assert ">7 €<" in page


def test_english_has_no_marks():
    assert html.prose("B has 300 €. A does not.") == "B has 300 €. A does not."
    assert plain_label("`@transactional`, 5 €") == "@transactional, 5 €"


def test_menus_keep_their_code_and_amounts_left_to_right(arabic):
    txkit.use("sqlite")
    controls = txkit.labs.transfer().controls
    assert marks(controls["cents"].label) == "[100 €]"
    controls["transaction"].value = "decorator"
    assert marks(controls["transaction"].label) == "[@transactional]"
    assert marks(plain_label("يرمي `f()`")) == "يرمي [f()]"


@pytest.mark.parametrize(("mirrors", "side"), [(False, "left"), (True, "right")])
def test_prose_and_code_in_a_grid_start_at_the_same_edge(arabic, mirrors, side):
    drawn = html.draw(Grid((), [[cell(Code("SELECT 1"), Words("نعم"))]], mirrors=mirrors))
    inside = drawn[drawn.index("<td") :]
    assert f'dir="ltr" style="text-align:{side}' in inside
    assert f'dir="rtl" style="text-align:{side}' in inside


def test_tables_stand_in_the_same_order_as_in_english(arabic):
    assert html.draw(Beside([Code("a"), Code("b")])).startswith('<div dir="ltr"')


def test_a_short_cell_is_wide_enough_for_jupyterlab_to_hide_its_toolbar():
    assert "min-width:100%" in right_to_left("تلميح", []).splitlines()[0]


def test_a_saved_labs_choices_do_not_run_together(arabic):
    txkit.use("sqlite")
    assert "[IOException]< · [rollback_for]" in marks(txkit.labs.rollback().still())
