"""An answer and its doubt, in words that need no statistics. The doubt comes first."""

from typing import NamedTuple

from ...datasets.names import spaced
from ..prediction.answer import Prediction, Predictor

_SURE, _POSSIBLE = 0.9, 0.15  # scores


class InWords(NamedTuple):
    heading: str
    sentences: list[str]
    is_doubtful: bool


def in_words(prediction: Prediction, predictor: Predictor) -> InWords:
    if prediction.doubt == "unknown":
        return InWords("Unknown: probably none of the classes", ["It is unlike the training photographs."], True)
    (name, score), *rivals = scores_among_all(prediction)
    name, sentences = spaced(name), []
    if prediction.doubt == "unusual":
        heading = "It may be none of the classes"
        sentences += [on_unusual(prediction.familiarity), f"If it is one of them, it is most like {name}."]
    elif prediction.doubt == "ruled out":
        heading = "It may be a class that your list rules out"
        sentences.append(f"Of those on your list, it is most like {name}.")
    elif prediction.doubt == "low score":
        heading = f"Perhaps {name}"
        sentences.append("The model is not sure.")
        if rivals and rivals[0][1] >= _POSSIBLE:
            sentences.append(f"It could well be {spaced(rivals[0][0])}.")
    elif predictor.recognizer.card.temperature is None:
        heading = f"Probably {name}"
        sentences.append("The model's scores have not been checked against labelled photographs, so take them loosely.")
    else:
        heading = name if score >= _SURE else f"Probably {name}"
        sentences.append("The model is sure." if score >= _SURE else "The model is fairly sure.")

    if prediction.excluded_label:
        sentences.append(
            f"The classes that your list rules out have {prediction.excluded_score:.0%} together, most of all "
            f"{spaced(prediction.excluded_label)}. It may be a rare find."
        )
    if prediction.rank and prediction.taxon != prediction.top[0][0] and prediction.doubt != "unusual":
        sentences.append(f"It is {prediction.taxon_score:.0%} sure of the {prediction.rank}: {prediction.taxon}.")
    if predictor.acceptance:
        asked = f"{100 * predictor.acceptance.precision:g}%"
        if prediction.accepted:
            sentences.append(f"It needs no checking: at least {asked} of such answers are right.")
        else:
            sentences.append(f"You asked for {asked} right, so it is for a person to check.")
    return InWords(heading, sentences, prediction.doubt is not None)


def scores_among_all(prediction: Prediction) -> list[tuple[str, float]]:
    """The best classes, with the scores that they had before a checklist took their rivals away."""
    share_of_the_list = (prediction.score_before_list or 0) / prediction.top[0][1]
    return [(name, score * share_of_the_list) for name, score in prediction.top]


def on_unusual(familiarity: float | None) -> str:
    return (
        f"It looks unusual: {min(0.99, 1 - (familiarity or 0)):.0%} of the classes' own photographs are more typical. "
        "The scores only compare the classes with each other, so one can be high although none is right."
    )
