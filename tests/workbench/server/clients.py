"""What the page sends, without a browser."""

import secrets
from pathlib import Path

from fastapi.testclient import TestClient

from part_mm.workbench.server.app import make_app


def client_of(session, token=None):
    return TestClient(make_app(session, token), base_url="http://localhost:8000")


def upload(path, name=None):
    return dict(files=dict(file=(name or Path(path).name, Path(path).read_bytes())))


def decide(client, action, photographs, label="", id=None, **more):
    """`photographs` are as the server offered them."""
    seen = {each["key"]: each.get("decision") for each in photographs}
    request = dict(id=id or f"d{secrets.token_hex(6)}", action=action, seen=seen, label=label, **more)
    return client.post("/api/decide", json=request)


def undo(client, action):
    return client.post("/api/undo", json=dict(id=action["id"]))
