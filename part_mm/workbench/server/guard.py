"""Who may ask, and how much. Another site must neither read nor write through the user's browser."""

import secrets
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote, unquote

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

MAX_UPLOAD = 64 * 2**20
_COOKIE = "part_mm_token"
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
_TOO_LARGE = f"The upload is over the limit of {MAX_UPLOAD // 2**20} MiB."


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def _is_this_machine(name: str) -> bool:
    try:
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def _is_from_this_page(headers: Headers) -> bool:
    """Or from a program, which sends neither header. Behind a proxy, only the browser knows the page's address."""
    if site := headers.get("sec-fetch-site"):
        return site in ("none", "same-origin")
    if "origin" not in headers:
        return True
    return headers["origin"].partition("//")[2] in (headers.get("host"), headers.get("x-forwarded-host"))


class Guard:
    """ASGI middleware. Without a token it answers to this machine's own names alone, against DNS rebinding."""

    def __init__(self, app: Any, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        received = 0

        async def counted() -> Any:  # for an upload that does not say its length
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_UPLOAD:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *((k.encode(), v.encode()) for k, v in _HEADERS.items())]
            await send(message)

        await (self._turn_away(Request(scope)) or self.app)(scope, counted, with_headers)

    def _turn_away(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host", "")
        opens_the_page = request.method == "GET" and request.scope["path"] == "/"
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self.token is None and not _is_this_machine(name.lower()):
            return _refusal(403, "Open this server as localhost, or start it with --token.")
        if not (opens_the_page or _is_from_this_page(headers)):
            return _refusal(403, "Other sites may not use this server.")
        if self.token:
            if opens_the_page and self._is_token(request.query_params.get("token", "")):
                response = RedirectResponse("./", 303)  # The token leaves the address bar, and a proxy's path stays.
                has_tls = headers.get("x-forwarded-proto") == "https"
                response.set_cookie(_COOKIE, quote(self.token), httponly=True, samesite="lax", secure=has_tls)
                return response
            given = headers.get("authorization", "").removeprefix("Bearer "), unquote(request.cookies.get(_COOKIE, ""))
            if not any(map(self._is_token, given)):
                advice = "Open the address that the server printed, or send its token as Authorization: Bearer TOKEN."
                return _refusal(401, advice)
        if int(headers.get("content-length", 0)) > MAX_UPLOAD:
            return _refusal(413, _TOO_LARGE)
        return None

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), str(self.token).encode())
