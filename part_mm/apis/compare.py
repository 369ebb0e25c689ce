"""The paper's Figure 4: two models' activation maps on the same photographs."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from ..errors import PartError
from ..files import replacing
from ..formats.outputs import require_ours_or_absent
from ..inference.inputs import Source, decode, each_source
from ..inference.loading import Model, recognizer_for
from ..pages.activation import comparison
from ..pages.charts import figure_bytes

MAX_PHOTOGRAPHS = 24


def _titles(first: Model, second: Model) -> list[str]:
    """Each model's nearest folder that the other does not share: runs of one table all end in `seed0/model.pth`."""
    if isinstance(first, str | Path) and isinstance(second, str | Path):
        files = Path(first).absolute(), Path(second).absolute()
        folders_upwards = zip(*(reversed(file.parent.parts) for file in files), strict=False)
        for one, other in *folders_upwards, (files[0].stem, files[1].stem):
            if one != other:
                return [one, other]
    return ["first", "second"]


def compare(
    first: Model,
    second: Model,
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
    recognizers = [recognizer_for(model, device) for model in (first, second)]
    with replacing(out) as partial:
        partial.write_bytes(figure_bytes(comparison(photographs, recognizers, names), out.suffix[1:].lower()))
    return out
