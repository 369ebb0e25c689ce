"""Refits the global classifier in closed form when training ends. A short run leaves it under-trained."""

from typing import Any

import torch
from mmengine.dataset import Compose
from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS

from ...compat.autocast import autocast
from ...compat.runner import bare_model
from ...datasets.images import UnreadableImage
from ...datasets.wrapping import innermost
from ...errors import PartError
from ...inference.batching import iter_features
from ...layers.discriminant import Moments, discriminant
from .model_file import averaged_weights


@HOOKS.register_module()
class RefitHook(Hook):
    """Replaces `head.fc` by LDA on the training images' embeddings, seen as at test time.

    It acts after the last epoch, before that epoch's checkpoint and validation.

    Args:
        required: Refuse a run that cannot be refitted. With False, it is trained without the refit, after a warning.
    """

    priority = "LOW"  # after SyncBuffersHook, so that every process has the same model

    def __init__(self, shrinkage: float = 0.5, required: bool = True) -> None:
        if not 0 < shrinkage <= 1:
            raise PartError(f"shrinkage={shrinkage} must be above 0 and at most 1.")
        self.shrinkage = shrinkage
        self.required = required
        self.possible = True

    def before_train(self, runner: Any) -> None:
        classifier = getattr(bare_model(runner).head, "fc", None)
        self.possible = getattr(classifier, "bias", None) is not None and bool(runner.cfg.get("test_dataloader"))
        if self.possible:
            return
        needs = "RefitHook needs model.head.bias=True, and a test_dataloader for its view of the images."
        if self.required:
            raise PartError(needs)
        runner.logger.warning(f"The classifier will not be refitted. {needs}")

    def after_train_epoch(self, runner: Any) -> None:
        if self.possible and self.is_last_train_epoch(runner):
            runner.logger.info("Refitting the classifier, in one more pass over the training images")
            fc = bare_model(runner).head.fc
            with torch.no_grad(), averaged_weights(runner):
                weight, bias = discriminant(self._moments(runner), self.shrinkage)
                fc.weight.copy_(weight)
                fc.bias.copy_(bias)

    def _moments(self, runner: Any) -> Moments:
        dataset, model = innermost(runner.train_dataloader.dataset), bare_model(runner).eval()
        pipeline = Compose(innermost(runner.cfg.test_dataloader.dataset).pipeline)

        def embed(packed: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
            inputs = model.data_preprocessor({"inputs": torch.stack([each["inputs"] for each in packed])})["inputs"]
            with autocast(inputs.device, getattr(runner.optim_wrapper, "dtype", torch.float32)):
                return {"embedding": model.extract_feat(inputs, "pre_logits").float()}

        moments = Moments(*model.head.fc.weight.shape)
        own = (dataset.get_data_info(i) for i in range(runner.rank, len(dataset), runner.world_size))
        for info, found in iter_features(own, pipeline, embed, runner.cfg.test_dataloader.batch_size):
            if isinstance(found, UnreadableImage):
                raise found
            moments.add(torch.from_numpy(found["embedding"])[None], torch.tensor([info["gt_label"]]))
        for sums in moments.counts, moments.sums, moments.products:
            all_reduce(sums)
        return moments
