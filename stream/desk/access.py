"""Who may see the page and the API."""

import hmac
import ipaddress
from base64 import b64decode
from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
NO_TOKEN = "The desk is off, because the worker listens beyond loopback and CHURNWATCH_DESK__TOKEN is not set."


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def guard(bound_host: str, token: str | None, open_paths: Collection[str]) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in open_paths:
            return await handler(request)
        if token:
            if not hmac.compare_digest(_offered(request), token.encode()):
                challenge = {"WWW-Authenticate": 'Basic realm="churnwatch", charset="UTF-8"'}
                raise web.HTTPUnauthorized(headers=challenge, text="Give the desk's token, as a bearer or a password.")
        elif not is_loopback(bound_host):
            raise web.HTTPForbidden(text=NO_TOKEN)
        # A web page elsewhere can point a name of its own at 127.0.0.1.
        elif not is_loopback(_without_port(request.host)):
            raise web.HTTPForbidden(
                text="Open the desk as localhost, or set CHURNWATCH_DESK__TOKEN to use another name."
            )
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    return check


def _without_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return name if port.isdigit() else host


def _offered(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    try:
        return b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else value.encode()
    except ValueError:
        return b""
