"""What is said of an answer and its explanation, and how what a person types is taken."""

import numpy as np
import pytest

from part_mm import PartError
from part_mm.utils.errors import counted
from part_mm.workbench.explanation.evidence import Evidence
from part_mm.workbench.pages.doubt import in_words
from part_mm.workbench.pages.sheets import headline, on_the_numbers
from part_mm.workbench.prediction.answer import Prediction, Predictor
from part_mm.workbench.prediction.options import AnswerOptions
from part_mm.workbench.recognizers.loading import recognizer_for
from part_mm.workbench.recognizers.part_names import checked_part_names
from part_mm.workbench.server.try_options import check_percent, listed_names
from part_mm.workbench.tables.spellings import KnownNames


@pytest.fixture(scope="module")
def recognizer(fitted_on_overlapping):
    return recognizer_for(fitted_on_overlapping.checkpoint)


@pytest.mark.parametrize(
    ("score", "more", "heading", "words"),
    [
        (
            0.96,
            dict(familiarity=0.08, doubt="unusual"),
            "Fish Crow, or none of the classes",
            "92% of the classes'",
        ),
        (0.96, {}, "Fish Crow", "is sure"),
        (0.96, dict(accepted=False), "Probably Fish Crow", "fairly sure"),
        (0.7, {}, "Probably Fish Crow", "fairly sure"),
        (0.5, dict(doubt="low score"), "Perhaps Fish Crow", "could well be Rook"),
        (0.99, dict(score_before_list=0.55, doubt="low score"), "Perhaps Fish Crow", "The model is not sure."),
        (
            0.99,
            dict(score_before_list=0.2, excluded_label="Raven", excluded_score=0.8, doubt="ruled out"),
            "Fish Crow, or a class that your list rules out",
            "have 80% together, most of all Raven",
        ),
    ],
)
def test_the_heading_has_the_class_beside_the_doubt(recognizer, score, more, heading, words):
    top, fields = [("Fish_Crow", score), ("Rook", 1 - score)], dict(score_before_list=score, familiarity=0.7) | more
    prediction = Prediction("a.jpg", "Fish_Crow", score, top, **fields)
    said, sentences = in_words(prediction, Predictor(recognizer, AnswerOptions()))
    assert (said, words in " ".join(sentences)) == (heading, True)
    assert "cannot notice" not in " ".join(sentences)


def test_a_model_whose_scores_were_never_checked_is_not_sure(recognizer, monkeypatch):
    monkeypatch.setattr(recognizer.card, "temperature", None)
    prediction = Prediction("a.jpg", "Rook", 0.99, [("Rook", 0.99)], score_before_list=0.99)
    assert in_words(prediction, Predictor(recognizer, AnswerOptions()))[0] == "Most like Rook"


@pytest.mark.parametrize("sign", [1, -1])
def test_the_headline_follows_the_bars_and_the_numbers_are_explained(sign):
    shares = sign * np.array([0.9, -0.8, 1.48, 0.5])
    margin, picture = shares.sum(), np.zeros((1, 1))
    classes = ("A_a", 0.8, "B", 0.1) if sign > 0 else ("B", 0.1, "A_a", 0.8)
    parts = ["beak", "wing", "tail"]
    e = Evidence("A_a", *classes, margin, list(shares), list(margin - shares), parts, True, None, picture, picture)
    assert headline(e) == "Most for A a: wing, the background, tail."
    assert "makes A a 8.0 times as likely as B" in on_the_numbers(e)


@pytest.mark.parametrize("names", [["wing", " Wing"], ["", "part 1"], ["beak", "The Background"], ["x" * 41]])
def test_parts_have_names_that_tell_them_apart(names):
    assert checked_part_names([" wing  bar", ""]) == ["wing bar", "part 2"]
    with pytest.raises(PartError):
        checked_part_names(names)


def test_a_checklist_takes_commas_also_beside_names_that_have_one():
    known = KnownNames(["Crow, Fish", "Crow", "Rook"])
    assert listed_names("rook, crow, fish;Crow,\n\n Jay ,, Rook", known) == [
        "rook",
        "crow, fish",
        "Crow",
        "Jay",
        "Rook",
    ]


def test_the_precision_is_a_percentage_and_its_advice_works(recognizer):
    for typed in "0.95", "100", "most":
        assert "from 50 to 99.9" in check_percent(typed, recognizer)["error"]
    advised = check_percent("99,5 %", recognizer)["error"].partition("It can promise ")[2].partition("%")[0]
    assert check_percent(advised, recognizer) == dict(precision=int(advised) / 100)


def test_a_count_agrees_with_its_noun_and_verb():
    assert [counted(count, "class") for count in (0, 1, 1200)] == ["0 classes", "1 class", "1,200 classes"]
    assert [counted(count, "box is", "boxes are") for count in (1, 2)] == ["1 box is", "2 boxes are"]
    assert (counted(2, "box"), counted(2, "epoch")) == ("2 boxes", "2 epochs")
