"""One walk over a data root, which every reader then consults."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from ..photos.files import IMAGE_SUFFIXES, MAX_FILES, RAW_SUFFIXES, is_clutter, leads_back, raw_twins
from ..photos.images import RAW_FILE, looks_like_image
from ..utils.errors import PartError, counted
from .catalog import Problem

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval", "trn", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "valset", "validset"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "eval", "evaluation", "holdout"), "test"),
}
TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".tab", ".lst", ".xlsx", ".xlsm", ".xls", ".ods"),
    *(".json", ".jsonl", ".ndjson", ".mat"),
)
# Files that are never photographs, so that they need not be opened to find out.
_NOT_IMAGES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".mat", ".md", ".xlsx", ".pth", ".py", ".html")


@dataclass
class Survey:
    """Paths are from `root`, with forward slashes, and in order."""

    root: Path
    images: list[str]
    others: list[str]  # the other files
    folders: list[str]
    problems: list[Problem]  # what could not be entered
    notes: list[str] = field(default_factory=list)  # what readers passed over, and why

    @classmethod
    def of(cls, root: Path) -> "Survey":
        listed, problems, count = [], [], 0
        waiting: list[tuple[str, tuple[str, ...]]] = [("", ())]
        while waiting:
            folder, above = waiting.pop()
            here, names = os.path.join(root, folder), []
            try:
                above = (*above, os.path.realpath(here))
                with os.scandir(here) as found:
                    for entry in found:
                        if (count := count + 1) > MAX_FILES:
                            raise PartError(f"{root} holds more than the limit of {MAX_FILES:,} files.")
                        if not entry.is_symlink() and not entry.is_dir():
                            names.append(entry.name)
                        elif is_clutter(entry.name) or entry.name == "work_dirs":
                            continue
                        elif leads_back(entry, above):
                            problems.append(Problem(folder + entry.name, "a link that leads in a circle; left out"))
                        elif entry.is_dir():
                            waiting.append((f"{folder}{entry.name}/", above))
                        else:
                            names.append(entry.name)
            except OSError as error:
                if not folder:
                    raise PartError(f"Cannot open {root}: {error.strerror}.") from None
                problems.append(Problem(folder[:-1], f"a folder that cannot be opened ({error.strerror}); left out"))
            listed.append((folder, names))
        images, others, raw = list[str](), list[str](), list[str]()
        for folder, names in sorted(listed, key=lambda each: each[0].split("/")):
            for name in sorted(name for name in names if not is_clutter(name)):
                lower = name.lower()
                if lower.endswith(RAW_SUFFIXES):
                    raw.append(folder + name)
                elif lower.endswith(_NOT_IMAGES):
                    others.append(folder + name)
                else:
                    is_image = lower.endswith(IMAGE_SUFFIXES) or looks_like_image(root / folder / name)
                    (images if is_image else others).append(folder + name)
        survey = cls(root, images, others, sorted(folder[:-1] for folder, _ in listed if folder), sorted(problems))
        survey._account_for(raw)
        return survey

    def _account_for(self, raw: list[str]) -> None:
        twins = raw_twins([*raw, *self.images]) if raw else set()
        if twins:
            self.notes.append(f"For {counted(len(twins), 'raw file')}, the image of the same name is read.")
        if alone := [path for path in raw if path not in twins]:
            self.problems += [Problem(path, f"{RAW_FILE}; left out") for path in alone]
            if not self.images:
                self.notes.append(f"Passed over {counted(len(alone), 'file')}. {alone[0]} is {RAW_FILE}.")

    @cached_property
    def landmarks(self) -> dict[str, list[Path]]:
        """Folders and files other than images, four levels down at most, by lower-case name and nearest first."""
        found: dict[str, list[Path]] = defaultdict(list)
        shallow = [path for path in (*self.folders, *self.others) if path.count("/") < 4]
        for path in sorted(shallow, key=lambda path: path.count("/")):
            found[name_of(path).lower()].append(self.root / path)
        return dict(found)


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def exact_split(name: str) -> str | None:
    return _SPLIT_NAMES.get(name.strip().lower())


@lru_cache(2**16)
def split_in(name: str) -> str | None:
    """The split that a name such as seg_train, TestImages or val2017 declares."""
    found = {exact_split(word) for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)} - {None}
    return "train" if found == {"train", "val"} else found.pop() if len(found) == 1 else None


def splits_named_by(names: Iterable[str]) -> dict[str, str]:
    """By name. A longer one, such as test_images or Test Valley, counts only beside one of another split, and train."""
    split_of = {name: split for name in names if (split := split_in(name))}
    are_a_set = set(split_of.values()) > {"train"}
    return {name: split for name, split in split_of.items() if are_a_set or exact_split(name)}
