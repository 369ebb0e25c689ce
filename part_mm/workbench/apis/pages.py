"""The commands that write something to look at."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...utils.options import NumberFormat

if TYPE_CHECKING:
    from ..pages.explanations import Explained
    from ..pages.guide import Guide
    from ..prediction.inputs import BoxSource, Source
    from ..recognizers.loading import Model
    from ..reporting.report import Report


def report(
    model: "Model",
    data_root: str | Path,
    out: str | Path,
    device: str | None = None,
    guide: str | Path | None = None,
    reading: Mapping[str, Any] | None = None,
    taxonomy: str | Path | None = None,
) -> "Report":
    """Write one HTML page on a model's accuracy, confusions, likely wrong labels and calibration.

    Args:
        model: A model.pth.
        data_root: The data that it learned from, or new data.
        out: The folder for report.html and report.json.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        guide: The folder of a guide to link to. The default is this model's, if it lies in or beside the report's.
        reading: How the data are read, such as `layout`. See docs/layouts.md.
        taxonomy: A table of each class with its wider ranks, such as genus and family, or none. The default is the
            model's own.
    """
    from ..pages.report import write_report
    from ..prediction.taxonomy import taxonomy_for
    from ..recognizers.loading import recognizer_for

    recognizer = recognizer_for(model, device, fold=True)
    ranks = taxonomy_for(recognizer, taxonomy, (reading or {}).get("encoding"))
    return write_report(recognizer, model, data_root, reading or {}, Path(out), guide, ranks)


def explain(
    model: "Model",
    images: "Source | Iterable[Source]",
    out: str | Path | None = None,
    label: str | None = None,
    versus: str | None = None,
    device: str | None = None,
    data_root: str | Path | None = None,
    with_panels: bool = False,
    channels: str | None = None,
    reading: Mapping[str, Any] | None = None,
    boxes: "BoxSource | None" = None,
    box_threshold: float | None = None,
    box_categories: str | Sequence[str] | None = None,
    dtype: NumberFormat | None = None,
) -> "list[Explained]":
    """Show which parts made a photograph one class rather than another, beside like parts of both.

    Args:
        model: A model.pth.
        images: Files, or folders at any depth. In Python, also PIL images and arrays.
        out: The folder that gets NAME.explained.png and NAME.explained.json for each image. In Python, it may be
            left out: each result has its `evidence`, and a `figure()`.
        label: The class to explain. The default is the prediction.
        versus: The class to compare it with. The default is the best other class.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        data_root: The training photographs, if they have moved.
        with_panels: Also draw channel and gradient maps, as NAME.panels.png. It is for a model from train.
        channels: The order of an array's colours, "RGB" or "BGR". Arrays need it.
        reading: How the data are read, such as `layout`. See docs/layouts.md.
        boxes: A detector's file, as for predict. Each box gets a sheet.
        box_threshold: The confidence under which a detection is passed over. The default is 0.2.
        box_categories: The detector's categories to keep. The default is all but people and vehicles.
        dtype: The number format. The default is the fastest that the device has, and float32 is exact.
    """
    from ..pages.explanations import Explainer
    from ..prediction.inputs import each_box
    from ..recognizers.loading import recognizer_for

    if boxes is not None or box_threshold is not None or box_categories:
        images = each_box(images, boxes, box_threshold, box_categories)
    recognizer = recognizer_for(model, device, with_parts=True, data_root=data_root, reading=reading, dtype=dtype)
    return Explainer(recognizer, Path(out) if out else None, label, versus, with_panels).explain_all(images, channels)


def guide(
    model: "Model",
    data_root: str | Path | None,
    out: str | Path,
    pairs: int = 10,
    device: str | None = None,
    reading: Mapping[str, Any] | None = None,
    label: str | None = None,
    versus: str | None = None,
    dtype: NumberFormat | None = None,
) -> "Guide":
    """Write a field guide: for each pair of confused classes, the parts that tell them apart.

    Args:
        model: A model.pth.
        data_root: The training photographs, if they have moved.
        out: The folder for index.html, guide.json and the pages.
        pairs: How many of the most confused pairs get a page, in the report's order.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        reading: How the data are read, such as `layout`. See docs/layouts.md.
        label: One class of a pair that gets the first page, however seldom it is confused.
        versus: The other class of that pair.
        dtype: The number format. The default is the fastest that the device has, and float32 is exact.
    """
    from ..explanation.class_choice import named_pair
    from ..pages.guide import write_guide
    from ..recognizers.loading import recognizer_for

    recognizer = recognizer_for(model, device, with_parts=True, data_root=data_root, reading=reading, dtype=dtype)
    asked = named_pair(recognizer.classes, label, versus)
    return write_guide(recognizer, pairs, asked, Path(out), model)


def compare(
    first: "Model",
    second: "Model | Sequence[Model]",
    images: "Source | Iterable[Source]",
    out: str | Path,
    names: Sequence[str] | None = None,
    device: str | None = None,
    channels: str | None = None,
    top_channels: int = 1,
    masks: bool = False,
) -> Path:
    """Draw what models look at, side by side on the same photographs, as the paper's Figure 4 does.

    Args:
        first: A model.pth, such as the baseline's.
        second: Another, or up to seven others. In Python, those are a list.
        images: Up to 24 photographs, as files or folders.
        out: A .png or .pdf file.
        names: The models' titles. The default is where the models' paths differ.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        channels: The order of an array's colours, "RGB" or "BGR". Arrays need it.
        top_channels: How many single channels to draw for each model, up to 6: those that add most to its answer.
        masks: Also draw the parts' masks, for each model that has parts.
    """
    from ..pages.comparison import write_comparison

    others = second if isinstance(second, list | tuple) else [second]
    return write_comparison([first, *others], images, Path(out), names, device, channels, top_channels, masks)
