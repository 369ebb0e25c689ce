"""`inputs.json`: the settings and the code that a row of a table was trained with."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import PartError
from ..files import replacing

INPUTS_FORMAT = 1
INPUTS_FILE = "inputs.json"


@dataclass(frozen=True)
class RunInputs:
    """Each value is a digest."""

    settings: str  # of the config, with all that it inherits
    modules: dict[str, str]  # of each of the user's modules, by its name
    part_mm: str  # of our layers and models

    def changes_since(self, earlier: "RunInputs") -> list[str]:
        """What makes this another experiment. An upgrade of part_mm does not."""
        names = sorted(self.modules.keys() | earlier.modules.keys())
        changes = [f"the module {name}" for name in names if self.modules.get(name) != earlier.modules.get(name)]
        if self.settings != earlier.settings:
            changes.append("the config")
        return changes

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(json.dumps({"format_version": INPUTS_FORMAT, **asdict(self)}, indent=1), "utf-8")

    @classmethod
    def load(cls, path: Path) -> "RunInputs":
        try:
            content = json.loads(path.read_bytes())
            if content.pop("format_version") <= INPUTS_FORMAT:
                return cls(**content)
        except (ValueError, KeyError, TypeError) as error:
            raise PartError(f"{path} is not a record that run_table.py wrote ({error!r}).") from None
        raise PartError(f"{path} was written by a newer part_mm. Upgrade part_mm.")
