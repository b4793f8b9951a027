"""The page's files and the JSON API. Nothing here changes anything."""

import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from churnwatch.stream.desk import overview
from churnwatch.stream.desk.call_list import as_csv, call_list
from churnwatch.stream.desk.reading import Reader
from churnwatch.stream.desk.service import DeskService
from churnwatch.stream.desk.settings import DeskSettings
from churnwatch.stream.faults import REDIS_FAULTS

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_SUMMARIES: dict[str, Callable[[Reader], Any]] = {
    "status": overview.status,
    "alerts": overview.alerts,
    "at-risk": overview.at_risk,
    "complaints": overview.complaints,
    "model": overview.model,
}
_REUSE_S = 0.5  # so that many open pages cost no more than a few


def desk_routes(service: DeskService, desk: DeskSettings) -> list[web.RouteDef]:
    async def subscriber(request: web.Request) -> web.Response:
        wanted = request.query.get("id", "")
        if found := wanted and await service.subscriber(wanted):
            return _json(found)
        return _json({"error": "There is no such subscriber. Ids are text: leading zeros count."}, 404)

    async def calls(request: web.Request) -> web.Response:
        capacity, team = request.query.get("capacity"), request.query.get("team")
        if capacity and not (capacity.isdecimal() and len(capacity) < 10):
            return _json({"error": "`capacity` must be a whole number."}, 400)
        most = int(capacity) if capacity else desk.capacity
        found = await service.aside(call_list, service.reader, most, lambda alert: team in (None, alert.team))
        if not request.path.endswith(".csv"):
            return _json(found)
        return web.Response(
            body=(await service.aside(as_csv, found)).encode("utf-8-sig"),
            headers={"Content-Disposition": 'attachment; filename="call-list.csv"'},
            content_type="text/csv",
        )

    api = {name: _summary(service, summarise) for name, summarise in _SUMMARIES.items()}
    api |= {"subscriber": subscriber, "call-list": calls, "call-list.csv": calls}
    return [*_files(), *(web.get(f"/api/{name}", _needing_redis(handler)) for name, handler in api.items())]


def _summary(service: DeskService, summarise: Callable[[Reader], Any]) -> Handler:
    answer, until = None, 0.0

    async def handle(request: web.Request) -> web.Response:
        nonlocal answer, until
        if time.monotonic() >= until:
            answer, until = await service.aside(summarise, service.reader), time.monotonic() + _REUSE_S
        return _json(answer)

    return handle


def _needing_redis(handler: Handler) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except REDIS_FAULTS:
            return _json({"error": "Redis is not answering."}, 503)

    return handle


def _files() -> list[web.RouteDef]:
    def route(name: str, body: bytes, content_type: str) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            return web.Response(body=body, content_type=content_type, charset="utf-8")

        return web.get("/" + name.removeprefix("index.html"), handle)

    return [
        route(file.name, file.read_bytes(), content_type)
        for file in files(__package__).iterdir()
        if (content_type := _TYPES.get(file.name.rpartition(".")[2]))
    ]


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
