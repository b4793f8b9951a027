"""Metrics and probes over HTTP. They hold no subscriber's data, so they need no token."""

import time

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from churnwatch.stream.worker import Worker

OPEN_PATHS = ("/metrics", "/health/live", "/health/ready")
STALLED_AFTER_S = 120


def health_routes(worker: Worker) -> list[web.RouteDef]:
    async def metrics(request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def live(request: web.Request) -> web.Response:
        stalled_s = time.monotonic() - worker.last_progress
        return _answer([f"no progress for {stalled_s:.0f} s"] if stalled_s > STALLED_AFTER_S else [])

    async def ready(request: web.Request) -> web.Response:
        if worker.assigned is None:
            return _answer(["not yet in the consumer group"])
        missing = sorted(worker.assigned - set(worker.partitions))
        return _answer([f"partition {number}: {worker.trouble.get(number, 'loading')}" for number in missing])

    return [web.get(path, handler) for path, handler in zip(OPEN_PATHS, (metrics, live, ready), strict=True)]


def _answer(problems: list[str]) -> web.Response:
    return web.json_response({"ok": not problems, "problems": problems}, status=503 if problems else 200)
