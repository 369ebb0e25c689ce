"""The files of `part-mm explain`: for each photograph a sheet, its figures as JSON, and perhaps its panels."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from ...photos.boxes import file_of
from ...photos.images import UnreadableImage
from ...utils.errors import PartError
from ...utils.files import write_bytes
from ...utils.versions import EXPLANATION_FORMAT
from ..evaluation.verdict import Doubt, verdict
from ..explanation.activation import activation_maps
from ..explanation.evidence import Evidence, weigh_evidence
from ..own_files import require_ours_or_absent
from ..prediction.inputs import Source, decode, each_source, path_of
from ..recognizers.recognizer import Recognizer
from .activation import draw_panels, panel_sheet
from .charts import figure_bytes
from .doubt import on_unusual
from .sheets import evidence_sheet, notes_on_regions

_SHEET, _FIGURES, _PANELS = ".explained.png", ".explained.json", ".panels.png"


@dataclass
class Explained:
    path: str | None  # of the photograph
    sheet: Path | None  # None without an output folder
    evidence: Evidence | None
    error: str | None = None
    note: str = ""
    doubt: Doubt | None = None

    def figure(self) -> Figure:
        """The sheet, for a notebook or for `savefig`."""
        if self.evidence is None:
            raise PartError(f"Cannot read {self.path}: {self.error}.")
        return evidence_sheet(self.evidence, self.note, self.doubt)


class Explainer:
    def __init__(
        self, recognizer: Recognizer, out: Path | None, label: str | None, versus: str | None, with_panels: bool
    ) -> None:
        if with_panels and out is None:
            raise PartError("The panels are only written as files. Pass `out`, a folder for them.")
        self.recognizer = recognizer
        self.lacks_photographs = not recognizer.training_set.photos and recognizer.card.seen != []
        self.out = out
        self.label = label
        self.versus = versus
        self.with_panels = with_panels
        self.names_taken: set[str] = set()  # in lower case, as some file systems see them

    def explain_all(self, images: Source | Iterable[Source], channels: str | None) -> list[Explained]:
        sources = [source for source in each_source(images) if not self._is_our_output(path_of(source))]
        bar = tqdm(sources, "Explaining", leave=False, unit=" photographs", disable=None)
        return [self._explain(source, channels) for source in bar]

    def _is_our_output(self, path: str | None) -> bool:
        """For sheets that lie among the photographs."""
        if not (path and self.out):
            return False
        return path.endswith((_SHEET, _FIGURES, _PANELS)) and Path(path).parent.resolve() == self.out.resolve()

    def _explain(self, source: Source, channels: str | None) -> Explained:
        try:
            image = decode(source, channels)
        except UnreadableImage as error:
            return Explained(path_of(source), None, None, error.reason)
        evidence = weigh_evidence(self.recognizer, image, self.label, self.versus)
        doubt = verdict(evidence.score, evidence.familiarity, self.recognizer.unknown_below).doubt
        explained = Explained(path_of(source), None, evidence, None, self._note(evidence, doubt), doubt)
        if self.out:
            explained.sheet = self._write(self.out, explained, evidence, image)
        return explained

    def _write(self, out: Path, explained: Explained, evidence: Evidence, image: np.ndarray) -> Path:
        name = self._free_name(out, explained.path)
        sheet, figures, panels = (out / (name + ending) for ending in (_SHEET, _FIGURES, _PANELS))
        require_ours_or_absent(sheet, "a picture")
        require_ours_or_absent(figures, "figures")
        contents = {
            sheet: figure_bytes(explained.figure()),
            figures: json.dumps(_as_json(evidence, explained.path, explained.note), indent=1).encode(),
        }
        if self.with_panels:
            require_ours_or_absent(panels, "a picture")
            maps = activation_maps(self.recognizer, image, evidence.label, evidence.versus)
            contents[panels] = figure_bytes(panel_sheet(draw_panels(self.recognizer.preprocessing, image, maps)))
        for file, content in contents.items():
            write_bytes(file, content)
        return sheet

    def _free_name(self, out: Path, path: str | None) -> str:
        """a.jpg and b/a.png both survive, in one call or in two."""
        stem = re.sub(r"[^\w.-]", "_", Path(file_of(path)).stem if path else "image")[:60].lstrip(".")
        for number in count():
            name = f"{stem}~{number}" if number else stem
            if name.lower() not in self.names_taken and not _explains_another(out / (name + _FIGURES), path):
                break
        self.names_taken.add(name.lower())
        return name

    def _note(self, evidence: Evidence, doubt: Doubt | None) -> str:
        notes = []
        if doubt == "unknown":
            notes.append("It is unlike the training photographs: the answer is unknown.")
        elif doubt == "unusual":
            notes.append(on_unusual(evidence.familiarity))
        notes += notes_on_regions(self.recognizer, evidence)
        if self.lacks_photographs:
            notes.append("Pass --data-root to see training photographs.")
        return " ".join(notes)


def _explains_another(figures: Path, path: str | None) -> bool:
    try:
        earlier = json.loads(figures.read_bytes())["path"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    if earlier and path:
        return Path(earlier).resolve() != Path(path).resolve()
    return earlier != path


def _as_json(evidence: Evidence, path: str | None, note: str) -> dict[str, Any]:
    return {
        "format_version": EXPLANATION_FORMAT.version,
        "path": path,
        "predicted": evidence.predicted,
        "label": evidence.label,
        "score": evidence.score,
        "versus": evidence.versus,
        "versus_score": evidence.versus_score,
        "margin": evidence.margin,
        "without": evidence.without,
        "evidence": evidence.shares,
        "regions": ["background", *evidence.regions],
        "deciding": [evidence.regions[part - 1] for part in evidence.deciding],
        "familiarity": evidence.familiarity,
        "note": note,
    }
