"""Discoveries whose masks are soft, and carry gradients."""

import pytest
import torch
from mmpretrain.registry import MODELS

import part_mm
from part_mm.layers.discovery import Parts, hard_masks, mask_boxes
from part_mm.utils.errors import PartError
from part_mm.workbench.recognizers.prototypes import Prototypes
from tests.helpers import photo, quick_train, samples, small_model, weights

PROTOTYPES = {"model.head.parts.discovery": dict(_delete_=True, type="PrototypeDiscovery", num_parts=2)}


@MODELS.register_module(force=True)
class OneLearnedOneEmpty(torch.nn.Module):
    num_parts = 2

    def __init__(self, channels, num_classes):
        super().__init__()
        self.conv, self.spare = torch.nn.Conv2d(channels, 1, 1), torch.nn.Parameter(torch.ones(()))

    def forward(self, features, labels=None):
        masks = torch.cat([self.conv(features).sigmoid(), torch.zeros_like(features[:, :1])], 1)
        return Parts(masks, mask_boxes(hard_masks(masks)), masks, torch.zeros(len(masks), dtype=torch.bool))

    def losses(self, parts):
        return {"spare": 3 * self.spare}


def test_a_soft_mask_gets_the_branchs_gradient_and_an_empty_one_gives_no_nan():
    model = small_model({"model.head.parts.discovery": dict(_delete_=True, type="OneLearnedOneEmpty")}).train()
    losses = model.loss(torch.randn(4, 3, 48, 48), samples([0, 1, 2, 3]))
    model.parse_losses(losses)[0].backward()
    discovery = model.head.parts.discovery
    assert (losses["loss_spare"], discovery.spare.grad) == (3, 3)
    assert discovery.conv.weight.grad.abs().sum() > 0
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.requires_grad)


def test_prototypes_learn_to_copy_a_teacher():
    discovery = MODELS.build(dict(type="PrototypeDiscovery", channels=16, num_classes=3, num_parts=2))
    truth, looks = torch.randint(3, (8, 6, 6)), torch.randn(3, 16)
    features = looks[truth].permute(0, 3, 1, 2) + 5 * torch.randn(8, 16, 1, 1)  # Each image has a class of its own.
    optimiser = torch.optim.SGD(discovery.parameters(), 8e-4, momentum=0.9)
    for _ in range(100):
        discovery.taught = torch.nn.functional.one_hot(truth).permute(0, 3, 1, 2).float()
        parts = discovery(features)
        optimiser.zero_grad()
        discovery.losses(parts)["teacher"].backward()
        optimiser.step()
    assert torch.equal(
        hard_masks(discovery.eval()(features).masks), truth[:, None] == torch.tensor([1, 2]).view(2, 1, 1)
    )


def test_a_run_with_a_teacher_needs_none_afterwards(tiny, tinted, tmp_path, monkeypatch):
    parts = Prototypes(torch.nn.functional.pad(torch.zeros(128), (0, 1), value=1), torch.eye(128)[:2])
    monkeypatch.setattr(
        "part_mm.workbench.fitting.finding_parts.steady_parts", lambda *_: parts
    )  # Random weights have none.
    teacher = part_mm.fit(tinted, "teacher", backbone="tiny-dino", parts=2).checkpoint
    taught = {**PROTOTYPES, "default_hooks.teacher": dict(type="PartTeacherHook", teacher=str(teacher))}
    alone, with_teacher = (
        quick_train(tinted, tmp_path / str(len(o)), epochs=1, cfg_options=o) for o in (PROTOTYPES, taught)
    )
    assert not torch.equal(
        weights(alone.checkpoint)["head.fc.weight"], weights(with_teacher.checkpoint)["head.fc.weight"]
    )
    with pytest.raises(PartError, match="as many parts"):
        quick_train(tinted, tmp_path / "three", cfg_options={**taught, "model.head.parts.discovery.num_parts": 3})
    teacher.unlink()
    assert part_mm.find_parts(with_teacher.checkpoint, photo(), channels="BGR")[0].shape == (48, 64)
