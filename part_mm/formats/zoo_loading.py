"""One of our checkpoints under a config of MMPretrain's model zoo."""

from collections.abc import Callable
from typing import Any

from mmengine.config import Config

from ..compat.checkpoints import read_checkpoint
from ..compat.strict import load_weights
from ..datasets.wrapping import dataset_under_test
from ..models.configs import backbone_of, colours_of, set_class_count, set_normalisation
from ..utils.errors import PartError
from ..utils.nested import flattened
from ..utils.versions import is_ours
from .agreement import require_same_model
from .model_file import ModelFile


def load_under(config: Config, source: Any, build: Callable[[Config], Any]) -> Any:
    """The config's model, with the checkpoint's weights, classes and view of a photograph. None if it is not ours."""
    if not str(source).endswith(".pth"):
        return None
    checkpoint = read_checkpoint(source)
    if not is_ours(checkpoint):
        return None
    stored = ModelFile.read_from(checkpoint, source)
    set_class_count(config.model, len(stored.card.classes))
    if "num_classes" in colours_of(config):
        colours_of(config)["num_classes"] = len(stored.card.classes)
    if "img_size" in backbone_of(config) and "img_size" in backbone_of(stored.card.config):
        backbone_of(config)["img_size"] = backbone_of(stored.card.config)["img_size"]
    if steps := stored.card.preprocessing:
        set_normalisation(config, steps.mean, steps.std)
        dataset = {"type": "FineGrainedDataset", **dataset_under_test(config), "pipeline": steps.pipeline()}
        loader = config.get("test_dataloader") or {}
        config.test_dataloader = {**loader, "dataset": dataset}
    elif flattened(dataset_under_test(config).get("pipeline")) != flattened(stored.card.dataset.get("pipeline")):
        raise PartError(f"{source} has a test pipeline of its own. Use the config that is saved beside it.")

    model = build(config)
    load_weights(model, stored.state_for(model))
    require_same_model(stored, model._config.to_dict(), source)
    model._dataset_meta = {"classes": stored.card.classes}
    return model
