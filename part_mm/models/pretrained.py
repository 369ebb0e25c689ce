"""Starting weights: one file initialises the backbone and the convolution that makes X^p."""

from typing import Any

from mmengine.logging import print_log
from mmengine.registry import WEIGHT_INITIALIZERS

from ..compat.checkpoints import read_checkpoint, weights_of
from ..compat.strict import load_weights
from ..layers.resnet import xp_weights
from ..utils.errors import PartError
from ..utils.versions import MODEL_FORMAT, is_ours
from .backbone import PARTResNet
from .building import parts_of
from .families import backbone_weights, find_family
from .key_maps import with_positions_for, within


@WEIGHT_INITIALIZERS.register_module()  # in mmengine's own registry, since `init_weights` may be called in no scope
class PARTPretrained:
    """The `init_cfg` of the whole `ImageClassifier`.

    Args:
        checkpoint: An `hf://` name, a URL or a file: a backbone's weights from timm, torchvision or
            MMPretrain, DINOv2's, or an earlier `model.pth`, whose classifier is left out. None starts at random.
    """

    def __init__(self, checkpoint: str | None = None) -> None:
        self.checkpoint = checkpoint

    def __call__(self, model: Any) -> None:
        if self.checkpoint is None:
            return
        own = model.backbone.init_cfg
        if isinstance(own, dict) and own.get("type") == "Pretrained":
            raise PartError("Both model.init_cfg and model.backbone.init_cfg name weights. Pass --pretrained alone.")
        try:
            self._load(model, read_checkpoint(self.checkpoint))
        except PartError as error:
            raise PartError(
                f"Cannot start from {self.checkpoint}. {error} Choose other weights with --pretrained "
                "hf://REPO or --pretrained FILE, or start at random with --pretrained none."
            ) from error
        model.backbone.is_init = True  # or mmengine would go on to initialise it at random
        print_log(f"Loaded pretrained weights from {self.checkpoint}", "current")

    def _load(self, model: Any, checkpoint: dict[str, Any]) -> None:
        state = weights_of(checkpoint)
        if is_ours(checkpoint):
            MODEL_FORMAT.require_known(checkpoint["format_version"], self.checkpoint)
            state.update(checkpoint.get("part_finder", {}))
            model.seen = checkpoint.get("seen")  # for ModelFileHook
            if model.neck is not None:
                load_weights(model.neck, within(state, "neck."))
        backbone, family = backbone_weights(state), find_family(state)
        if family and family.training:
            backbone = family.training.rename(backbone)
        if (positions := getattr(model.backbone, "pos_embed", None)) is not None:
            backbone = with_positions_for(backbone, positions, getattr(model.backbone, "num_extra_tokens", 1))
        embed = within(state, "head.parts.embed.")
        if isinstance(model.backbone, PARTResNet):
            embed = embed or xp_weights(backbone)
        elif hasattr(model.backbone, "timm_model") and not within(backbone, "timm_model."):
            backbone = {f"timm_model.{key}": value for key, value in backbone.items()}
        expected = model.backbone.state_dict()
        classifier = ("fc.", "head.", "classifier.")
        kept = (k for k in backbone if k in expected or not k.removeprefix("timm_model.").startswith(classifier))
        load_weights(model.backbone, {key: backbone[key] for key in kept})
        if embed and parts_of(model) is not None:
            load_weights(model.head.parts.embed, embed)
