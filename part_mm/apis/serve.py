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
) -> None:
    """Serve until interrupted.

    Args:
        data_root: The model's photographs, to review their labels and to update it.
        new: A folder of photographs to label.
        token: Is needed on any `host` but loopback. By default PART_MM_TOKEN, or a new one, which is printed.
    """
    uvicorn, *_ = (import_extra(name, "serve") for name in ("uvicorn", "fastapi", "python_multipart"))
    from ..server.app import make_app
    from ..server.session import ReviewSession

    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server((address[0], port), family=family)
    except (OSError, OverflowError) as error:
        raise PartError(f"Cannot listen on {host} port {port}: {error}. Choose another --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token = token or os.environ.get("PART_MM_TOKEN")
        if not token and not ip_address(address[0]).is_loopback:
            token = secrets.token_urlsafe(24)
        app = make_app(ReviewSession(Path(model), data_root, new, device, reading), token or None)
        shown = f"[{host}]" if ":" in host else host
        if ip_address(address[0]).is_unspecified:
            shown = socket.gethostname()
        query = f"?token={quote(token)}" if token else ""
        print(f"Open http://{shown}:{listener.getsockname()[1]}/{query}  Ctrl-C stops it.", flush=True)
        try:
            uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
        except KeyboardInterrupt:
            print("Stopped. Every decision is saved.")
