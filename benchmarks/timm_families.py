"""Compares `fit`'s build of each of timm's families with timm's own, at random weights. It downloads nothing.

python benchmarks/timm_families.py [NAME...]

By default it takes one model of each of timm's modules, and every model whose code asks whether it is pretrained.
"""

import inspect
import re
import sys
from unittest.mock import patch

import timm
import torch

from part_mm.models.families import IMAGENET
from part_mm.workbench.recognizers.published import load_network

TOLERANCE = 1e-4
_SIZES = ("atto", "femto", "pico", "nano", "xxs", "tiny", "xs", "small", "_s", "18", "b0", "_t", "050", "base")


def smallest_by_name(names: list[str]) -> str:
    return min(names, key=lambda name: next((i for i, word in enumerate(_SIZES) if word in name), len(_SIZES)))


def default_names() -> list[str]:
    names = []
    for module in timm.list_modules():
        models = [name for name in timm.list_models(module=module) if timm.is_model_pretrained(name)]
        names += [smallest_by_name(models)] if models else []
        names += [
            name
            for name in models
            if re.search(r"if (not )?pretrained", inspect.getsource(timm.model_entrypoint(name)))
        ]
    return list(dict.fromkeys(names))


@torch.no_grad()
def gap(name: str) -> float:
    """The largest difference between the two outputs, as a share of the largest output."""
    with patch("timm.models._builder.load_pretrained"), patch("timm.models._builder.load_custom_pretrained"):
        torch.manual_seed(0)
        ours, arguments = load_network(name)
        torch.manual_seed(0)
        theirs = timm.create_model(name, pretrained=True, num_classes=0).eval()
    pixels = 255 * torch.rand(1, 3, arguments["size"], arguments["size"])

    def normalised(mean: object, std: object) -> torch.Tensor:
        return (pixels - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]

    expected = theirs(normalised(arguments["mean"], arguments["std"]))
    return float((ours(normalised(*IMAGENET)) - expected).abs().max() / expected.abs().max())


if __name__ == "__main__":
    names, differing = sys.argv[1:] or default_names(), []
    for name in names:
        try:
            outcome = f"{(found := gap(name)):.1e}"
        except Exception as error:
            outcome, found = f"{type(error).__name__}: {error}", float("inf")
        differing += [] if found <= TOLERANCE else [name]
        print(name, outcome, flush=True)
    print(f"timm {timm.__version__}: {len(names) - len(differing)} of {len(names)} agree. Differing: {differing}")
