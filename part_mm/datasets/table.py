"""Own photographs listed in tables of paths and labels."""

import os
from collections import defaultdict
from pathlib import Path

from ..errors import PartError, some_of
from .catalog import SPLIT_NAMES, Catalog, Photo, Problem, files_under, natural, relative
from .sheets import PATH_COLUMNS, Sheet, names_image, read_sheet

TABLE_SUFFIXES = (".csv", ".tsv")
LABEL_COLUMNS = ("label", "class", "class_name", "classes", "category", "species", "labels")


def read_tables(tables: list[Path]) -> Catalog:
    """Read one table, or one for each split, such as train.csv and test.csv."""
    root = tables[0].parent
    if len(tables) > 1 and not all(table.stem.lower() in SPLIT_NAMES for table in tables):
        names = some_of([table.name for table in tables])
        raise PartError(f"{root} holds several label tables ({names}). Pass the one you mean as the data root.")
    files: dict[str, list[str]] = defaultdict(list)  # lower-case name -> paths
    for file in files_under(root):
        if names_image(file.name):
            files[file.name.lower()].append(relative(file, root))
    entries = []
    for table in tables:
        default = SPLIT_NAMES[table.stem.lower()] if len(tables) > 1 else "train"
        entries += [(_find(root, name, files, table), *rest) for name, *rest in _entries(read_sheet(table), default)]
    classes = sorted({label for _, label, _ in entries}, key=natural)
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(" ".join(name.casefold().split()), name)) != name:
            raise PartError(
                f"The labels {other!r} and {name!r} in {tables[0]} differ only in letter case or spacing. "
                "Spell one class one way."
            )
    labels = {name: label for label, name in enumerate(classes)}
    splits: dict[str, list[Photo]] = defaultdict(list)
    for path, label, split in sorted(entries):
        splits[split].append(Photo(path, labels[label]))
    listed = {path for path, _, _ in entries}
    unlisted = sorted(path for paths in files.values() for path in paths if path not in listed)
    return Catalog(
        "table",
        root,
        classes,
        dict(splits),
        [Problem(p, "not in the label table; left out") for p in unlisted],
    )


def is_label_table(path: Path) -> bool:
    """False for what `part-mm predict` writes, whose labels are guesses."""
    return read_sheet(path).column("score") is None


def _entries(sheet: Sheet, default_split: str) -> list[tuple[str, str, str]]:
    first = next(row for row in sheet.rows if any(map(names_image, row.cells)))
    path = sheet.column(*PATH_COLUMNS, default=next(i for i, cell in enumerate(first.cells) if names_image(cell)))
    split = sheet.column("split", "set", "subset", "partition")
    used = {i for row in sheet.rows for i, cell in enumerate(row.cells) if cell}
    others = sorted(used - {path, split})
    label = sheet.column(*LABEL_COLUMNS, default=others[0] if len(others) == 1 else None)
    if label is None:
        raise PartError(f"{sheet.path}: cannot tell which column holds the label. Head the columns 'path' and 'label'.")
    entries = []
    for row in sheet.rows:
        if sheet.header and any(row.cells[len(sheet.header) :]):
            raise PartError(
                f"{sheet.path}, line {row.line}: more values than the header has. "
                "Put quotes round a value that holds the separator."
            )
        if any("\n" in cell for i, cell in enumerate(row.cells) if i in (path, label)):
            raise PartError(f"{sheet.path}, line {row.line}: a value runs over lines. Is a quotation mark left open?")
        name = default_split if split is None else sheet.cell(row, split).lower()
        if name not in SPLIT_NAMES:
            raise PartError(f"{sheet.path}, line {row.line}: the split {name!r} is not train, val or test.")
        entries.append((sheet.cell(row, path), sheet.cell(row, label), SPLIT_NAMES[name]))
    return entries


def _find(root: Path, name: str, files: dict[str, list[str]], table: Path) -> str:
    """The file that a cell means: as written, or else the one whose path ends so, in any letter case."""
    name = name.replace("\\", "/").removeprefix("./")
    if os.path.isfile(root / name):
        return relative(root / name, root)
    matches = [p for p in files.get(name.rsplit("/")[-1].lower(), []) if f"/{p}".lower().endswith(f"/{name}".lower())]
    if len(matches) > 1:  # train.csv means train/1.jpg, not test/1.jpg
        matches = [p for p in matches if table.stem.lower() in p.lower().split("/")] or matches
    if len(matches) > 1:
        raise PartError(f"{name} in {table} could be {some_of(matches)}. Give its path from {root}.")
    return matches[0] if matches else name
