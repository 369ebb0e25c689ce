"""What a user may say about how their data are to be read. Each field is a flag of the same name."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from ..utils.errors import PartError

NONE = "none"  # for a column or a file: use none
LAST = "last"  # for the class level: the folder that holds the photograph
_UNGROUPED: dict[str, Any] = dict(group_column=None, group_level=None, no_groups=False)


@dataclass(frozen=True)
class Reading:
    """How a data root is read, where its files do not settle that.

    Args:
        layout: One of folders, table, yolo, one-each, cub, cars, aircraft and flowers.
        table: The label table to use, or several with commas between.
        path_column: A heading, or a number from 1.
        label_column: A heading or a number, or none.
        split_column: A heading or a number, or none.
        group_column: A heading or a number, or none.
        names: The file that names classes whose folders or labels are ids, or none.
        encoding: The table's encoding, such as cp1251.
        skip_unlabelled: Leave out photographs whose label is empty, or says that they have none.
        class_level: The level of nested folders that holds the classes, from 1, or last for each photograph's own.
        decisions: The table that serve keeps, or none. The default is the one in the data root.
        drop: A class to leave out of every split. Repeat it for more. The model remembers them, until --drop none.
        group_level: The folder that names a photograph's group. 1 is its own folder, and 2 the one above it.
        no_groups: Every photograph shows another specimen, whatever its time or look.
        boxes: Labelled boxes, or a detector's. none takes the photographs whole. The default is the label file's own.
        box_threshold: The confidence under which a detection is passed over. The default is 0.2.
        box_categories: The detector's categories to keep. The default is all but people and vehicles.
    """

    layout: str | None = None
    table: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    names: str | None = None
    encoding: str | None = None
    skip_unlabelled: bool = False
    class_level: int | str | None = None
    decisions: str | None = None
    drop: list[str] | None = None
    group_level: int | None = None
    no_groups: bool = False
    boxes: str | None = None
    box_threshold: float | None = None
    box_categories: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.drop, str):
            raise PartError(f"`drop` takes a list of classes, such as [{self.drop!r}].")
        level = self.class_level
        if level not in (None, LAST) and not (str(level).isdecimal() and int(level or 0) > 0):
            raise PartError(f"--class-level {level} is neither {LAST} nor a number from 1.")

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "Reading":
        known = [each.name for each in fields(cls)]
        if unknown := [key for key in given or {} if key not in known]:
            raise PartError(f"{unknown[0]!r} is not a way to read data. Those are {', '.join(known)}.")
        return cls(**(given or {}))

    def changed(self, given: Mapping[str, Any] | None) -> "Reading":
        """This reading, with the fields that are `given` replaced.

        Another layout or table starts afresh, since what was said about one table's columns does not hold for it.
        """
        given = given or {}
        if drop := given.get("drop"):  # It adds to the classes that are dropped already.
            given = {**given, "drop": None if drop == [NONE] else list(dict.fromkeys([*(self.drop or ()), *drop]))}
        asked = Reading.of(given)
        if any(name in given and given[name] != getattr(self, name) for name in ("layout", "table")):
            return replace(asked, decisions=given.get("decisions", self.decisions), drop=given.get("drop", self.drop))
        if given.keys() & _UNGROUPED.keys():  # One way of naming the groups replaces another.
            given = {**_UNGROUPED, **given}
        return replace(self, **given)

    def as_dict(self) -> dict[str, Any]:
        """The fields that are set, as a config and the functions of `part_mm` take them."""
        return {name: value for name, value in asdict(self).items() if value is not None and value is not False}

    def idle_flags(self, layout: str) -> list[str]:
        """Those that are set, and cannot act on that layout."""
        of_tables = ("table", "path_column", "label_column", "split_column", "group_column")
        acts = dict.fromkeys(of_tables, layout == "table")
        acts["class_level"] = layout == "folders"
        acts["names"] = acts["skip_unlabelled"] = layout in ("table", "folders", "yolo", "one-each")
        acts["encoding"] = layout == "table" or bool(self.names or self.boxes)
        return [f"--{name.replace('_', '-')}" for name in self.as_dict() if not acts.get(name, True)]
