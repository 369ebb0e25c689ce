"""Camtrap DP 1.0: a table of media files, and beside it a table of observations."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from pathlib import Path
from typing import TypeAlias

from dateutil.parser import isoparse

from ....utils.errors import PartError
from ...tables.cells import key_of
from ...tables.detections import FRACTIONS, Detection
from ...tables.rows import WORKBOOKS
from ...tables.sheets import TEXT, Sheet, read_sheets
from .records import Annotation, Annotations, four_numbers, naming

Record: TypeAlias = dict[str, str]  # a row's cells, by their heading as `key_of` spells it, and its "line"
_TYPES = ("animal", "human", "vehicle", "blank", "unknown", "unclassified")
_TYPES_THAT_ARE_CLASSES = ("human", "vehicle", "blank")
_BOX = ("bboxx", "bboxy", "bboxwidth", "bboxheight")


def media_table(path: Path) -> Path:
    """Any file of a package stands for it."""
    media = path.with_name("media.csv")
    is_a_package = path.name in ("datapackage.json", "observations.csv") and media.is_file()
    return media if is_a_package and b"mediaID" in media.read_bytes()[:4096] else path


def read(media: Sheet, encoding: str | None) -> Annotations | None:
    """None unless the sheet is a package's media table."""
    if None in (media.column("mediaID"), media.column("filePath")):
        return None
    others = [path for path in sorted(media.path.parent.iterdir()) if path.suffix.lower() in (*TEXT, *WORKBOOKS)]
    others = [path for path in others if path != media.path and not path.name.startswith(("~$", "."))]
    sheets = (sheet for path in others for sheet in read_sheets(path, _TYPES.__contains__, encoding))
    tables = [sheet for sheet in sheets if sheet.column("observationType") is not None]
    if len(tables) > 1:
        raise PartError(f"{tables[0].path} and {tables[1].path} both hold observations. Move one away.")
    if not tables:
        return None

    files = [file for file in _records(media) if (file["filemediatype"] or "image").startswith("image")]
    observations = _records(tables[0])
    of_file = defaultdict(list)
    for observation in observations:
        of_file[observation["mediaid"]].append(observation)
    events = _events_of_files(files, of_file.pop("", []), media.path, tables[0].path)
    uses_of_name = Counter(file["filename"] for file in files)

    annotations = []
    for file in files:
        is_remote = "://" in file["filepath"]
        name = file["filename"] if is_remote and file["filename"] else file["filepath"]
        if is_remote and uses_of_name[name] > 1:  # Cameras repeat their file names.
            name = f"{file['deploymentid']}/{name}"
        bare = Annotation(0, name, {"deploymentID": file["deploymentid"]}, is_remote=is_remote)
        annotations += _annotations(bare, of_file[file["mediaid"]], events[file["mediaid"]], tables[0].path)
    return Annotations.of(tables[0].path, "Camtrap DP", "line", ["scientificName"], annotations)


def _records(sheet: Sheet) -> list[Record]:
    keys = list(map(key_of, sheet.header))
    rows = [row for row in sheet.rows if row.filled > 1]  # A lone cell is a note.
    return [defaultdict(str, zip(keys, row.cells, strict=False), line=str(row.line)) for row in rows]


def _events_of_files(
    files: list[Record], events: list[Record], media_path: Path, events_path: Path
) -> dict[str, list[Record]]:
    """By media id. An event covers every file of its deployment from its start to its end."""
    timeline = defaultdict(list)
    for file in files if events else ():
        timeline[file["deploymentid"]].append((_time(file, "timestamp", media_path), file["mediaid"]))
    for taken in timeline.values():
        taken.sort()
    of_file = defaultdict(list)
    for event in events:
        taken = timeline[event["deploymentid"]]
        first = bisect_left(taken, _time(event, "eventstart", events_path), key=lambda pair: pair[0])
        last = bisect_right(taken, _time(event, "eventend", events_path), key=lambda pair: pair[0])
        for _, media_id in taken[first:last]:
            of_file[media_id].append(event)
    return of_file


def _time(record: Record, key: str, path: Path) -> float:
    try:
        return isoparse(record[key]).timestamp()
    except ValueError:
        example = "2026-05-01T06:30:00+02:00"
        raise PartError(f"{path}, line {record['line']}: {record[key]!r} is not a time such as {example}.") from None


def _annotations(file: Annotation, own: list[Record], events: list[Record], path: Path) -> list[Annotation]:
    """What a person said of the file itself, or else of its event. A machine's answer is no label."""
    by_people = [each for each in own if not _is_a_machines(each)]
    used = [each for each in by_people if _label(each)]
    if not used and not any(each["observationtype"].lower() == "unknown" for each in by_people):
        used = [each for each in events if _label(each) and not _is_a_machines(each)]
    if not used:
        by_a_machine = any(_label(each) and _is_a_machines(each) for each in [*own, *events])
        return [file._replace(left_out="only a machine has classified it" if by_a_machine else "")]

    event = next((each["eventid"] for each in [*own, *events] if each["eventid"]), "")
    annotations = []
    for each in used:
        cells = {"scientificName": _label(each), "eventID": event, "individualID": each["individualid"], **file.cells}
        annotations.append(file._replace(number=int(each["line"]), cells=cells, box=_box(each, path)))
    if len(set(map(_label, used))) > 1 and not any(each.box for each in annotations):
        return [file._replace(left_out="several species, without boxes")]
    return annotations


def _is_a_machines(observation: Record) -> bool:
    return observation["classificationmethod"].lower() == "machine"


def _label(observation: Record) -> str:
    kind = observation["observationtype"].lower()
    return observation["scientificname"] or (kind if kind in _TYPES_THAT_ARE_CLASSES else "")


def _box(observation: Record, path: Path) -> Detection | None:
    """In fractions. A position without a size is a point, which cannot be cropped to."""
    if not (observation["mediaid"] and (observation["bboxwidth"] or observation["bboxheight"])):
        return None
    with naming(path, f"line {observation['line']}"):
        numbers = four_numbers(observation[key].replace(",", ".") for key in _BOX)
    return Detection(*numbers, FRACTIONS, _label(observation))
