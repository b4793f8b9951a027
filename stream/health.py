"""Metrics and probes over HTTP. They hold no subscriber's data, so they need no token."""

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from churnwatch.features.settings import convert_settings
from churnwatch.stream.worker import Worker

OPEN_PATHS = ("/metrics", "/health/live", "/health/ready")


class Operation(msgspec.Struct, forbid_unknown_fields=True):
    """The `[operation]` table of the settings."""

    stalled_after_s: float = 120


def health_routes(worker: Worker) -> list[web.RouteDef]:
    stalled_after_s = convert_settings(worker.settings.operation, Operation, "operation").stalled_after_s

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def live(request: web.Request) -> web.Response:
        stalled_s = worker.stalled_s
        return _answer([f"no progress for {stalled_s:.0f} s"] if stalled_s > stalled_after_s else [])

    async def ready(request: web.Request) -> web.Response:
        if worker.assigned is None:
            return _answer(["not yet in the consumer group"])
        problems, running = [] if worker.kafka_answers else ["Kafka does not answer"], dict(worker.partitions)
        for number in sorted(worker.assigned):
            if number not in running:
                problems.append(f"partition {number}: {worker.trouble.get(number, 'loading')}")
            elif running[number].is_rebuilding:
                problems.append(f"partition {number}: rebuilding from the topics")
        return _answer(problems)

    return [web.get(path, handler) for path, handler in zip(OPEN_PATHS, (metrics, live, ready), strict=True)]


def _answer(problems: list[str]) -> web.Response:
    return web.json_response({"ok": not problems, "problems": problems}, status=503 if problems else 200)
