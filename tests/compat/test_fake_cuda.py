"""A training step's CUDA paths, on tensors that hold no values. It shows mixed devices and waits, not numerics."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from mmengine.hooks import LoggerHook
from mmengine.logging import MessageHub
from mmengine.registry import init_default_scope
from mmpretrain.registry import HOOKS, MODELS
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from part_mm.engine import settings
from part_mm.workbench.recognizers.frozen import SkipRandomWeights
from tests.helpers import samples

# config -> overrides, and how often a step waits for the device: once for the sizes of the parts, or never
KINDS = {
    "part_r50_cub": ({}, 1),
    "part_r50_cub capped": ({"model.head.parts.max_cells": 6}, 0),
    "part_r50_cub low-memory": ({"model.backbone.with_cp": True}, 1),
    "part_r50_cub views": ({"model.type": "PartViewClassifier"}, 1),
    "released/part_r50_cub": ({}, 0),
    "ablations/baseline": ({}, 0),
    "ablations/global_sine": ({}, 0),
    "ablations/concat": ({}, 1),
    "modern/part_r50_cub": ({}, 1),
    "prototypes/learned": ({}, 1),
    "own_photos_small": ({"model.backbone.img_size": 56}, 1),
}
_NOT_PER_STEP = ("checkpoint", "logger", "timer", "param_scheduler", "sampler_seed", "visualization", "reseed")


class BlockingCopies(TorchDispatchMode):
    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if (
            func is torch.ops.aten._to_copy.default
            and args[0].device != result.device
            and not kwargs.get("non_blocking")
        ):
            self.waits.append(f"copy to {result.device}")
        return result


@contextmanager
def counting(monkeypatch):
    """Reads of a value give 3: as a size, it is one that every grid here can hold."""
    waits = []

    def read(name, value):
        def stub(tensor):
            waits.extend([name] * (not tensor.is_cpu))
            return value(tensor)

        return stub

    def threes(shape):
        return [threes(shape[1:]) for _ in range(shape[0])] if shape else 3

    with monkeypatch.context() as patch, BlockingCopies(waits):
        for kind in FakeTensor, torch.Tensor:
            patch.setattr(kind, "item", read("item", lambda tensor: 3))
            patch.setattr(kind, "tolist", read("tolist", lambda tensor: threes(tensor.shape)))
        yield waits


def built(kind):
    cfg = settings.load_config(kind.split()[0])
    cfg.merge_from_dict(
        {**KINDS[kind][0], **({"model.backbone.depth": 18} if cfg.model.backbone.type == "PARTResNet" else {})}
    )
    init_default_scope("mmpretrain")
    with SkipRandomWeights():
        model = MODELS.build(dict(**cfg.model, data_preprocessor=cfg.data_preprocessor))
    return cfg, model.to("meta").train()


def onto_fake_cuda(model, mode):
    for module in model.modules():
        for store in module._parameters, module._buffers:
            store.update(
                {
                    name: FakeTensor(mode, value.detach(), torch.device("cuda:0"))
                    for name, value in store.items()
                    if value is not None
                }
            )
    model.data_preprocessor._device = torch.device("cuda:0")


@pytest.mark.skipif(torch.__version__ < "2.14", reason="torch 2.9's fake CUDA device still calls the real driver")
@pytest.mark.parametrize("kind", KINDS)
def test_a_step_stays_on_the_device_and_seldom_waits(kind, monkeypatch):
    cfg, model = built(kind)
    hooks = [HOOKS.build(hook) for name, hook in cfg.default_hooks.items() if name not in (*_NOT_PER_STEP, "refit")]
    hub = MessageHub.get_instance(kind)
    runner = SimpleNamespace(
        model=model, hooks=[LoggerHook(20)], train_dataloader=range(99), message_hub=hub, epoch=0, max_epochs=9
    )
    speed, labelled = next(hook for hook in hooks if type(hook).__name__ == "SpeedHook"), samples([0, 1, 2, 3])
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, torch.no_grad():
        onto_fake_cuda(model, mode)
        speed.before_train(runner)
        for i, sample in enumerate(labelled):
            sample.set_metainfo(dict(sample_idx=i))
        batch = dict(inputs=torch.zeros(4, 3, 56, 56, dtype=torch.uint8), data_samples=labelled)
        with counting(monkeypatch) as waits:
            speed.before_train_iter(runner, 0, batch)
            loss, logged = model.parse_losses(model(**model.data_preprocessor(batch, True), mode="loss"))
            for hook in hooks:
                hook.after_train_iter(runner, batch_idx=0, data_batch=batch, outputs=logged)
    assert loss.device.type == "cuda"
    assert waits == ["tolist"] * KINDS[kind][1]


@pytest.mark.parametrize("kind", KINDS)
def test_the_backward_pass_of_the_gpus_paths_reaches_every_parameter(kind, monkeypatch):
    _, model = built(kind)
    labelled = samples(torch.zeros(4, 1, dtype=torch.long, device="meta"))
    with counting(monkeypatch):
        model.parse_losses(model.loss(torch.zeros(4, 3, 56, 56, device="meta"), labelled))[0].backward()
    assert [name for name, p in model.named_parameters() if p.requires_grad and p.grad is None] == []
