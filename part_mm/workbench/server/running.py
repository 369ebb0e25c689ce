"""Runs the server until Ctrl-C or SIGTERM, and lets every request end with an answer."""

from collections.abc import Callable
from typing import Any

import uvicorn


class StoppableServer(uvicorn.Server):
    def __init__(self, app: Any, stop_work: Callable[[], None]) -> None:
        super().__init__(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10))
        self.stop_work = stop_work

    def handle_exit(self, sig: int, frame: Any) -> None:
        """uvicorn's own raises the signal again at the end, which would leave an update's folder half written."""
        self.stop_work()
        self.should_exit = True
