"""Work that takes longer than a request: it runs in a thread, and the page asks how far it is."""

import threading
import traceback
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ..errors import PartError
from ..fitting.embedding import Progress

T = TypeVar("T")


class Job(Generic[T]):
    """`work` is given a function to call with a stage, and how many of how many are done."""

    def __init__(self, work: Callable[[Progress], T]) -> None:
        self.progress: dict[str, Any] = dict(stage="Starting", done=0, total=0)
        self.result: T | None = None
        self.error: str | None = None
        self.thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self.thread.start()

    def _run(self, work: Callable[[Progress], T]) -> None:
        """The server goes on after any failure, and the page says what happened."""
        try:
            self.result = work(self._report)
        except (PartError, OSError) as error:
            self.error = str(error)
        except Exception as error:
            self.error = f"{error!r}. The terminal has the details."
            traceback.print_exc()

    def _report(self, stage: str, done: int, total: int) -> None:
        self.progress = dict(stage=stage, done=done, total=total)

    def state(self) -> dict[str, Any]:
        return dict(self.progress, running=self.thread.is_alive(), error=self.error)
