"""The doubt about an answer, and whether it is accepted."""

from itertools import product

import pytest

from part_mm.workbench.evaluation.verdict import verdict


@pytest.mark.parametrize(
    ("score", "familiarity", "more", "expected"),
    [
        (0.99, 0.5, {}, (None, None)),
        (0.99, 0.04, {}, ("unknown", None)),
        (0.99, 0.09, dict(accept_from=0.9), ("unusual", False)),
        (0.99, 0.11, dict(accept_from=0.9), (None, True)),
        (0.8, 0.5, dict(accept_from=0.9), (None, False)),
        (0.5, None, {}, ("low score", None)),
        (0.5, None, dict(accept_from=0.4), (None, True)),
        (0.5, 0.5, dict(accept_from=0.4, is_ruled_out=True), ("ruled out", False)),
    ],
)
def test_each_verdict(score, familiarity, more, expected):
    assert verdict(score, familiarity, 0.05, **more) == expected


def test_where_nothing_is_unknown_nothing_is_unusual():
    assert verdict(0.99, 0.0, unknown_below=0, accept_from=0.9) == (None, True)


def test_an_answer_in_doubt_is_never_accepted():
    shares = [0, 0.03, 0.07, 0.3, 0.7, 1]
    verdicts = {verdict(*values) for values in product(shares, shares, shares, shares, [False, True])}
    assert {doubt for doubt, accepted in verdicts if accepted} == {None}
    assert len({doubt for doubt, _ in verdicts}) == 5
