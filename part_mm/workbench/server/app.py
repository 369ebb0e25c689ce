"""The routes. The model runs on two threads, one for answers and one for explanations, so memory stays flat."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from ...utils.errors import PartError
from ..pages.html import TEMPLATES
from .decision_log import NewClass
from .fields import Fields
from .guard import Guard
from .jobs import STOPPING, THREAD_NAME
from .session import ReviewSession
from .try_options import check_list, check_percent, highest_percent

_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


class Json(Response):
    """As ASCII, since a file's name need not be valid Unicode."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def make_app(session: ReviewSession, token: str | None = None) -> FastAPI:
    app = FastAPI(openapi_url=None, default_response_class=Json)  # Its docs page would load from the internet.
    app.add_middleware(Guard, token=token)
    answering, explaining, picturing = (ThreadPoolExecutor(count, THREAD_NAME) for count in (1, 1, 2))

    async def on(pool: ThreadPoolExecutor, work: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(pool, work, *arguments)

    app.add_exception_handler(HTTPException, lambda _, error: Json({"error": error.detail}, error.status_code))

    @app.exception_handler(PartError)
    def refuse(_: Any, error: PartError) -> Json:
        return Json({"error": str(error)}, 503 if str(error) == STOPPING else 400)

    @app.exception_handler(NewClass)
    def ask_first(_: Any, error: NewClass) -> Json:
        return Json({"error": str(error), "new_class": error.name, "nearest": error.nearest}, 409)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Any, error: RequestValidationError) -> Json:
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return Json({"error": f'{faults}. A photograph goes in the form field "file".'}, 422)

    def add_file(file: Path) -> None:
        content = file.read_bytes()
        route = "/" if file.name == "index.html" else f"/{file.name}"
        app.get(route)(lambda: Response(content, media_type=_MEDIA_TYPES[file.suffix]))

    for file in [*Path(__file__).with_name("static").iterdir(), *TEMPLATES.glob("viewer.*")]:
        if file.suffix in _MEDIA_TYPES:
            add_file(file)

    @app.post("/predict")
    async def predict(request: Request, file: UploadFile) -> Json:
        fields = Fields(request.query_params, await request.form())
        asked = fields.answer_options(), fields.boxes(), fields.text("pictures") == "true"
        return Json(await on(answering, session.served.predict, file.file, file.filename or "upload", *asked))

    @app.post("/explain")
    async def explain(request: Request, file: UploadFile) -> Json:
        fields = Fields(request.query_params, await request.form())
        asked = fields.boxes(), fields.text("label"), fields.text("versus")
        return Json(await on(explaining, session.served.explain, file.file, file.filename or "upload", *asked))

    @app.get("/photo/{key}")
    async def photo(key: str, side: Annotated[int, Query(ge=32, le=1600)] = 320) -> Response:
        if key not in session.photographs.by_key:
            raise HTTPException(404, "That is none of the data set's photographs.")
        return Response(
            await on(picturing, session.photographs.picture, key, side),
            media_type="image/jpeg",
            headers={"cache-control": "private, max-age=60"},
        )

    app.get("/api/pulse")(session.pulse)
    app.get("/api/history")(session.history)
    app.get("/api/state")(session.state)
    app.get("/api/review")(session.review)
    app.get("/api/precision")(lambda: dict(highest=highest_percent(session.served.recognizer)))
    app.get("/api/label")(session.to_label)
    app.post("/api/update")(session.start_update)
    app.post("/api/update/{choice}")(session.finish_update)
    app.post("/api/decide")(session.decide)

    @app.post("/api/undo")
    def undo(id: Annotated[str, Body()], paths: Annotated[list[str] | None, Body()] = None) -> Any:
        return session.undo(id, paths)

    @app.post("/api/options")
    def check_options(only: Annotated[str, Body()], percent: Annotated[str, Body()]) -> Any:
        served = session.served
        return dict(only=check_list(only, served.known_names), percent=check_percent(percent, served.recognizer))

    @app.post("/api/part-names")
    def name_parts(names: Annotated[list[str], Body(embed=True)]) -> Any:
        return session.name_parts(names)

    return app
