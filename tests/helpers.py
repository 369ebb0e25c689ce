"""Small models, data and commands for the tests."""

import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.registry import init_default_scope
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample

from part_mm.engine.options import TrainOptions
from part_mm.engine.settings import load_config, set_classes
from part_mm.engine.training import make_plan, set_up, train
from part_mm.photos.images import write_image
from part_mm.utils.folders import make_folder

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(),
    reason="it needs real annotation files or the authors' figures, which we may not commit",
)
_NO_GPU = "this is the CUDA case of a test whose CPU case runs, and there is no GPU (see benchmarks/gpu.sh)"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason=_NO_GPU))]


def small_model(overrides=None, classes=5):
    cfg = load_config("demo")
    cfg.merge_from_dict({"model.neck.zero_init": False, "model.head.parts.zero_init": False, **(overrides or {})})
    set_classes(cfg, classes)
    init_default_scope("mmpretrain")
    return MODELS.build(dict(**cfg.model, data_preprocessor=cfg.data_preprocessor))


def samples(labels):
    return [DataSample().set_gt_label(label) for label in labels]


def quick_train(data, work_dir, config="demo", **flags):
    flags = {"size": 32, "epochs": 2, "dtype": "float32", **flags}
    return train(TrainOptions(config, str(data), work_dir=str(work_dir), **flags))


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def assert_same_weights(a, b, prefix=""):
    a, b = ({key: value for key, value in weights(path).items() if key.startswith(prefix)} for path in (a, b))
    torch.testing.assert_close(a, b, rtol=0, atol=0)


def photo(seed=0, height=48, width=64):
    """A smooth synthetic image that differs from seed to seed."""
    patches = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), dtype=np.uint8)
    return cv2.resize(patches, (width, height), interpolation=cv2.INTER_CUBIC)


def write_photos(root, names, first_seed=0):
    for seed, name in enumerate(names, first_seed):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(path.suffix.lower(), photo(seed))[1].tobytes())
    return root


def environment(**variables):
    return {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", **variables}


def run(*command, cwd=None, without_warnings=False, **variables):
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    if without_warnings:
        assert not [line for line in (done.stdout + done.stderr).splitlines() if "warning" in line.lower()]
    return done.stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def edited(checkpoint, **fields):
    """A copy of a checkpoint, in the working directory, with other fields."""
    torch.save({**torch.load(checkpoint, weights_only=True), **fields}, "edited.pth")
    return "edited.pth"


TINTS = {"blue": (170, 0, 0), "green": (0, 170, 0), "red": (0, 0, 170), "yellow": (0, 170, 170)}


def write_tinted(root, counts, tints=TINTS, first_seed=0):
    """Classes told by their tint, as root/SPLIT/CLASS/N.png."""
    seeds = itertools.count(first_seed)
    for (split, count), (name, tint) in itertools.product(counts.items(), tints.items()):
        for _ in range(count):
            seed = next(seeds)
            write_image(root / split / name / f"{seed}.png", photo(seed) // 3 + np.uint8(tint))
    return root


def write_cub(root, birds):
    """`birds` in CUB's layout, with boxes and keypoints that are made up."""
    files = sorted(birds.glob("*/*/*.png"))
    classes = [f"{k:03}.{name.replace(' ', '_')}" for k, name in enumerate(sorted({f.parent.name for f in files}), 1)]
    lists = {
        name: [] for name in ("images", "image_class_labels", "train_test_split", "bounding_boxes", "parts/part_locs")
    }
    for key, file in enumerate(files, 1):
        folder = next(name for name in classes if name[4:] == file.parent.name.replace(" ", "_"))
        (root / "images" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / "images" / folder / f"{key}.png")
        values = (
            f"{folder}/{key}.png",
            int(folder[:3]),
            int(file.parts[-3] == "train"),
            "30 30 70 70",
            f"1 40 50 1\n{key} 2 80 70 1",
        )
        for lines, value in zip(lists.values(), values, strict=True):
            lines.append(f"{key} {value}\n")
    (root / "parts").mkdir()
    for name, lines in {**lists, "classes": [f"{k} {name}\n" for k, name in enumerate(classes, 1)]}.items():
        (root / f"{name}.txt").write_text("".join(lines))
    return root


TINY_VIT = {
    "model.backbone.arch": dict(_delete_=True, embed_dims=64, num_layers=2, num_heads=2, feedforward_channels=32),
    "model.neck": dict(in_channels=64, channels=64, ffn_channels=32),
    "model.head": dict(in_channels=64, parts=dict(ffn_channels=16)),
    "optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult": 1.0,
}


def onnx_example():
    """The docs' script, which must do without torch."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/shipping.md").read_text(), re.DOTALL)
    return "import sys; sys.modules['torch'] = None\n" + next(block for block in blocks if "onnxruntime" in block)


def require_dinov2():
    import huggingface_hub

    from part_mm.models.families import FAMILIES

    frozen = FAMILIES["dinov2-small"].frozen
    try:
        huggingface_hub.hf_hub_download(frozen.repo, "model.safetensors", revision=frozen.revision)
    except Exception as error:
        pytest.skip(f"{frozen.repo} cannot be downloaded: {type(error).__name__}")


def write_week(root):
    """`photos`, with one wrong label, whose path is returned, and `new`: known tints, strangers and a bad file."""
    write_tinted(root / "photos", dict(train=16, test=4), {**TINTS, "<b>violet": (170, 0, 170)})
    write_image(root / "photos/train/green/wrong.png", photo(900) // 3 + np.uint8(TINTS["blue"]))
    paths = sorted(path.relative_to(root / "photos") for path in root.glob("photos/*/*/*"))
    rows = [f"{path},{path.parts[1]},{path.parts[0]},{i}\n" for i, path in enumerate(paths)]  # None is of a burst.
    (root / "photos/labels.csv").write_text("".join(["path,label,split,group\n", *rows]))
    write_tinted(root / "new", dict(known=2), first_seed=500)
    stripes = np.indices((48, 64)).sum(0)[..., None] // 4 % 2 * 200
    for i in range(6):
        write_image(root / f"new/stripes/{i}.png", np.uint8(stripes + photo(600 + i) // 5))
    (root / "new/notes.jpg").touch()
    return "train/green/wrong.png"


OVERLAPPING = {"amber": (20, 70, 110), "olive": (20, 90, 70), "rust": (30, 45, 105), "teal": (85, 85, 40)}


def write_overlapping(root, counts, seed=0):
    """Classes whose tints overlap, so that about one answer in four is wrong. `counts`: split -> each class's size."""
    random = np.random.default_rng(seed)
    for split, sizes in counts.items():
        for (name, tint), size in zip(OVERLAPPING.items(), sizes, strict=True):
            for i in range(size):
                pixels = photo(random.integers(2**31)) / 2 + random.normal(tint, 14)
                write_image(root / split / name / f"{i}.png", pixels.clip(0, 255).astype(np.uint8))
    return root


def textured(seed):
    """A synthetic image of 240 x 320 px with corners to match, and colours of its own."""
    random = np.random.default_rng(seed)
    palette = random.integers(0, 256, (6, 3))
    image = np.full((240, 320, 3), palette[0], np.uint8)
    for _ in range(150):
        corners = random.integers(0, (320, 240)) + random.integers(-25, 25, (3, 2))
        cv2.fillPoly(image, [corners], palette[random.integers(6)].tolist())
    return cv2.GaussianBlur(image, (0, 0), 0.8)


def prepare(options):
    """The planned config, with its work directory and split in place."""
    plan, _ = make_plan(options)
    return set_up(plan, make_folder(plan.work_dir, plan.numbered)[0])


def written(name, text):
    Path(name).write_text(text)
    return name
