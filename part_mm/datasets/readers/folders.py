"""A folder for each class, with or without folders for the splits above or below those."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ...photos.files import natural
from ...utils.errors import PartError, flag, some_of
from ..catalog import Catalog, Photo, Problem
from ..names import Spellings
from ..reading import LAST, Reading
from ..survey import Survey, exact_split, split_in, splits_named_by
from .benchmarks.cars import as_cars
from .match import Match

_STORES = ("images", "imgs", "photos", "jpegimages", "data", "masks", "labels", "annotations")


class Image(NamedTuple):
    path: str
    folders: list[str]  # those that lie between the folder in hand and the file


Tree = dict[str, list[Image]]  # a folder's name -> the images in it


def recognise(survey: Survey, reading: Reading) -> Match | None:
    if not any("/" in path for path in survey.images):
        return None
    return Match("its images lie in folders, and no label file names them", lambda level: read_folders(survey, reading))


def read_folders(survey: Survey, reading: Reading) -> Catalog:
    top, images = _real_root(survey)
    tree = _by_folder(images)
    arrangement = _splits_below_classes(tree) or _splits_above_classes(survey, tree)
    if not arrangement and reading.layout != "folders":
        _require_only_classes(survey, tree)

    class_by_split: dict[str, dict[str, str]] = defaultdict(dict)  # split -> path -> class
    for split, class_folders in arrangement or [("train", tree)]:
        class_by_split[split].update(_classes_at_level(survey, class_folders, reading.class_level))
    naming_splits = [class_by_split["train"]] if "train" in class_by_split else list(class_by_split.values())
    classes = sorted({name for class_of in naming_splits for name in class_of.values()}, key=natural)
    if reading.drop:  # Such a class may have lost its training folder already.
        dropped, known = Spellings(reading.drop), Spellings(classes)
        in_any_split = {name for class_of in class_by_split.values() for name in class_of.values()}
        classes += sorted(name for name in in_any_split if dropped.find(name) and not known.find(name))
    splits = {split: _photos(split, class_of, classes, top) for split, class_of in class_by_split.items()}

    used = {path for class_of in class_by_split.values() for path in class_of}
    why = "not in a class folder of train, val or test" if arrangement else "not in a class folder"
    problems = [Problem(path.removeprefix(top), f"{why}; left out") for path in survey.images if path not in used]
    return as_cars(Catalog("folders", survey.root / top, classes, splits, problems))


def _by_folder(images: Iterable[Image]) -> Tree:
    """Images that lie in no further folder are left out."""
    tree: Tree = defaultdict(list)
    for path, folders in images:
        if folders:
            tree[folders[0]].append(Image(path, folders[1:]))
    return dict(tree)


def _real_root(survey: Survey) -> tuple[str, list[Image]]:
    """Goes down through folders that hold only one other, for a root that is too high. Returns its path and images."""
    top, images = "", [Image(path, path.split("/")[:-1]) for path in survey.images]
    while len(tree := _by_folder(images)) == 1:
        ((name, inside),) = tree.items()
        holds_splits = len(set(splits_named_by(_by_folder(inside)).values())) > 1
        if len(inside) < len(images) or not _by_folder(inside) or (exact_split(name) and not holds_splits):
            break
        top, images = f"{top}{name}/", inside
    return top, images


def _splits_above_classes(survey: Survey, tree: Tree) -> list[tuple[str, Tree]]:
    """SPLIT/CLASS/, as each split with its class folders. Empty if the folders are not so arranged."""
    split_of = splits_named_by(name for name in tree if _by_folder(tree[name]))
    if not split_of:
        return []
    arrangement: list[tuple[str, Tree]] = []
    if "train" not in split_of.values() and (beside := {name: tree[name] for name in tree if name not in split_of}):
        arrangement.append(("train", beside))  # The training classes lie in the root, beside test/CLASS/.
    for split in "train", "val", "test":
        names = [name for name in split_of if split_of[name] == split]
        exact = [name for name in names if exact_split(name)]
        if len(names) > 1 and not exact:
            raise PartError(
                f"{survey.root} has several {split} folders ({some_of(names)}). Rename the one to use to {split}."
            )
        known = Spellings(name for _, class_folders in arrangement for name in class_folders)
        arrangement += [(split, _class_folders(tree[name], known)) for name in exact or names]
    return arrangement


def _class_folders(images: list[Image], known: Spellings) -> Tree:
    """Past a lone folder that is no training class, as in seg_train/seg_train/CLASS/ or test/images/1.jpg."""
    tree = _by_folder(images)
    if len(tree) == 1:
        ((name, inside),) = tree.items()
        if not known.find(name) and (known.by_key or _by_folder(inside)):
            return _class_folders(inside, known)
    return tree


def _splits_below_classes(tree: Tree) -> list[tuple[str, Tree]]:
    """Likewise for CLASS/SPLIT/, which train/train/ beside test/test/ is not."""
    splits: dict[str, Tree] = defaultdict(lambda: defaultdict(list))
    for name, images in tree.items():
        for path, folders in images:
            if not folders or not (split := exact_split(folders[0])):
                return []
            splits[split][name].append(Image(path, folders[1:]))
    return [] if all(map(split_in, tree)) else list(splits.items())


def _require_only_classes(survey: Survey, tree: Tree) -> None:
    """A class may be called "train" beside others. A folder called "test" or "images" may as well be none."""
    are_all_splits = all(map(split_in, tree))
    for name, images in tree.items():
        held_out = [f"{name}/{inner}" for inner in _by_folder(images) if exact_split(inner) in ("val", "test")]
        if held_out or are_all_splits or name.lower() in _STORES or exact_split(name) in ("val", "test"):
            raise PartError(
                f"{survey.root / [*held_out, name][0]} does not look like a class, or a part of one, and no label file "
                "names its images. Put the same class folders into each split, name a label file with --table, or "
                f"take {some_of(list(tree))} as classes to train on with {flag('layout', 'folders')}."
            )


def _classes_at_level(survey: Survey, tree: Tree, level: int | str | None) -> dict[str, str]:
    """Each image's class, by its path."""
    for name, images in tree.items() if level is None else ():
        if len(below := sorted({"/".join(image.folders) for image in images if image.folders})) > 1:
            raise PartError(
                f"{survey.root} has folders within folders, and either could be the classes. "
                f"{flag('class-level', 1)} takes {some_of(list(tree))}; {flag('class-level', LAST)} takes the folder "
                f"that holds each photograph, such as {some_of(below)} in {name}."
            )
    class_of = {}
    for name, images in tree.items():
        for path, inner in images:
            folders = [name, *inner]
            depth = len(folders) if level == LAST else int(level or 1)
            if depth > len(folders):
                remedy = f"For the folder that holds each photograph, pass {flag('class-level', LAST)}."
                raise PartError(f"{survey.root / path} has no folder at {flag('class-level', level)}. {remedy}")
            class_of[path] = unicodedata.normalize("NFC", folders[depth - 1])
    return class_of


def _photos(split: str, class_of: dict[str, str], classes: list[str], top: str) -> list[Photo]:
    """`val/sparrow` means `train/Sparrow`, unless train has both spellings."""
    spellings = Spellings(classes)
    meant = {name: spellings.find(name) for name in set(class_of.values())}
    if unknown := sorted(name for name in meant if meant[name] is None):
        remedy = "Add or rename them, or withdraw each with --drop NAME."
        raise PartError(f"The {split} split has classes that train lacks: {some_of(unknown)}. {remedy}")
    labels: dict[str | None, int] = {name: label for label, name in enumerate(classes)}
    return [Photo(path.removeprefix(top), labels[meant[name]]) for path, name in class_of.items()]
