"""The History tab: each action that stands, and what has become of its photographs since."""

from collections import defaultdict
from typing import Any

from ...datasets.names import class_key
from ...photos.content import digest
from ..tables.decision_table import Decision, read_decisions
from .labelling import NewPhotographs

PAGE = 30


class History:
    """The table as it is at one moment."""

    def __init__(self, new: NewPhotographs) -> None:
        self.new = new
        self.log = new.log
        self.outcome = new.log.outcome()
        self.lapsed = set(self.outcome.lapsed)
        self.path_now = {decision.path: path for path, decision in self.outcome.latest.items()}  # Files get renamed.

    def page(self, start: int, search: str) -> dict[str, Any]:
        """The newest first. With a `search`, only the photographs whose path or class has all of its words."""
        words = class_key(search).split()
        by_id = defaultdict(list)
        for row in read_decisions(self.log.file):
            if all(word in class_key(f"{row.path} {row.label}") for word in words):
                by_id[row.id].append(row)
        actions = list(reversed(by_id.values()))
        start = min(max(0, start), max(0, len(actions) - 1) // PAGE * PAGE)
        shown = [self.described(rows) for rows in actions[start : start + PAGE]]
        return dict(actions=shown, start=start, page=PAGE, total=len(actions))

    def described(self, rows: list[Decision]) -> dict[str, Any]:
        """One action."""
        first = rows[0]
        photographs = [self._photograph(row) for row in rows]
        return dict(id=first.id, action=first.action, label=first.label, time=first.time, photographs=photographs)

    def _photograph(self, row: Decision) -> dict[str, Any]:
        path = self.path_now.get(row.path, row.path)
        latest = self.outcome.latest.get(path)
        return dict(
            self._offer(path, row),
            path=row.path,
            decision=latest.id if latest else None,
            label=self.outcome.label_of(path),
            has_lapsed=row.path in self.lapsed,
        )

    def _offer(self, path: str, row: Decision) -> dict[str, str]:
        """The table may name any file. One that is neither in the data nor new is shown if its content is the row's."""
        content = digest(self.log.root / path)
        is_known = path in self.outcome.before or path in self.outcome.after or self.new.has(path)
        if content and (is_known or content == row.digest):
            return self.new.offer(path)
        return dict(name=path.replace("../", ""))
