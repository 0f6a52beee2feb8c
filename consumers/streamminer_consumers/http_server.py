"""The HTTP server behind the dashboard, its API, and the metrics and health endpoints.

Each port has its own handler, so the metrics port cannot expose the dashboard's data, and its own
event loop, so a health probe never queues behind API requests.
"""

import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

from streamminer.errors import OptionError

if TYPE_CHECKING:
    from aiohttp.web import BaseRequest

_MAX_REQUEST_LINE_BYTES = 65_536
_KEEPALIVE_TIMEOUT_S = 75
_SHUTDOWN_TIMEOUT_S = 0.1

_log = logging.getLogger("streamminer.http")


class Response(NamedTuple):
    """An HTTP response. The server adds `Content-Length`, and omits the body for HEAD."""

    status: HTTPStatus
    headers: Mapping[str, str]
    body: bytes


RequestHandler = Callable[["BaseRequest"], Awaitable[Response]]


@contextmanager
def serve_http(host: str, port: int, handler: RequestHandler, option_name: str) -> Iterator[str]:
    """Pass GET and HEAD requests to `handler` on a background thread, and yield the base URL.

    Port 0 selects a free port. If the address cannot be bound, raise an `OptionError` that names
    `option_name`, the option that sets it.
    """
    # Importing these takes about 0.2 s, which a command that serves nothing must not pay.
    import asyncio

    from aiohttp import web
    from aiohttp.http import HttpProcessingError

    async def handle_request(request: web.BaseRequest) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=HTTPStatus.NOT_IMPLEMENTED, headers={"Allow": "GET, HEAD"})
        status, headers, body = await handler(request)
        return web.Response(status=status, headers={"Server": "streamminer", **headers}, body=body)

    async def start_runner() -> web.ServerRunner:
        server = web.Server(
            handle_request,
            logger=_log,
            access_log=None,
            max_line_size=_MAX_REQUEST_LINE_BYTES,
            keepalive_timeout=_KEEPALIVE_TIMEOUT_S,
        )
        runner = web.ServerRunner(server, shutdown_timeout=_SHUTDOWN_TIMEOUT_S)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    async def stop_runner(runner: web.ServerRunner) -> None:
        await runner.cleanup()
        # The runner does not track the handlers of clients that have disconnected.
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    # A malformed request is the client's error: it gets status 400 and is not logged.
    _log.filters = [
        lambda log: not (log.exc_info and isinstance(log.exc_info[1], HttpProcessingError))
    ]
    is_ipv6 = ":" in host
    url_host = f"[{host}]" if is_ipv6 else host
    try:
        listener = socket.create_server(
            (host, port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            dualstack_ipv6=is_ipv6 and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        raise OptionError(
            f"cannot serve on {url_host}:{port}: {error.strerror}. "
            f"Choose another address with {option_name}"
        ) from None
    with listener, closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, name="http", daemon=True)
        thread.start()
        runner = asyncio.run_coroutine_threadsafe(start_runner(), loop).result()
        try:
            yield f"http://{url_host}:{listener.getsockname()[1]}/"
        finally:
            asyncio.run_coroutine_threadsafe(stop_runner(runner), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
