"""The version of everything that we store, and the reading and writing of JSON records. See docs/formats.md."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from .errors import PartError
from .files import replacing

T = TypeVar("T")


class Format(NamedTuple):
    version: int
    what: str  # for messages

    def stamped(self, content: Mapping[str, Any]) -> dict[str, Any]:
        return {"format_version": self.version, **content}

    def require_known(self, version: float, source: object) -> None:
        if version > self.version:
            raise PartError(f"{source} has format {version:g}, from a newer part_mm. Upgrade part_mm.")

    def write(self, path: Path, content: Mapping[str, Any], shared: bool = False) -> None:
        """`shared` is as for `replacing`."""
        with replacing(path, shared) as partial:
            partial.write_text(json.dumps(self.stamped(content), indent=1), "utf-8")

    def read(self, path: Path, build: Callable[..., T]) -> T:
        """What `build` makes of the stored keys."""
        try:
            content = json.loads(path.read_bytes())
            self.require_known(content.pop("format_version"), path)
            return build(**content)
        except PartError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise PartError(f"{path} is not {self.what} that part_mm wrote ({error!r}).") from None


MODEL_FORMAT = Format(5, "a checkpoint")
CONFIG_FORMAT = Format(1, "a config")
ONNX_FORMAT = Format(3, "an export")
CACHE_FORMAT = Format(1, "a cache of features")
DECISIONS_FORMAT = Format(2, "a table of decisions")
PLAN_FORMAT = Format(1, "a plan")
SPLIT_FORMAT = Format(4, "a split")
RESULT_FORMAT = Format(2, "a result")
INPUTS_FORMAT = Format(1, "a record of a row's inputs")
FIT_FORMAT = Format(2, "a record of a fit")
UPDATE_FORMAT = Format(1, "a record of an update")
CHECK_FORMAT = Format(1, "the result of a check")
JOURNAL_FORMAT = Format(3, "a journal")
WRITTEN_FORMAT = Format(1, "a record of a table's digest")
SUMMARY_FORMAT = Format(1, "a summary")
EMBEDDINGS_FORMAT = Format(1, "a file of embeddings")
EXPLANATION_FORMAT = Format(2, "an explanation")
GUIDE_FORMAT = Format(1, "a guide")
REPORT_FORMAT = Format(1, "a report")


def is_ours(checkpoint: Mapping[str, Any]) -> bool:
    return "format_version" in checkpoint
