"""The `hf://OWNER/REPO[@REVISION][/FILE]` scheme, which mmengine 0.10 lacks, and one for weights that do not exist."""

import tempfile
from pathlib import Path
from typing import Any, NoReturn

from ..utils.errors import CannotDownload, PartError

UNPUBLISHED = "unpublished://"
# The weights that our configs and `fit` use, so that a later upload changes no result.
REVISIONS = {
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
}


def require_usable_cache(name: str) -> None:
    """After a failed download. The client's own error would blame the network."""
    from huggingface_hub import constants

    try:
        Path(constants.HF_HUB_CACHE).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=constants.HF_HUB_CACHE) as probe:
            probe.write(bytes(2**20))
    except OSError as error:
        raise CannotDownload(
            f"Cannot store {name} in {constants.HF_HUB_CACHE}: {error.strerror}. Set HF_HOME to a folder that can be "
            "written, and has room."
        ) from None


def load_from_hub(filename: str, map_location: Any = None) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    pieces = filename.removeprefix("hf://").split("/", 2)
    repo, _, revision = "/".join(pieces[:2]).partition("@")
    file = pieces[2] if len(pieces) > 2 else "model.safetensors"
    try:
        path = hf_hub_download(repo, file, revision=revision or REVISIONS.get(repo))
    except Exception as error:  # The client blames the connection for a refusal too, so name both causes.
        require_usable_cache(filename)
        raise PartError(
            f"Cannot download {filename} ({type(error).__name__}): "
            "the name is wrong, or Hugging Face is out of reach or does not serve it here."
        ) from error
    return load_file(path)


def refuse_unpublished(filename: str, map_location: Any = None) -> NoReturn:
    """Stands as the zoo's weights. Given none, MMPretrain 1.2's `get_model` returns an untrained model."""
    name = filename.removeprefix(UNPUBLISHED)
    raise PartError(
        f"No trained weights are published for {name}. Train them with `part-mm train`, or convert the authors' with "
        f"`part-mm convert`, then pass pretrained='model.pth'. For an untrained model, pass pretrained=False."
    )
