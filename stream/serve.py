"""A worker with its desk and its web server."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.app import Runner
from churnwatch.stream.desk.access import NO_TOKEN, guard, is_loopback
from churnwatch.stream.desk.routes import desk_routes
from churnwatch.stream.desk.service import DeskService
from churnwatch.stream.desk.settings import DeskSettings
from churnwatch.stream.health import OPEN_PATHS, health_routes
from churnwatch.stream.worker import Worker

log = logging.getLogger(__name__)

DEFAULT_PORT = 6066


def parse_address(address: str | None) -> tuple[str, int]:
    host, _, port = (address or str(DEFAULT_PORT)).rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise ChurnwatchError(f"Write --web as HOST:PORT, not {address!r}.")
    return host or "127.0.0.1", int(port)


@asynccontextmanager
async def serving(worker: Worker, address: str | None) -> AsyncIterator[tuple[Runner, str]]:
    """A runner that SIGINT and SIGTERM stop, and the URL of its web server."""
    (host, port), desk = parse_address(address), DeskSettings.of(worker.settings)
    runner = Runner(worker)
    service = DeskService(runner)
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop_signal, service.stop)
    app = web.Application(middlewares=[guard(host, desk.token, OPEN_PATHS)])
    app.add_routes(health_routes(worker))
    if desk.token or is_loopback(host):
        app.add_routes(desk_routes(service, desk))
    else:
        log.warning("%s Metrics and probes are served.", NO_TOKEN)
    server = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await server.setup()
    try:
        async with service.running():
            await _listen(server, host, port, insist=bool(address))
            yield runner, f"http://{host}:{server.addresses[0][1]}"
    finally:
        await server.cleanup()


async def _listen(server: web.AppRunner, host: str, port: int, *, insist: bool) -> None:
    try:
        await web.TCPSite(server, host.strip("[]"), port).start()
    except OSError as error:
        if insist:
            raise ChurnwatchError(f"Can't listen on {host}:{port}: {error.strerror}. Choose another --web.") from None
        # Another worker on this machine has the usual port.
        await web.TCPSite(server, host, 0).start()


async def serve(worker: Worker, address: str | None) -> None:
    async with serving(worker, address) as (runner, url):
        log.info("Serving on %s", url)
        await runner.run()
