"""Whether the scores that the commands print come true, on data as people shoot and export them.

    python benchmarks/honest_scores.py DATA_FOLDER [CASE...]

DATA_FOLDER holds `apples`, `birds12` and `cartons`. Each case builds a data set with one trap in it. "True" is the
model's accuracy on photographs that have nothing to do with that set. `fit` uses DINOv2-S alone, which is quick.
"""

import argparse
import csv
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFont

import part_mm
from part_mm.datasets.dataset import FineGrainedDataset
from part_mm.datasets.groups.evidence import connect
from part_mm.datasets.layouts import read_catalog
from part_mm.datasets.readers.benchmarks.cub import read_landmarks
from part_mm.engine.options import TrainOptions
from part_mm.engine.training import make_plan
from part_mm.evaluation.accuracy import mean_recall
from part_mm.workbench.evaluation.acceptance import choose_threshold
from part_mm.workbench.fitting.result import FitResult
from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.recognizers.likeness import Scenes, alike_sets
from part_mm.workbench.recognizers.loading import recognizer_for
from part_mm.workbench.recognizers.recognizer import Outputs
from part_mm.workbench.recognizers.scenes import describe, describer_for

Labelled = list[tuple[Path, str]]
SMALL = "dinov2-small"


class Row(NamedTuple):
    data: str
    printed: float | None
    true: float
    remark: str = ""

    def __str__(self) -> str:
        printed = "No score" if self.printed is None else f"{self.printed:.1f}"
        return f"| {self.data} | {printed} | {self.true:.1f} | {self.remark} |"


def splits_of(root: Path) -> tuple[Labelled, Labelled]:
    catalog = read_catalog(root)
    train, test = (
        [(catalog.root / path, catalog.classes[label]) for path, label in catalog.splits[split]]
        for split in ("train", "test")
    )
    return train, test


def reshuffled_birds(data: Path) -> tuple[Labelled, Labelled]:
    """The official test split is a few points easier than the training one, which would look like an error here."""
    train, test = splits_of(data / "birds12")
    photos = [*train, *test]
    shuffled = [photos[i] for i in np.random.default_rng(0).permutation(len(photos))]
    return shuffled[: len(train)], shuffled[len(train) :]


def new_file(folder: Path, label: str, name: str) -> Path:
    (folder / label).mkdir(parents=True, exist_ok=True)
    return folder / label / name


def linked(photos: Iterable[tuple[Path, str]], folder: Path) -> Path:
    for path, label in photos:
        new_file(folder, label, path.name).symlink_to(path.absolute())
    return folder


def write_table(folder: Path, rows: list[tuple[str, str, str]]) -> None:
    with open(folder / "labels.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def fit(folder: Path, backbone: str = SMALL) -> FitResult:
    return part_mm.fit(folder, folder.with_name(f"{folder.name}_model"), backbone=backbone, parts=0)


def true_top1(result: Any, photos: Labelled) -> float:
    model = recognizer_for(result.checkpoint)
    outputs = model.cached_outputs([path for path, _ in photos])
    return 100 * fmean(
        model.classes[out.logits.argmax()] == photos[i][1] for i, out in outputs if isinstance(out, Outputs)
    )


def leading(result: FitResult) -> float:
    return next(iter(result.accuracies.values())).top1


def interval(result: FitResult) -> str:
    accuracy = result.accuracies.get("cross-validated")
    if accuracy is None:
        return ""
    return f"{accuracy.low:.0f} to {accuracy.high:.0f}, from {accuracy.groups} groups"


def largest_bursts(data: Path) -> list[tuple[Labelled, Labelled]]:
    """For each class of `apples`: its largest burst, and the rest.

    The bursts are found by likeness within each class, in the whole training split.
    """
    train, _ = splits_of(data / "apples")
    labels = np.unique([label for _, label in train], return_inverse=True)[1]
    catalog = read_catalog(data / "apples")
    describer = describer_for(catalog, torch.device("cpu"))
    assert describer is not None
    (scenes,) = describe(catalog, catalog.splits["train"], describer).scenes
    groups, _ = connect(len(train), {"likeness": alike_sets([Scenes(scenes.vectors)], labels)})
    classes = []
    for label in range(labels.max() + 1):
        in_burst = groups == np.bincount(groups[labels == label]).argmax()
        burst, rest = np.flatnonzero(in_burst), np.flatnonzero((labels == label) & ~in_burst)
        classes.append(([train[i] for i in burst], [train[i] for i in rest]))
    return classes


def apples(data: Path, scratch: Path) -> Iterable[Row]:
    train, test = splits_of(data / "apples")
    result = fit(linked(train, scratch / "apples"))
    yield Row("`apples` as it is", result.cross_validated_top1, true_top1(result, test), interval(result))

    rows = [(f"{label}/{path.name}", label, str(number)) for number, (path, label) in enumerate(train)]
    write_table(linked(train, scratch / "numbered"), [("path", "label", "observation_id"), *rows])
    result = fit(scratch / "numbered")
    try:
        promise = f"accepts {choose_threshold(recognizer_for(result).held_out_answers, 0.95).coverage:.0%}"
    except part_mm.PartError:
        promise = "is refused"
    remark = f"{interval(result)}; `--precision 0.95` {promise}"
    name = "With an `observation_id` that differs in every row"
    yield Row(name, result.cross_validated_top1, true_top1(result, test), remark)

    linked(train[::2], scratch / "drawn/train")
    linked(train[1::2], scratch / "drawn/test")
    result = fit(scratch / "drawn")
    remark = str(result).partition("  ")[2] + f"; the test split's is {result.test_top1:.1f}"
    yield Row("A test split that cuts through its bursts", leading(result), true_top1(result, test), remark)

    shuffled = [train[i] for i in np.random.default_rng(0).permutation(len(train))]
    linked(shuffled[33:], scratch / "moved/train")
    linked(test, scratch / "moved/test")
    for path, label in shuffled[:33]:
        new_file(scratch / "moved/test", label, f"moved_{path.name}").symlink_to(path.absolute())
    result = fit(scratch / "moved")
    held_out = make_plan(TrainOptions("demo", str(scratch / "moved"), holdout=0.15))[0].split.holdout
    remark = (
        f"{result.accuracies['test'].photographs} are scored; `train` holds out {len(held_out)} of {len(train) - 33}"
    )
    yield Row("33 training photographs moved into its test split", leading(result), true_top1(result, test), remark)

    labels = np.random.default_rng(0).permutation([label for _, label in train])
    result = fit(linked(zip((path for path, _ in train), labels, strict=True), scratch / "shuffled"))
    yield Row("Random labels on `apples`", result.cross_validated_top1, 100 / len(set(labels)), interval(result))


def bursts(data: Path, scratch: Path) -> Iterable[Row]:
    classes = largest_bursts(data)
    _, test = splits_of(data / "apples")
    result = fit(linked((photo for burst, _ in classes for photo in burst), scratch / "bursts"))
    yield Row("The largest real burst of each class", result.cross_validated_top1, true_top1(result, test))

    random = np.random.default_rng(0)
    photos = []
    for burst, rest in classes:
        photos += burst + [rest[i] for i in random.permutation(len(rest))[: len(burst) // 2]]
    result = fit(linked(photos, scratch / "most"))
    name = "That burst, and half as many other photographs"
    yield Row(name, result.cross_validated_top1, true_top1(result, test), interval(result))

    rows = [("path", "label", "group")]
    for burst, rest in classes:
        for place, (path, label) in enumerate(burst + rest):
            is_in_the_group = place < 0.7 * len(burst + rest)
            rows.append((f"{label}/{path.name}", label, label if is_in_the_group else ""))
    write_table(linked((photo for burst, rest in classes for photo in burst + rest), scratch / "declared"), rows)
    result = fit(scratch / "declared")
    name = "A declared group holds 70% of each class"
    yield Row(name, result.cross_validated_top1, true_top1(result, test), interval(result))

    # Four "classes" of one variety, which nothing but the burst tells apart.
    variety = [path for path, _ in max((burst + rest for burst, rest in classes), key=len)]
    for number, path in enumerate(variety[:40]):
        shoot, frame = divmod(number, 10)
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 10:{10 * shoot:02}:{frame:02}"
        Image.open(path).save(new_file(scratch / "timed", "abcd"[shoot], f"{frame}.jpg"), exif=exif, quality=95)
    yield Row("Each class is one burst, by its EXIF times", fit(scratch / "timed").cross_validated_top1, 25.0)


def observations(data: Path, scratch: Path) -> Iterable[Row]:
    train, test = reshuffled_birds(data)
    rows = [("path", "label", "observation_id")]
    for number, (path, label) in enumerate(train):
        image = Image.open(path)
        for side, (start, end) in enumerate([(0.0, 0.9), (0.1, 1.0)]):
            box = start * image.width, start * image.height, end * image.width, end * image.height
            image.crop(box).save(new_file(scratch / "table", "images", f"{number}_{side}.jpg"), quality=90)
            rows.append((f"images/{number}_{side}.jpg", label, str(number)))
    write_table(scratch / "table", rows)
    result = fit(scratch / "table")
    name = "Two crops of each bird, with an `observation_id` column"
    yield Row(name, result.cross_validated_top1, true_top1(result, test), interval(result))

    result = fit(linked(((scratch / "table" / path, label) for path, label, _ in rows[1:]), scratch / "crops"))
    yield Row("The same without the column", result.cross_validated_top1, true_top1(result, test), interval(result))


def copies(data: Path, scratch: Path) -> Iterable[Row]:
    train, test = reshuffled_birds(data)
    root = scratch / "exported"
    linked(train, root / "train")
    for path, label in train:
        turned = Image.open(path).transpose(Image.Transpose.ROTATE_90)
        turned.save(new_file(root / "train", label, f"turned_{path.name}"), quality=90)
    for path, label in train[:60]:
        mirrored = Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        mirrored.save(new_file(root / "valid", label, path.name), quality=90)
    result = fit(root)
    true = true_top1(result, test)
    yield Row("Each bird beside its 90 degree turn", result.cross_validated_top1, true, interval(result))
    problems = len(part_mm.check(root).audit.problems)
    yield Row("`valid/` holds mirrors of train", result.val_top1, true, f"`check` lists {problems} problems")

    linked(test, scratch / "new")
    for path, label in train:
        Image.open(path).reduce(2).save(new_file(scratch / "new", label, path.name), quality=80)
    figures = part_mm.report(result.checkpoint, scratch / "new", scratch / "report")
    remark = f"{figures['not_scored']} of {len(train)} are left out"
    yield Row("`report` on new birds and half-size copies of train", figures["accuracy"]["top1"], true, remark)


def shoots(data: Path, scratch: Path) -> Iterable[Row]:
    train, test = splits_of(data / "cartons")
    result = part_mm.fit(data / "cartons", scratch / "model", backbone=SMALL, parts=0)
    remark = "Its last line: " + str(result).partition("  ")[2]
    yield Row("`cartons`, whose test split is other shoots", leading(result), true_top1(result, test), remark)

    eight = sorted({label for _, label in train})[:8]
    train, test = ([photo for photo in photos if photo[1] in eight] for photos in (train, test))
    for backbone in SMALL, "resnet18.a1_in1k":
        result = fit(linked(train, scratch / backbone), backbone)
        name = f"Eight of its classes without the test split, on `{backbone}`"
        yield Row(name, result.cross_validated_top1, true_top1(result, test), interval(result))


def backgrounds(data: Path, scratch: Path) -> Iterable[Row]:
    """The classes are random halves of one pool of crows, so only the background tells them apart."""
    birds = [photo for photos in splits_of(data / "birds12") for photo in photos]
    boxes = {data.absolute() / "birds12" / path: box for path, (box, _) in read_landmarks(data / "birds12").items()}
    crows = [path for path, label in birds if "Crow" in label]
    scenes = [*splits_of(data / "apples")[0][::110], *splits_of(data / "cartons")[0][::125]]
    random = np.random.default_rng(0)
    order = random.permutation(len(scenes))
    for number, row in enumerate(random.permutation(len(crows))):
        crow = Image.open(crows[row]).convert("RGB").crop(tuple(boxes[crows[row]]))
        crow.thumbnail((220, 220))
        picture = Image.open(scenes[order[number % 6]][0]).convert("RGB").resize((320, 320))
        picture.paste(crow, tuple(random.integers(0, 320 - np.array(crow.size)).tolist()))
        picture.save(new_file(scratch / "pasted", "ab"[number % 2], f"{number}.jpg"), quality=90)
    result = fit(scratch / "pasted")
    name = "Two random halves of the crows, each on three backgrounds of its own"
    background = part_mm.report(result.checkpoint, scratch / "pasted", scratch / "report")["background"]
    is_warned = background and background["decides_much"]
    yield Row(
        name, result.cross_validated_top1, 50.0, f"The report {'warns' if is_warned else 'is silent'}: {background}"
    )


def watermarked(image: Image.Image) -> Image.Image:
    place, font = (0.55 * image.width, 0.88 * image.height), ImageFont.load_default(image.width // 22)
    ImageDraw.Draw(image).text(place, "(c) all rights kept", "white", font)
    return image


EDITS: dict[str, Callable[[Image.Image, Path], None]] = {
    "jpeg20.jpg": lambda image, path: image.save(path, quality=20),
    "webp30.webp": lambda image, path: image.save(path, quality=30),
    "palette.gif": lambda image, path: image.save(path),
    "grey.jpg": lambda image, path: image.convert("L").save(path),
    "brighter.jpg": lambda image, path: ImageEnhance.Brightness(image).enhance(1.15).save(path),
    "marked.jpg": lambda image, path: watermarked(image).save(path),
}


def edits(data: Path, scratch: Path) -> Iterable[Row]:
    train, test = reshuffled_birds(data)
    root = scratch / "edited"
    linked(train, root / "train")
    linked(test, root / "test")
    for (path, label), edit in zip(train, 12 * list(EDITS), strict=False):
        EDITS[edit](Image.open(path).convert("RGB"), new_file(root / "test", label, f"{path.stem}_{edit}"))
    result = fit(root)
    true = true_top1(result, test)
    unscored = part_mm.load_model(result.checkpoint).card.split.unscored
    found = sum(path.endswith(tuple(EDITS)) for path in unscored)
    name = "Test has training birds as JPEG 20, WebP 30, GIF, grey, brighter or watermarked"
    yield Row(name, leading(result), true, f"{found} of 72 are left out, and {len(unscored) - found} others")

    lacking = test[0][1]
    linked((photo for photo in test if photo[1] != lacking), scratch / "lacking")
    figures = part_mm.report(result.checkpoint, scratch / "lacking", scratch / "report")
    yield Row("`report` on a test split that lacks a class", figures["accuracy"]["top1"], true, figures["notes"][-1])

    for split in "train", "test":
        (root / split / lacking).rename(root / split / "Renamed")
    changes = part_mm.fit(root, scratch / "renamed", from_model=result.checkpoint).changes
    assert changes and changes.top1_after is not None and changes.top1_before is not None
    yield Row("The gain after a class is renamed, by `--from`", changes.top1_after - changes.top1_before, 0.0)


def layout(data: Path, scratch: Path) -> Iterable[Row]:
    root = Path(shutil.copytree(data / "birds12", scratch / "cub"))
    train, test = splits_of(root)
    for number, (_, label) in enumerate(test[::2]):
        shutil.copyfile([path for path, other in train if other == label][number % 30], test[2 * number][0])
    result = fit(root)
    remark = f"{len(part_mm.load_model(result.checkpoint).card.split.unscored)} are left out"
    name = f"CUB's layout, with {len(test[::2])} test files replaced by training ones"
    yield Row(name, leading(result), true_top1(result, test[1::2]), remark)


STOCK = """_base_ = "part_mm::demo.py"
pipeline = [dict(type="LoadImageFromFile"), dict(type="Resize", scale=64), dict(type="PackInputs")]
stock = dict(_delete_=True, type="CustomDataset", pipeline=pipeline)
train_dataloader = dict(dataset=dict(stock, data_root="data/train"))
val_dataloader = test_dataloader = dict(dataset=dict(stock, data_root="data/test"))
"""


def training(data: Path, scratch: Path) -> Iterable[Row]:
    """A small network from a random start, which learns a burst by heart."""
    train, test = splits_of(data / "apples")
    short: dict[str, Any] = dict(size=64, epochs=8)
    outcome = part_mm.train("demo", linked(train, scratch / "bursts"), work_dir=scratch / "run", holdout=0.3, **short)
    held_out = part_mm.load_model(outcome.checkpoint).card.split.holdout
    true = true_top1(outcome, test)
    is_the_same = FineGrainedDataset(str(scratch / "bursts"), "val", holdout=0.3).saved_split.holdout == held_out
    remark = f"MMPretrain's own scripts hold out {'the same' if is_the_same else 'other than these'} {len(held_out)}"
    yield Row("`train` on the undeclared bursts of `apples`", outcome.top1, true, remark)

    linked((photo for photo in train if f"{photo[1]}/{photo[0].name}" not in held_out), scratch / "learned")
    try:
        printed = part_mm.report(outcome.checkpoint, scratch / "learned", scratch / "report")["accuracy"]["top1"]
    except part_mm.PartError:
        printed = None
    yield Row("`report` on photographs that were all learned", printed, true)

    linked(train, scratch / "stock/train")
    linked(test, scratch / "stock/test")
    for path, label in train:
        shutil.copyfile(path, new_file(scratch / "stock/test", label, f"copy_{path.name}"))
    (scratch / "stock.py").write_text(STOCK)
    outcome = part_mm.train(scratch / "stock.py", scratch / "stock", work_dir=scratch / "stock_run", **short)
    remark = f"{len(part_mm.load_model(outcome.checkpoint).card.split.unscored)} are left out"
    name = f"`train` on a `CustomDataset` whose test split has all {len(train)} training files"
    yield Row(name, outcome.top1, true_top1(outcome, test), remark)


def drawn(labels: torch.Tensor, centres: torch.Tensor, noise: float) -> torch.Tensor:
    return centres[labels] + noise * torch.randn(len(labels), centres.shape[1])


def synthetic(data: Path, scratch: Path) -> Iterable[Row]:
    """Embeddings that are drawn at random, for sizes that the real sets lack."""
    torch.manual_seed(0)
    centres = torch.randn(20, 64)
    labels = torch.arange(20).repeat_interleave(1000)
    groups = torch.where(torch.arange(20_000) % 1000 < 900, labels, 20 + torch.arange(20_000))
    solution = solve(dict(drawn=drawn(labels, centres, 2.2)), labels, groups, 20)
    predicted = solution.cross_validated.predicted
    printed = (predicted == labels)[predicted >= 0].float().mean()
    true = (solution.head(solution.neck((drawn(labels, centres, 2.2),))).argmax(1) == labels).float().mean()
    yield Row("Synthetic: one group holds 900 of each class's 1,000", 100 * float(printed), 100 * float(true))

    labels = torch.arange(4).repeat_interleave(torch.tensor([500, 500, 5, 5]))
    new_labels = torch.arange(4).repeat(500)
    scores = []
    for _ in range(20):
        centres = torch.randn(4, 64)
        solution = solve(dict(drawn=drawn(labels, centres, 2.6)), labels, torch.arange(len(labels)), 4)
        right = (solution.cross_validated.predicted == labels).numpy()
        answers = solution.head(solution.neck((drawn(new_labels, centres, 2.6),))).argmax(1)
        scores.append(
            [
                mean_recall(labels.numpy(), right),
                100 * float((answers == new_labels).float().mean()),
                100 * right.mean(),
            ]
        )
    recall, true_recall, top1 = np.mean(scores, 0)
    yield Row("Synthetic: mean recall on classes of 500, 500, 5 and 5", recall, true_recall, f"Top-1 is {top1:.1f}")


CASES: dict[str, Callable[[Path, Path], Iterable[Row]]] = {
    case.__name__: case
    for case in (apples, bursts, shoots, backgrounds, observations, copies, edits, layout, training, synthetic)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    args = parser.parse_args()
    print("| Data | Printed | True | Remarks |\n|---|---|---|---|")
    for case in args.cases:
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            rows = list(CASES[case](args.data, Path(scratch)))
        print(*rows, sep="\n", flush=True)


if __name__ == "__main__":
    main()
