"""Given a config and `pretrained=True`, MMPretrain 1.2's `get_model` returns an untrained model without a word."""

import functools
import sys
from typing import Any

from .hub import UNPUBLISHED, refuse_unpublished


def refuse_untrained_models() -> None:
    """For models with our head. The name is replaced wherever it has been imported already."""
    from mmpretrain.apis import model as zoo

    original = zoo.get_model
    if hasattr(original, "__wrapped__"):
        return

    @functools.wraps(original)
    def get_model(model: Any, pretrained: Any = False, *args: Any, **kwargs: Any) -> Any:
        built = original(model, pretrained, *args, **kwargs)
        is_ours = type(getattr(built, "head", None)).__module__.startswith("part_mm.")
        if pretrained is True and is_ours and not built._config.get("load_from"):
            refuse_unpublished(UNPUBLISHED + str(built._config.filename or "that config"))
        return built

    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("get_model") is original:
            module.__dict__["get_model"] = get_model
