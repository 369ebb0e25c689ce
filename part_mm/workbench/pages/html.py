"""Self-contained pages: templates that escape every name, and pictures held within the page."""

import base64
import re
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from markupsafe import Markup

from ...datasets.names import spaced
from ...photos.images import fit_within
from ...utils.errors import counted

TEMPLATES = Path(__file__).with_name("templates")


def jpeg(image: np.ndarray, side: int) -> bytes:
    """At most `side` px."""
    small = fit_within(image, side) if max(image.shape[:2]) > side else image
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()


def data_url(content: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(breakable=_breakable, coded=_coded, spaced=spaced, counted=counted)
    environment.filters.update(percent=_percent, data_url=data_url)
    return environment.get_template(template).render(**values)


def _percent(value: float, digits: int = 0) -> str:
    return f"{value:.{digits}f}%"


def _breakable(path: str) -> Markup:
    """A path that may break into lines after an underscore or a slash, and so not within a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/])", path))


def _coded(message: str) -> Markup:
    """A message that marks a command with backticks."""
    pieces = re.split(r"`([^`]+)`", message)
    return Markup().join(Markup("<code>{}</code>").format(each) if i % 2 else each for i, each in enumerate(pieces))
