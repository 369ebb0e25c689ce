"""Own photographs in a folder for each class, with or without split folders above them."""

from collections import defaultdict
from itertools import islice
from pathlib import Path

from ..errors import PartError, some_of
from .catalog import MAX_FILES, SPLIT_NAMES, Catalog, Photo, Problem, entries, files_under, natural, relative
from .images import looks_like_image


def read_folders(root: Path) -> Catalog:
    folders, files = entries(root)
    if len(folders) == 1 and len(entries(folders[0])[0]) > 0 and not any(map(looks_like_image, files)):
        return read_folders(folders[0])  # one level too high
    problems = [Problem(relative(file, root), "not in a class folder; left out") for file in files]
    class_folders: dict[str, list[Path]] = defaultdict(list)
    if any(SPLIT_NAMES.get(folder.name.lower()) == "train" and entries(folder)[0] for folder in folders):
        for folder in folders:
            if (split := SPLIT_NAMES.get(folder.name.lower())) is None:
                problems.append(Problem(folder.name, "not a train, val or test folder; left out"))
                continue
            children, loose = entries(folder)
            class_folders[split] += children
            problems += [Problem(relative(file, root), "not in a class folder; left out") for file in loose]
    elif named := [folder.name for folder in folders if SPLIT_NAMES.get(folder.name.lower()) == "train"]:
        raise PartError(f"{root / named[0]} has no class folders. Put each class in a folder of its own inside it.")
    else:
        class_folders["train"] = folders

    found: dict[str, list[tuple[str, str]]] = defaultdict(list)  # split -> (path, folder name)
    budget = MAX_FILES
    for split, children in class_folders.items():
        for folder in children:
            contents = list(islice(files_under(folder), budget + 1))
            if (budget := budget - len(contents)) < 0:
                raise PartError(f"{root} holds more than the limit of {MAX_FILES:,} files.")
            images = {file: looks_like_image(file) for file in contents}
            found[split] += [(relative(file, root), folder.name) for file, yes in images.items() if yes]
            problems += [
                Problem(relative(file, root), "not an image; left out") for file, yes in images.items() if not yes
            ]
            if not any(images.values()):
                problems.append(Problem(relative(folder, root), "a class folder with no images; left out"))

    classes = sorted({name for _, name in found["train"]}, key=natural)
    # `val/sparrow` means `train/Sparrow`, unless train has both spellings.
    labels = {name.casefold(): label for label, name in enumerate(classes)}
    labels.update({name: label for label, name in enumerate(classes)})
    splits = {}
    for split, photos in found.items():
        if unknown := sorted({name for _, name in photos if name.casefold() not in labels}):
            raise PartError(f"The {split} split has classes that train lacks: {some_of(unknown)}. Add or rename them.")
        splits[split] = [Photo(path, labels.get(name, labels[name.casefold()])) for path, name in photos]
    return Catalog("folders", root, classes, splits, problems)
