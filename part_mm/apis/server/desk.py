"""What the page works on: a model, its photographs, the new ones, and an update under way."""

import hashlib
import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...datasets.catalog import files_under, relative
from ...datasets.content import digest
from ...datasets.decision_table import decisions_path
from ...datasets.images import UnreadableImage, decode_image, read_image
from ...datasets.layouts import read_catalog
from ...engine.embedding import model_features
from ...engine.explaining import Explainer
from ...engine.speed import reuse_freed_memory
from ...engine.work_dirs import first_free
from ...errors import PartError
from ...evaluation.findings import LEAST_SUSPICION
from ...evaluation.labelling import group_strangers, worth_labelling
from ...pages.html import data_url, jpeg
from ...pages.sheets import headline, hex_colour
from ...pictures import draw_part_map
from ..embed import nearest_training
from ..fit import FIT_FILE, fit
from ..load import as_model, preprocessing_of
from ..prediction import Answers, outputs
from ..writers import as_record
from .jobs import Job
from .ledger import Ledger

TYPICAL, TO_LABEL, MOST_SUSPECTS, MOST_NEW = 4, 30, 200, 100_000


class Served:
    """One model and what follows from it. An update replaces it whole, so a request never sees two."""

    def __init__(self, path: Path, device: str | None) -> None:
        self.path, self.model = path, as_model(path, device, with_parts=True, fold=True)
        preprocessing_of(self.model)
        self.card = self.model.card
        self.find_photographs(None, None)

    def find_photographs(self, data_root: str | Path | None, reading: Mapping[str, Any] | None) -> None:
        self.explainer = Explainer(self.model, data_root, reading)
        margins = self.card.fit.margins if self.card.fit else [0.0] * len(self.explainer.photos)
        groups = self.card.fit.groups if self.card.fit else range(len(self.explainer.photos))
        clearest: dict[int, dict[int, str]] = defaultdict(dict)  # by class, one from each group
        for i in sorted(range(len(self.explainer.photos)), key=lambda i: -margins[i]):
            path_there, label = self.explainer.photos[i]
            if len(clearest[label]) <= 2 * TYPICAL:
                clearest[label].setdefault(groups[i], path_there)
        self.clearest = {label: list(each.values()) for label, each in clearest.items()}


class Desk:
    def __init__(
        self,
        model: Path,
        data_root: str | Path | None = None,
        new: str | Path | None = None,
        device: str | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> None:
        reuse_freed_memory()
        self.served, self.device = Served(model, device), device
        self.photographs: dict[str, Path] = {}  # The only files that are served, by a key that names no path.
        self.data_root = data_root or (self.served.card.data_root if new else None)
        self.reading = reading or self.served.card.reading_for(self.data_root)
        self.ledger: Ledger | None = None
        self.new: list[Path] = []
        self.looking: Job | None = None
        self.update: Job | None = None
        self.lock = threading.Lock()
        if new and not (self.data_root and Path(self.data_root).exists()):
            raise PartError(
                "--new needs the model's photographs, beside which the labels are kept. Pass --data-root DIR."
            )
        if self.data_root:
            # Without the decisions, or a photograph that was excluded before a restart could not be taken back.
            catalog = read_catalog(self.data_root, reading={**(self.reading or {}), "decisions": "none"})
            if (file := decisions_path(catalog.root, (self.reading or {}).get("decisions"))) is None:
                raise PartError("--decisions none leaves nowhere to keep decisions. Leave out --data-root instead.")
            self.ledger, self.listed = Ledger(file, catalog.root), {photo.path for photo in catalog.photos()}
            self.ledger.standing()  # so that a broken table is named now
            self.served = self._serving(self.served)
        if new:
            self.new = self._list_new(Path(new).absolute())
            self.looking = Job(self._look_at_new)

    def _serving(self, served: Served) -> Served:
        assert self.ledger
        if served.explainer.root != self.ledger.root or not served.explainer.photos:
            served.find_photographs(self.data_root, self.reading)
        return served

    def _list_new(self, folder: Path) -> list[Path]:
        assert self.ledger
        if not folder.is_dir():
            raise PartError(f"--new {folder} is not a folder.")
        paths = [
            path for path, _ in zip(files_under(folder), range(MOST_NEW + 1), strict=False) if path != self.ledger.file
        ]
        if not 0 < len(paths) <= MOST_NEW:
            raise PartError(f"--new takes a folder of 1 to {MOST_NEW:,} files.")
        if all(relative(path, self.ledger.root) in self.listed for path in paths):
            raise PartError(
                f"{folder} is read as labelled photographs of {self.ledger.root}. Keep new ones outside it."
            )
        return [path for path in paths if relative(path, self.ledger.root) not in self.listed]

    def _shown(self, path: Path, root: Path) -> dict[str, str]:
        path = Path(os.path.abspath(path))
        key = hashlib.sha256(os.fsencode(path)).hexdigest()[:24]
        self.photographs[key] = path
        return dict(key=key, name=relative(path, root).replace("../", ""))

    def _typical(self, served: Served, label: int, besides: str = "") -> list[dict[str, str]]:
        root = served.explainer.root
        return [self._shown(root / path, root) for path in served.clearest.get(label, []) if path != besides][:TYPICAL]

    def picture(self, key: str, side: int) -> bytes:
        return jpeg(read_image(self.photographs[key], side), side)

    def state(self) -> dict[str, Any]:
        served, job = self.served, self.update
        decided = list(self.ledger.standing().values()) if self.ledger else []
        update = job and job.state()
        if job and update and job.result:
            update["result"] = {**asdict(job.result), "checkpoint": str(job.result.checkpoint)}
            for name in "turned_right", "turned_wrong":
                paths, root = update["result"]["changes"][name], served.explainer.root
                update["result"]["changes"][name] = dict(
                    count=len(paths), some=[self._shown(root / path, root) for path in paths[:12]]
                )
        return dict(
            model=str(served.path),
            created=served.card.created,
            classes=list(dict.fromkeys([*served.card.classes, *(d.label for d in decided if d.label)])),
            reviews=self.ledger is not None,
            labels=bool(self.new),
            updates=self.ledger is not None and served.card.fit is not None,
            decisions=len(decided),
            decisions_file=self.ledger and str(self.ledger.file),
            update=update,
        )

    def predict(self, file: BinaryIO, name: str, top_k: int, pictures: bool) -> dict[str, Any]:
        served, image = self.served, decode_image(file, name)
        found = {
            key: value[0].cpu().numpy()
            for key, value in outputs(served.model, [served.card.preprocessing.view(image)]).items()
        }
        answers = Answers(served.model, top_k)
        record = as_record(answers(name, found))
        if pictures:  # for the page
            root = served.explainer.root
            near = (
                nearest_training(served.model, found["embedding"], 6)
                if served.card.fit and served.explainer.photos
                else []
            )
            record["nearest"] = [{**self._shown(root / each.path, root), "label": each.label} for each in near]
            record.update(picture=data_url(jpeg(image, 800)), is_unknown=record["label"] == answers.unknown)
        return record

    def explain(self, file: BinaryIO, name: str) -> dict[str, Any]:
        e = self.served.explainer(decode_image(file, name))
        regions = enumerate(zip(["background", *e.regions], e.shares, strict=True))
        return dict(
            label=e.label,
            versus=e.versus,
            margin=e.margin,
            headline=headline(e),
            has_parts=e.has_parts,
            picture=data_url(jpeg(draw_part_map(e.photo, e.labels, numbered=True, filled=e.has_parts), 640)),
            shares=[
                dict(part=k, name=n, share=s, colour=hex_colour(k * e.has_parts))
                for k, (n, s) in regions
                if (e.labels == k).any()
            ],
            rows=[
                dict(
                    name=e.regions[row.region - 1],
                    own=data_url(jpeg(row.own, 200)),
                    sides=[
                        [dict(name=x.path, src=data_url(jpeg(x.picture, 200))) for x in side] for side in row.examples
                    ],
                )
                for row in e.rows
                if row.region
            ],
        )

    def _require_ledger(self) -> Ledger:
        if self.ledger is None:
            raise PartError("Start the server with --data-root DIR to review, label and update.")
        return self.ledger

    def review(self) -> dict[str, Any]:
        """The likely wrong labels that nobody has decided on, worst first."""
        served, ledger = self.served, self._require_ledger()
        decided, classes = ledger.standing(), served.card.classes
        waiting = [
            each
            for each in sorted(served.card.likely_wrong_labels, key=lambda each: each[3])
            if each[0] not in decided and each[0] in self.listed and -each[3] >= LEAST_SUSPICION
        ]
        items = [
            dict(
                self._shown(ledger.root / path, ledger.root),
                label=classes[label],
                suggested=classes[rival],
                suspicion=-margin,
                typical=[self._typical(served, k, path) for k in (label, rival)],
            )
            for path, label, rival, margin in waiting[:MOST_SUSPECTS]
        ]
        return dict(items=items, waiting=len(waiting))

    def _look_at_new(self, progress: Callable[[str, int, int], None]) -> dict[str, Any]:
        served, rows, unreadable, known = self.served, [], [], 0
        answers, seen = (
            Answers(served.model),
            {*(served.card.seen or ()), *(served.card.fit.digests if served.card.fit else ())},
        )
        for done, (i, found) in enumerate(model_features(served.model, self.new), 1):
            progress("Looking at the new photographs", done, len(self.new))
            if isinstance(found, UnreadableImage):
                unreadable.append(f"{self.new[i].name}: {found.reason}")
            elif digest(self.new[i]) in seen:
                known += 1
            else:
                prediction = answers(None, found)
                rows.append((self.new[i], prediction, found["embedding"], prediction.label == answers.unknown))
        return dict(served=served, rows=sorted(rows, key=lambda row: row[0]), unreadable=unreadable, known=known)

    def to_label(self) -> dict[str, Any]:
        """The new photographs that teach most, and the unknown ones in groups."""
        ledger, job = self._require_ledger(), self.looking
        if job is None:
            raise PartError("Start the server with --new DIR to label photographs.")
        if job.result is None:
            return dict(job=job.state())
        served, decided = job.result["served"], ledger.standing()
        rows = [row for row in job.result["rows"] if relative(row[0], ledger.root) not in decided]
        known, strangers = ([row for row in rows if row[3] == wanted] for wanted in (False, True))
        scores = np.array([[score for _, score in prediction.top[:2]] for _, prediction, *_ in known])
        picked = worth_labelling(np.array([row[2] for row in known]), scores, TO_LABEL) if known else []
        groups = group_strangers(np.array([row[2] for row in strangers]))
        labels = {name: k for k, name in enumerate(served.card.classes)}

        def item(row: Any) -> dict[str, Any]:
            top = [
                dict(label=name, score=score, typical=self._typical(served, labels[name])[:3])
                for name, score in row[1].top
            ]
            return dict(self._shown(row[0], ledger.root), top=top)

        return dict(
            items=[item(known[i]) for i in picked],
            groups=[[self._shown(strangers[i][0], ledger.root) for i in group[:60]] for group in groups[:20]],
            waiting=len(known),
            strangers=len(strangers),
            **{key: job.result[key] for key in ("unreadable", "known")},
        )

    def decide(self, action: str, keys: list[str], label: str) -> dict[str, str]:
        if not set(keys) <= self.photographs.keys():
            raise PartError("That is none of the data set's photographs. Load the page again.")
        paths = [self.photographs[key] for key in dict.fromkeys(keys)]
        return dict(label=self._require_ledger().decide(action, paths, label, self.served.card.classes))

    def undo(self) -> dict[str, Any]:
        ledger = self._require_ledger()
        offered = {path: key for key, path in list(self.photographs.items())}  # The table may name any file.
        return dict(
            undone=[dict(key=offered.get(Path(os.path.abspath(path))), name=path.name) for path in ledger.undo()]
        )

    def start_update(self) -> dict[str, Any]:
        self._require_ledger()
        with self.lock:
            served = self.served
            if served.card.fit is None:
                raise PartError("This model is from `train`. Run that again: it reads the decisions too.")
            if self.update and not self.update.error:
                raise PartError("An update is under way, or waits to be kept or discarded.")
            home = served.path.absolute().parent
            wanted = (
                home.with_name(re.sub(r"_\d+$", "", home.name))
                if (home / FIT_FILE).exists()
                else Path("work_dirs", Path(str(self.data_root)).stem)
            )
            options: dict[str, Any] = dict(
                from_model=served.path,
                device=self.device,
                reading=self.reading,
                skip_unreadable=bool(served.card.split.skipped),
            )
            self.update = Job(
                lambda progress: fit(str(self.data_root), next(first_free(wanted)), progress=progress, **options)
            )
        return self.state()

    def finish_update(self, choice: str) -> dict[str, Any]:
        """Either way, the model that the update started from stays on the disk."""
        with self.lock:
            if choice not in ("keep", "discard") or self.update is None or self.update.result is None:
                raise PartError("There is no finished update to keep or discard.")
            checkpoint = self.update.result.checkpoint
            if choice == "keep":
                self.served = self._serving(Served(checkpoint, self.device))
                self.looking = Job(self._look_at_new) if self.new else None
            else:
                shutil.rmtree(checkpoint.parent)  # The update made this folder.
            self.update = None
        return self.state()
