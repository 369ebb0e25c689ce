"""Work that takes longer than a request: it runs in a thread, and the page asks how far it is."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import uvicorn
from torch.nn.modules.module import register_module_forward_pre_hook

from ...utils.errors import PartError
from ..fitting.options import Progress

T = TypeVar("T")
THREAD_NAME = "part_mm server"  # how the name of every thread that runs a model starts
STOPPING = "The server is stopping."
_stopping = threading.Event()


class Job(Generic[T]):
    """`work` is given a function to call with a stage, and how many of how many are done."""

    def __init__(self, work: Callable[[Progress], T]) -> None:
        self.progress: dict[str, Any] = dict(stage="Starting", done=0, total=0)
        self.result: T | None = None
        self.error: str | None = None
        # No daemon: Python aborts if it exits while another thread is inside torch.
        self.thread = threading.Thread(target=self._run, args=(work,), name=f"{THREAD_NAME} job", daemon=False)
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
        _end_if_stopping()
        self.progress = dict(stage=stage, done=done, total=total)

    @property
    def is_running(self) -> bool:
        return self.result is None and self.error is None

    def state(self) -> dict[str, Any]:
        return dict(self.progress, running=self.is_running, error=self.error)


def _end_if_stopping(*_: Any) -> None:
    if _stopping.is_set() and threading.current_thread().name.startswith(THREAD_NAME):
        raise PartError(STOPPING)


class StoppableServer(uvicorn.Server):
    """It runs until Ctrl-C or SIGTERM, and lets every request end with an answer."""

    def __init__(self, app: Any) -> None:
        super().__init__(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10))

    def handle_exit(self, sig: int, frame: Any) -> None:
        """uvicorn's own raises the signal again at the end, which would leave an update's folder half written."""
        _stopping.set()
        self.should_exit = True


@contextmanager
def stoppable() -> Iterator[None]:
    """Within it, a server that stops ends all work at a model's next layer. On leaving, it waits for the jobs."""
    hook = register_module_forward_pre_hook(_end_if_stopping)
    try:
        yield
    finally:
        _stopping.set()
        for thread in threading.enumerate():
            if thread.name == f"{THREAD_NAME} job":
                thread.join()
        _stopping.clear()
        hook.remove()
