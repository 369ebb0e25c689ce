"""The registered pieces of an `ImageClassifier`."""

from .backbone import PARTResNet
from .branches import PartBranches, ReleasedPartBranches
from .discovery import EvidenceDiscovery, PartDiscovery, ReleasedDiscovery
from .frozen import FrozenBackbones
from .head import ConcatPARTHead, PARTHead
from .neck import RelationNeck
from .pretrained import PARTPretrained
from .prototype_discovery import PrototypeDiscovery
from .ridge_head import BlendNeck, RidgeHead
from .views import PartViewClassifier

__all__ = [
    "BlendNeck",
    "ConcatPARTHead",
    "EvidenceDiscovery",
    "FrozenBackbones",
    "PARTHead",
    "PARTPretrained",
    "PARTResNet",
    "PartBranches",
    "PartDiscovery",
    "PartViewClassifier",
    "PrototypeDiscovery",
    "RelationNeck",
    "ReleasedDiscovery",
    "ReleasedPartBranches",
    "RidgeHead",
]
