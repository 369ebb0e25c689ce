import io
import warnings

import pytest
from matplotlib.figure import Figure

from part_mm.workbench.pages import fonts


def drawn(text):
    figure, file = Figure((2, 0.5)), io.BytesIO()
    figure.text(0.1, 0.3, **fonts.lettered(text))
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # Matplotlib warns of a missing glyph.
        figure.savefig(file, format="raw")
    return file.getvalue()


def test_names_in_other_scripts_are_drawn_with_their_own_letters():
    if not any(ord("雀") in letters for _, letters in fonts._installed()):
        pytest.skip("no font with Chinese is installed")
    assert fonts.lettered("麻雀 Воробей")["s"] == "麻雀 Воробей"
    assert drawn("麻雀") != drawn("山鳩")


def test_a_letter_that_no_font_has_is_drawn_as_its_number_and_dollars_stay_text(capsys):
    assert drawn("a\U0010fffd") == drawn("a[U+10FFFD]")
    assert "U+10FFFD" in capsys.readouterr().err
    assert drawn("$\\frac$") != drawn("\\frac")


def test_a_name_that_is_cut_says_so_and_keeps_its_end():
    assert (
        fonts.shortened("Chevrolet Avalanche Crew Cab 2012", 30)
        == "Chevrolet Aval\N{HORIZONTAL ELLIPSIS}e Crew Cab 2012"
    )
    assert fonts.shortened("Chevrolet Avalanche Crew Cab 2", 30) == "Chevrolet Avalanche Crew Cab 2"
