"""The registered pieces of an `ImageClassifier`."""

from .backbone import PARTResNet
from .branches import PartBranches, ReleasedPartBranches
from .discovery import EvidenceDiscovery, PartDiscovery, ReleasedDiscovery
from .head import ConcatPARTHead, PARTHead
from .neck import RelationNeck
from .pretrained import PARTPretrained

__all__ = [
    "ConcatPARTHead",
    "EvidenceDiscovery",
    "PARTHead",
    "PARTPretrained",
    "PARTResNet",
    "PartBranches",
    "PartDiscovery",
    "RelationNeck",
    "ReleasedDiscovery",
    "ReleasedPartBranches",
]
