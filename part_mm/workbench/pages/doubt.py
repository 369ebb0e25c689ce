"""An answer and its doubt, in words that need no statistics. The heading has both."""

from ...datasets.names import spaced
from ..prediction.answer import Prediction, Predictor

_SURE, _POSSIBLE = 0.9, 0.15  # scores


def in_words(prediction: Prediction, predictor: Predictor) -> tuple[str, list[str]]:
    """The heading, and the sentences under it."""
    if prediction.doubt == "unknown":
        return "Unknown: probably none of the classes", ["It is unlike the training photographs."]
    (name, score), *rivals = scores_among_all(prediction)
    name, sentences = spaced(name), []
    if prediction.doubt == "unusual":
        heading = f"{name}, or none of the classes"
        sentences.append(on_unusual(prediction.familiarity))
    elif prediction.doubt == "ruled out":
        heading = f"{name}, or a class that your list rules out"
    elif prediction.doubt == "low score":
        heading = f"Perhaps {name}"
        sentences.append("The model is not sure.")
        if rivals and rivals[0][1] >= _POSSIBLE:
            sentences.append(f"It could well be {spaced(rivals[0][0])}.")
    elif predictor.recognizer.card.temperature is None:
        heading = f"Most like {name}"
        sentences.append("The model's scores have not been checked against labelled photographs, so take them loosely.")
    else:
        is_sure = score >= _SURE and prediction.accepted is not False  # One that is to be checked is not called sure.
        heading = name if is_sure else f"Probably {name}"
        sentences.append("The model is sure." if is_sure else "The model is fairly sure.")

    if not predictor.unknown_below:
        sentences.append("This model cannot notice a photograph that is of none of its classes, and always names one.")
    if prediction.excluded_label:
        sentences.append(
            f"The classes that your list rules out have {prediction.excluded_score:.0%} together, most of all "
            f"{spaced(prediction.excluded_label)}. It may be a rare find."
        )
    if prediction.rank and prediction.taxon != prediction.top[0][0] and prediction.doubt != "unusual":
        sentences.append(f"It is {prediction.taxon_score:.0%} sure of the {prediction.rank}: {prediction.taxon}.")
    return heading, sentences


def scores_among_all(prediction: Prediction) -> list[tuple[str, float]]:
    """The best classes, with the scores that they had before a checklist took their rivals away."""
    share_of_the_list = (prediction.score_before_list or 0) / prediction.top[0][1]
    return [(name, score * share_of_the_list) for name, score in prediction.top]


def on_unusual(familiarity: float | None) -> str:
    return (
        f"It looks unusual: {min(0.99, 1 - (familiarity or 0)):.0%} of the classes' own photographs are more typical. "
        "The scores only compare the classes with each other, so one can be high although none is right."
    )
