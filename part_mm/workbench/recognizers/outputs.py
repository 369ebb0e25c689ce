"""What a model makes of one photograph. It needs no torch, since an export gives the same."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass
class Outputs:
    logits: np.ndarray  # (K,), before the temperature
    embedding: np.ndarray  # (D,), which the classifier reads. An export's is empty
    familiarity: float | None = None  # from 0 to 1, where the model measures it

    @classmethod
    def of_row(cls, row: Mapping[str, np.ndarray]) -> "Outputs":
        """From one photograph's row of the network's named outputs."""
        familiarity = float(row["familiarity"]) if "familiarity" in row else None
        return cls(row["logits"], row.get("embedding", np.zeros(0, np.float32)), familiarity)
