"""The paper's Figure 4: two models' activation maps on the same photographs."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import PartError
from ..files import replacing
from ..formats.outputs import require_ours_or_absent
from ..pages.activation import comparison
from ..pages.charts import figure_bytes
from .explain import explain_image, panels
from .inputs import Source, decode, each_source
from .load import as_model

MAX_PHOTOGRAPHS = 24


def _titles(*models: str | Path | Any) -> list[str]:
    """Each model's nearest folder that the other does not share: runs of one table all end in `seed0/model.pth`."""
    if all(isinstance(model, str | Path) for model in models):
        first, second = (Path(model).absolute() for model in models)
        folders = zip(first.parent.parts[::-1], second.parent.parts[::-1], strict=False)
        for pair in *folders, (first.stem, second.stem):
            if pair[0] != pair[1]:
                return list(pair)
    return ["first", "second"]


def compare(
    first: str | Path | Any,
    second: str | Path | Any,
    images: Source | Iterable[Source],
    out: str | Path,
    names: Sequence[str] | None = None,
    device: str | None = None,
) -> Path:
    """Write one figure, with a row for each photograph: each model's summed map, best channel and guided Grad-CAM."""
    out = Path(out)
    if out.suffix.lower() not in (".png", ".pdf"):
        raise PartError(f"--out must end in .png or .pdf, not be {out}.")
    require_ours_or_absent(out, "a picture")
    photographs = [decode(source) for source in islice(each_source(images), MAX_PHOTOGRAPHS + 1)]
    if not 0 < len(photographs) <= MAX_PHOTOGRAPHS:
        raise PartError(f"One figure takes 1 to {MAX_PHOTOGRAPHS} photographs.")
    names = names or _titles(first, second)
    models = [as_model(model, device) for model in (first, second)]
    rows = []
    for image in photographs:
        found = [explain_image(model, image) for model in models]
        rows.append([(each, panels(model, image, each)) for model, each in zip(models, found, strict=True)])
    with replacing(out) as partial:
        partial.write_bytes(figure_bytes(comparison(rows, names), out.suffix[1:].lower()))
    return out
