"""A reader for each format that has a name and a specification. Any other file must be a plain table."""

from pathlib import Path

from ....utils.errors import PartError
from ....utils.text import decode_text
from ...tables.json_tables import load_json
from ...tables.sheets import JSON, NamesImage, Sheet, json_sheets, names_image, read_sheets
from . import camtrap_dp, coco, detectors, fiftyone, label_studio
from .records import BoxFile

MAX_JSON_BYTES = 2**30


def read_file(path: Path, is_image: NamesImage = names_image, encoding: str | None = None) -> BoxFile | list[Sheet]:
    """A detector's boxes, or each table that has a cell which `is_image`."""
    if path.suffix.lower() not in JSON:
        return [camtrap_dp.read(sheet, encoding) or sheet for sheet in read_sheets(path, is_image, encoding)]
    if path.stat().st_size > MAX_JSON_BYTES:
        raise PartError(f"{path} is over the limit of {MAX_JSON_BYTES // 2**30} GiB for JSON. Split it by site.")
    content = load_json(path, decode_text(path, encoding)[0])
    for standard in coco, label_studio, fiftyone:
        if standard.fits(content):
            sheet = standard.read(path, content)
            return [sheet] if sheet.rows else []
    return detectors.read(path, content) or json_sheets(path, content, is_image)
