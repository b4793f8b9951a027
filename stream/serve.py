"""A worker with its web server."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.app import Runner
from churnwatch.stream.health import health_routes
from churnwatch.stream.worker import Worker

log = logging.getLogger(__name__)

DEFAULT_PORT = 6066


@asynccontextmanager
async def serving(worker: Worker, address: str | None) -> AsyncIterator[tuple[Runner, str]]:
    """A runner that SIGINT and SIGTERM stop, and the URL of its web server."""
    runner = Runner(worker)
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop_signal, runner.stop)
    app = web.Application()
    app.add_routes(health_routes(worker))
    server = web.AppRunner(app, access_log=None)
    await server.setup()
    try:
        yield runner, await _listen(server, address)
    finally:
        await server.cleanup()


async def _listen(server: web.AppRunner, address: str | None) -> str:
    host, _, port = (address or f"127.0.0.1:{DEFAULT_PORT}").rpartition(":")
    if not port.isdigit() or int(port) > 65_535:
        raise ChurnwatchError(f"Write --web as HOST:PORT, not {address!r}.")
    host = host or "127.0.0.1"
    try:
        await web.TCPSite(server, host.strip("[]"), int(port)).start()
    except OSError as error:
        if address:
            raise ChurnwatchError(f"Can't listen on {address}: {error.strerror}. Choose another with --web.") from None
        # Another worker on this machine has the usual port.
        await web.TCPSite(server, host, 0).start()
    return f"http://{host}:{server.addresses[0][1]}"


async def serve(worker: Worker, address: str | None) -> None:
    async with serving(worker, address) as (runner, url):
        log.info("Serving on %s", url)
        await runner.run()
