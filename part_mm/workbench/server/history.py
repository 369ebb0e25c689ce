"""The History tab: each action that stands, and what has become of its photographs since."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ...datasets.names import class_key
from ..tables.decision_table import Decision, read_decisions
from .decision_log import DecisionLog

PAGE = 30


class History:
    """The table as it is at one moment. `offer` gives what the page needs to show a path."""

    def __init__(self, log: DecisionLog, offer: Callable[[str], dict[str, str]]) -> None:
        self.file = log.file
        self.offer = offer
        self.outcome = log.outcome()
        self.lapsed = set(self.outcome.lapsed)
        self.path_now = {decision.path: path for path, decision in self.outcome.latest.items()}  # Files get renamed.

    def page(self, start: int, search: str) -> dict[str, Any]:
        """The newest first. With a `search`, only the photographs whose path or class has all of its words."""
        words = class_key(search).split()
        by_id = defaultdict(list)
        for row in read_decisions(self.file):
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
        latest, placement = self.outcome.latest.get(path), self.outcome.after.get(path)
        return dict(
            self.offer(path),
            path=row.path,
            decision=latest.id if latest else None,
            label=placement.label if placement else None,
            has_lapsed=row.path in self.lapsed,
        )
