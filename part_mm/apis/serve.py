"""A local page and an HTTP API for a model."""

import os
import secrets
import socket
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..errors import PartError, import_extra


def serve(
    model: str | Path,
    data_root: str | Path | None = None,
    new: str | Path | None = None,
    port: int = 8000,
    host: str = "127.0.0.1",
    token: str | None = None,
    device: str | None = None,
    reading: Mapping[str, Any] | None = None,
    taxonomy: str | Path | None = None,
) -> None:
    """Serve until interrupted.

    Args:
        data_root: The model's photographs, to review their labels and to update it.
        new: A folder of photographs to label.
        token: Is needed on any `host` but loopback. By default PART_MM_TOKEN, or a new one, which is printed.
        taxonomy: A table of wider ranks, in place of the model's own.
    """
    for name in "uvicorn", "fastapi", "python_multipart":
        import_extra(name, "serve")
    from ..server.app import make_app
    from ..server.jobs import STOPPING, stoppable
    from ..server.running import run_until_stopped
    from ..server.session import ReviewSession

    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server((address[0], port), family=family)
    except (OSError, OverflowError) as error:
        raise PartError(f"Cannot listen on {host} port {port}: {error}. Choose another --port.") from None
    with listener, stoppable() as stop_work:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token = token or os.environ.get("PART_MM_TOKEN")
        if not token and not ip_address(address[0]).is_loopback:
            token = secrets.token_urlsafe(24)
        session = ReviewSession(Path(model), data_root, new, device, reading, taxonomy)
        if session.newer:
            print(f"Note: you kept a newer model, {session.newer.checkpoint}. The page offers it.")
        if session.update:
            print("Note: a finished update waits in the Update tab, to be kept or discarded.")
        shown = f"[{host}]" if ":" in host else host
        if ip_address(address[0]).is_unspecified:
            shown = socket.gethostname()
        query = f"?token={quote(token)}" if token else ""
        print(f"Open http://{shown}:{listener.getsockname()[1]}/{query}  Ctrl-C stops it.", flush=True)
        run_until_stopped(make_app(session, token or None), listener, stop_work)
    was_updating = session.update is not None and session.update.error == STOPPING
    print("Stopped. Every decision is saved" + (", and the unfinished update is dropped." if was_updating else "."))
