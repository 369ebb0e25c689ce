"""The options of a request. Each may stand in the address or in the form, beside the photograph."""

import json
from collections.abc import Callable
from typing import Any

from starlette.datastructures import FormData, QueryParams

from ...utils.errors import PartError
from ..prediction.options import AnswerOptions


class Fields:
    def __init__(self, query: QueryParams, form: FormData) -> None:
        self.query = query
        self.form = form

    def texts(self, name: str) -> list[str]:
        values = [*self.query.getlist(name), *self.form.getlist(name)]
        texts = [value for value in values if isinstance(value, str)]
        if len(texts) < len(values):
            raise PartError(f"{name} is text, and not a file.")
        return texts

    def text(self, name: str) -> str | None:
        texts = self.texts(name)
        return texts[-1] if texts else None

    def number(self, name: str, kind: Callable[[str], Any], default: Any = None) -> Any:
        text = self.text(name)
        try:
            return default if text is None else kind(text)
        except ValueError:
            raise PartError(f"{name} must be a number, and not {text!r}.") from None

    def boxes(self) -> list[Any] | None:
        text = self.text("boxes")
        if text is None:
            return None
        try:
            boxes = json.loads(text)
        except ValueError:
            boxes = None
        if not isinstance(boxes, list):
            raise PartError("boxes is a JSON list of [x, y, width, height], in pixels of the upright image.")
        return boxes

    def answer_options(self) -> AnswerOptions:
        """No field can name a file on the server."""
        only = [line.strip() for text in self.texts("only") for line in text.splitlines() if line.strip()]
        return AnswerOptions(
            top_k=self.number("top_k", int, AnswerOptions.top_k),
            threshold=self.number("threshold", float, AnswerOptions.threshold),
            unknown_below=self.number("unknown_below", float),
            precision=self.number("precision", float),
            only=only if self.texts("only") else None,
        )
