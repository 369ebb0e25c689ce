"""Times part_r50_cub beside a plain PART and MMPretrain's ResNet-50, in turns, on real photographs.

Each contender has a process of its own, so that peak memory and allocator settings stay apart.
"""

import argparse
import copy
import json
import multiprocessing
import platform
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import cv2
import torch
import torch.nn.functional as F
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from mmpretrain.registry import DATASETS, MODELS, OPTIM_WRAPPERS
from PIL import Image

from part_mm.compat.autocast import autocast, fastest_dtype
from part_mm.compat.checkpoints import read_checkpoint
from part_mm.engine import settings
from part_mm.engine.hooks.speed import compile_modules, reuse_freed_memory
from part_mm.models.building import fold_batch_norm
from part_mm.utils.quiet import quietly

sys.path.insert(0, str(Path(__file__).parent))
from plain_part import PlainPART, pil_pipeline

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
Task = Callable[[], Any]


def config(args: argparse.Namespace) -> Any:
    cfg = settings.load_config("part_r50_cub")
    init_default_scope("mmpretrain")
    settings.set_data(cfg, data_root=args.data_root)
    settings.set_size(cfg, args.size)
    settings.set_pretrained(cfg, args.pretrained)
    cfg.train_dataloader.update(batch_size=args.batch_size, num_workers=0)
    cfg.model.data_preprocessor = cfg.data_preprocessor
    return cfg


def batches(cfg: Any) -> list[dict]:
    return list(islice(Runner.build_dataloader(cfg.train_dataloader, seed=0), 8))


def yardstick(task: str, name: str, args: argparse.Namespace) -> Task:
    """A training step or a forward pass of the plain PART, or of the stock ResNet-50."""
    cfg = config(args)
    prepare = MODELS.build(dict(type="ClsDataPreprocessor", **cfg.data_preprocessor))
    data = [
        (prepare(b)["inputs"].contiguous(), torch.cat([s.gt_label for s in b["data_samples"]]))
        for b in batches(cfg)[:2]
    ]
    if name == "plain":
        model: Any = PlainPART(200, None if args.pretrained == "none" else read_checkpoint(args.pretrained))
    else:
        head = dict(type="LinearClsHead", in_channels=2048, num_classes=200)
        pooled = dict(backbone=dict(type="ResNet", depth=50), neck=dict(type="GlobalAveragePooling"), head=head)
        model = MODELS.build(dict(type="ImageClassifier", **pooled))
    model.to(DEVICE).train(task == "train_step")
    optimizer, feed = torch.optim.SGD(model.parameters(), 8e-4, 0.9, weight_decay=5e-4), cycle(data)

    def step() -> None:
        images, labels = (tensor.to(DEVICE) for tensor in next(feed))
        loss = model.loss(images, labels) if name == "plain" else F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    images = data[0][0].to(DEVICE)
    return step if task == "train_step" else torch.no_grad()(lambda: model(images))


def ours(task: str, name: str, args: argparse.Namespace) -> Task:
    """Set up as `part-mm train` and `part-mm predict` do it. `name` lists the flags."""
    cfg = config(args)
    cfg.model.backbone.with_cp = "low-memory" in name
    data, model = batches(cfg), MODELS.build(cfg.model).to(DEVICE)
    with quietly():  # mmengine would log every tensor.
        model.init_weights()
    dtype = torch.float32 if "float32" in name else fastest_dtype(DEVICE)
    images = model.data_preprocessor(copy.deepcopy(data[0]))["inputs"]
    if not ON_GPU:
        reuse_freed_memory()
    if task == "inference":
        fold_batch_norm(model.eval().backbone)
    if "compile" in name:
        compile_modules(model)
    if task == "inference":
        return torch.inference_mode()(lambda: _under(dtype, lambda: model(images)))
    if task == "discovery":
        features = _under(dtype, torch.no_grad()(lambda: model.head.parts.embed(model.backbone(images)[0])))
        return lambda: model.head.parts.discovery(features)
    optimizer = torch.optim.SGD(
        model.parameters(), **{k: v for k, v in cfg.optim_wrapper.optimizer.items() if k != "type"}
    )
    wrapper = OPTIM_WRAPPERS.build(dict(type="AutocastOptimWrapper", optimizer=optimizer, dtype=str(dtype)[6:]))
    feed = cycle(data)
    return lambda: model.train_step(next(feed), wrapper)["loss"].item()


def _under(dtype: torch.dtype, work: Task) -> Any:
    with autocast(DEVICE, dtype):
        return work()


def pipeline(name: str, args: argparse.Namespace) -> Task:
    """Decoding and augmenting 128 images on one core. Ours normalises on the device, inside the timed step."""
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    dataset = DATASETS.build(config(args).train_dataloader.dataset)
    indices = [i * len(dataset) // 128 for i in range(128)]
    if name == "ours":
        return lambda: sum(len(dataset[i]) for i in indices)
    paths, transform = [dataset.get_data_info(i)["img_path"] for i in indices], pil_pipeline(args.size)
    return lambda: sum(len(transform(Image.open(path).convert("RGB"))) for path in paths)


def with_loading(args: argparse.Namespace, steps: int = 300) -> dict[str, float]:
    """Images a second through the real loader, and the share of the time that goes on waiting for it."""
    cfg = config(args)
    size = len(DATASETS.build(cfg.train_dataloader.dataset))
    cfg.train_dataloader.dataset.indices = [i % size for i in range(2 * steps * args.batch_size)]
    cfg.train_dataloader.num_workers = 12
    settings.fit_loaders(cfg, torch.cuda.is_available(), persistent_workers=False)
    model = MODELS.build(cfg.model).to(DEVICE)
    with quietly():  # mmengine would log every tensor.
        model.init_weights()
    optimizer = torch.optim.SGD(model.parameters(), 8e-4, 0.9, weight_decay=5e-4, fused=True)
    wrapper = OPTIM_WRAPPERS.build(dict(type="AutocastOptimWrapper", optimizer=optimizer))
    loader, waits, totals = iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)), [], []
    for _ in range(steps):
        start = time.perf_counter()
        batch = next(loader)
        waits.append(time.perf_counter() - start)
        model.train_step(batch, wrapper)["loss"].item()
        totals.append(time.perf_counter() - start)
    waited, total = sum(waits[steps // 6 :]), sum(totals[steps // 6 :])
    return {"images_per_second": (steps - steps // 6) * args.batch_size / total, "waiting_share": waited / total}


def seconds(work: Task, repeats: int = 1) -> float:
    wait = torch.cuda.synchronize if ON_GPU else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return (time.perf_counter() - start) / repeats


def peak_bytes() -> int:
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return torch.cuda.max_memory_allocated() if ON_GPU else resident


_contender: dict[str, Any] = {}  # in each contender's process


def _enter(task: str, name: str, args: argparse.Namespace) -> None:
    sys.stdout = sys.stderr  # The libraries' logs must stay out of --json.
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    config(args)
    _contender["floor"] = peak_bytes()  # the libraries themselves
    build = ours if name.startswith("ours") else yardstick
    _contender["work"] = pipeline(name, args) if task == "data_pipeline" else build(task, name, args)
    _contender["repeats"] = 10 if ON_GPU and task != "data_pipeline" else 1
    seconds(_contender["work"], _contender["repeats"])


def _turn() -> tuple[float, int]:
    return seconds(_contender["work"], _contender["repeats"]), peak_bytes() - _contender["floor"]


def race(task: str, names: list[str], args: argparse.Namespace) -> dict[str, dict[str, float]]:
    pools = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in names}
    for name, pool in pools.items():
        print(f"{task}: warming up {name}", file=sys.stderr)
        pool.submit(_enter, task, name, args).result()
    rounds = [{name: pool.submit(_turn).result() for name, pool in pools.items()} for _ in range(args.rounds)]
    results, images = {}, 128 if task == "data_pipeline" else args.batch_size
    for name, pool in pools.items():
        pool.shutdown()
        times = [1000 * turns[name][0] / images for turns in rounds]
        results[name] = dict(
            ms=statistics.median(times), min=min(times), max=max(times), peak_gb=rounds[-1][name][1] / 1e9
        )
    return results


def matmul_gflops(dtype: torch.dtype) -> float:
    """The better of a matrix product and the same product as a convolution, which another library computes."""
    n = 8192 if ON_GPU else 2048
    a = torch.randn(n, n, device=DEVICE, dtype=dtype)
    image, kernel = a.view(1, n // 64, 64, n).permute(0, 3, 1, 2), a[..., None, None]
    return max(
        2 * n**3 / seconds(work) / 1e9 for work in (lambda: a @ a, lambda: F.conv2d(image, kernel)) for _ in range(5)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data-root", default="data/CUB_200_2011")
    add(
        "--pretrained", default="hf://timm/resnet50.a1_in1k", help="ResNet-50 weights, or none; mask sizes set the cost"
    )
    add("--batch-size", type=int, default=16 if ON_GPU else 8)
    add("--size", type=int, default=448)
    add("--rounds", type=int, default=5)
    add("--also", nargs="+", default=[], choices=["compile", "low-memory"], help="further contenders")
    add("--json", action="store_true")
    args = parser.parse_args()
    if not Path(args.data_root).exists():
        parser.error(f"there is no {args.data_root}; pass --data-root with real photographs")

    screen, sys.stdout = sys.stdout, sys.stderr  # as in _enter
    models = ["plain", "ours", "ours float32", "stock ResNet-50", *(f"ours {flag}" for flag in args.also)]
    times = {
        "train_step": race("train_step", models, args),
        "inference": race("inference", [name for name in models if "low-memory" not in name], args),
        "data_pipeline": race("data_pipeline", models[:2], args),
    }
    step = times["train_step"]
    summary = {
        "speedup": {task: rows["plain"]["ms"] / rows["ours"]["ms"] for task, rows in times.items()},
        "speedup_float32": {
            task: rows["plain"]["ms"] / rows["ours float32"]["ms"] for task, rows in list(times.items())[:2]
        },
        "memory_ratio": step["ours"]["peak_gb"] / step["plain"]["peak_gb"],
        "discovery_share": race("discovery", ["ours"], args)["ours"]["ms"] / step["ours"]["ms"],
        "matmul_gflops": {str(dtype)[6:]: matmul_gflops(dtype) for dtype in (torch.float32, fastest_dtype(DEVICE))},
        "with_loading": with_loading(args) if ON_GPU else None,
        "setup": {
            "device": torch.cuda.get_device_name()
            if ON_GPU
            else f"{platform.machine()}, {torch.get_num_threads()} threads",
            "precision": str(fastest_dtype(DEVICE))[6:],
            "torch": torch.__version__,
            **{name: getattr(args, name) for name in ("batch_size", "size", "rounds", "pretrained")},
        },
    }
    sys.stdout = screen
    if args.json:
        print(json.dumps({**summary, "per_image": times}, indent=1))
        return
    print("| Task | Contender | ms an image: median (range) | Speed-up | Peak GB |\n|---|---|---|---|---|")
    for task, rows in times.items():
        for name, r in rows.items():
            spread = f"{r['ms']:.2f} ({r['min']:.2f} to {r['max']:.2f})"
            print(f"| {task} | {name} | {spread} | {rows['plain']['ms'] / r['ms']:.2f} | {r['peak_gb']:.2f} |")
    print(*(f"{key}: {value}" for key, value in summary.items()), sep="\n")


if __name__ == "__main__":
    main()
