"""Three optimiser steps of `released/part_r50_cub` against those that the authors' code took."""

import json
import re
import runpy

import numpy as np
import pytest
import torch
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmpretrain.registry import MODELS

from part_mm.engine.converting import _their_name
from part_mm.engine.settings import load_config
from tests import reference
from tests.helpers import SHARED, needs_shared, samples

pytestmark = needs_shared
STAND_INS = SHARED / "released-checkpoint"


def their_name(name):
    """Part i's branch is laid out as the global one is, under names that carry i."""
    in_branch = re.match(r"head\.parts\.branches\.(\d)\.(.*)", name)
    if not in_branch:
        return _their_name(name)
    part, rest = int(in_branch[1]) + 1, in_branch[2]
    module, _, inside = _their_name(f"head.{rest}" if rest.startswith("fc.") else f"neck.{rest}").partition(".")
    if module == "transformer_g":
        return f"transformer_p{min(part, 3)}.{inside}"
    return f"{module}{part}.{inside}"


def released_model(cfg):
    cfg.merge_from_dict({"model.neck.dropout": 0.0, "model.head.parts.dropout": 0.0})
    init_default_scope("mmpretrain")
    model = MODELS.build(cfg.model).double().train()
    third, fourth = (branch.transformer for branch in model.head.parts.branches[2:])
    fourth.layers, fourth.norm = third.layers, third.norm  # as in the authors' code
    synthetic = runpy.run_path(str(STAND_INS / "synthesize.py"))["state_dict"]("resnet50", 0)
    theirs = {key.removeprefix("module."): value for key, value in synthetic.items()}
    model.load_state_dict({name: theirs[their_name(name)] for name in model.state_dict()})
    return model


def images_and_labels():
    random = np.random.RandomState(0)
    coarse = random.normal(0, 1, (4, 3, 8, 8)).repeat(16, axis=2).repeat(16, axis=3)
    noise = random.normal(0, 0.3, (4, 3, 128, 128))
    return torch.from_numpy(coarse + noise).float().double(), random.randint(0, 200, 4).tolist()


def norms(tensors, groups):
    """The L2 norm of each group, from tensors under our names."""
    squares = {their_name(name): tensor.square().sum().item() for name, tensor in tensors.items()}
    return {group: sum(s for name, s in squares.items() if name.startswith(f"{group}.")) ** 0.5 for group in groups}


def test_three_steps_match_the_authors_code():
    expected = json.loads((STAND_INS / "training_step.json").read_text())
    tolerance = expected["relative_tolerance"]
    cfg = load_config("released/part_r50_cub")
    model = released_model(cfg)
    optimizer = build_optim_wrapper(model, {**cfg.optim_wrapper, "dtype": "float32"})  # that is, no autocast
    images, labels = images_and_labels()
    assert labels == expected["labels"]
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    start = {name: parameter.detach().clone() for name, parameter in trained.items()}
    part_logits = []
    model.head.parts.register_forward_hook(lambda module, inputs, outputs: part_logits.append(outputs[0]))

    for step in expected["steps"]:
        batch = samples(labels)
        losses = model.loss(images, batch)
        assert [sample.part_masks.sum((1, 2)).tolist() for sample in batch] == step["mask_cells"]
        assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(
            {name: step[name] for name in ("loss_global", "loss_parts")}, rel=tolerance
        )
        each_part = [reference.smoothed_cross_entropy(x, torch.eye(200)[labels]).item() for x in part_logits[-1]]
        assert each_part == pytest.approx(step["loss_of_each_part"], rel=tolerance)

        optimizer.backward(model.parse_losses(losses)[0])
        gradients = {name: parameter.grad for name, parameter in trained.items()}
        assert norms(gradients, step["gradient_norms"]) == pytest.approx(step["gradient_norms"], rel=tolerance)
        optimizer.step()
        optimizer.zero_grad()

    changes = {name: parameter.detach() - start[name] for name, parameter in trained.items()}
    assert norms(changes, expected["weight_change_norms"]) == pytest.approx(
        expected["weight_change_norms"], rel=tolerance
    )
