"""The dashboard's HTTP handler, which limits requests to a small share of the CPU time."""

import asyncio
import ipaddress
import re
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from http import HTTPStatus

from aiohttp.web import BaseRequest

from streamminer.errors import InputError
from streamminer_consumers.dashboard import recommend
from streamminer_consumers.dashboard.api import DashboardApi, NotFoundError
from streamminer_consumers.dashboard.page import build_page, to_script_json
from streamminer_consumers.dashboard.routes import (
    RECOMMEND_PATH,
    Content,
    parse_query,
    route_request,
)
from streamminer_consumers.http_server import Response, serve_http

# CPU time that the worker thread's clock misses: HTTP handling, and Polars' own threads.
_OVERHEAD_PER_REQUEST_S, _OVERHEAD_PER_BYTE_S = 1e-3, 1e-8
_HOST_HEADER = re.compile(r"(?:\[(.+)\]|([^:]+))(?::[0-9]*)?")


class TokenBucket:
    """A budget of CPU seconds that holds up to `BURST_S` and refills at `CPU_SHARE` per second."""

    CPU_SHARE, BURST_S, MAX_DELAY_S = 0.05, 0.5, 3.0

    def __init__(self, now_s: float) -> None:
        self._balance_s, self._updated_at_s = self.BURST_S, now_s

    def consume_time(self, cpu_time_s: float, now_s: float) -> None:
        """Subtract `cpu_time_s` from the balance. The debt is capped by `MAX_DELAY_S`."""
        refill_s = (now_s - self._updated_at_s) * self.CPU_SHARE
        balance_s = min(self._balance_s + refill_s, self.BURST_S) - cpu_time_s
        self._balance_s = max(balance_s, -self.MAX_DELAY_S * self.CPU_SHARE)
        self._updated_at_s = now_s

    def get_delay_s(self, now_s: float) -> float:
        """Return the time until the balance is no longer negative."""
        return max(self._updated_at_s - self._balance_s / self.CPU_SHARE - now_s, 0)


class _DashboardHandler:
    """Serves the page and the API to the host names in `allowed_hosts`."""

    def __init__(self, api: DashboardApi, allowed_hosts: Iterable[str]) -> None:
        self._api, self._page = api, build_page()
        self._recommender = recommend.Recommender(api.state)
        self._allowed_hosts = {"localhost", *map(str.lower, allowed_hosts)}
        self._lock, self._token_bucket = asyncio.Lock(), TokenBucket(time.monotonic())
        self._headers = {
            "Content-Security-Policy": f"{self._page.policy}; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }

    async def handle_request(self, request: BaseRequest) -> Response:
        """Answer `request`. The page and recommendations are not throttled."""
        path, query = request.path, request.rel_url.raw_query_string
        if not self._is_allowed_host(host := request.headers.get("Host", "")):
            message = f"the host {host!r} is not allowed: add its name with --allow-host"
            return self._build_error(HTTPStatus.FORBIDDEN, message)
        try:
            if path == RECOMMEND_PATH:
                arguments = parse_query(query, recommend.PARAMETERS)
                content = Content(
                    to_script_json(await self._recommender.recommend_items(**arguments))
                )
            elif path == "/":
                content = Content(self._page.html, "text/html; charset=utf-8")
            else:
                content = await self._route_throttled(path, query)
        except NotFoundError as error:
            return self._build_error(HTTPStatus.NOT_FOUND, str(error))
        except InputError as error:
            return self._build_error(HTTPStatus.BAD_REQUEST, str(error))
        return self._build_response(HTTPStatus.OK, content)

    async def _route_throttled(self, path: str, query: str) -> Content:
        """Run requests one at a time, and delay them while mining if they exceed the budget."""
        async with self._lock:
            if not self._api.state.has_ended:
                await asyncio.sleep(self._token_bucket.get_delay_s(time.monotonic()))
            return await asyncio.to_thread(self._route_metered, path, query)

    def _route_metered(self, path: str, query: str) -> Content:
        start_s, overhead_s = time.thread_time(), _OVERHEAD_PER_REQUEST_S
        try:
            content = route_request(self._api, path, query)
            overhead_s += _OVERHEAD_PER_BYTE_S * len(content.text)
            return content
        finally:
            cpu_time_s = time.thread_time() - start_s + overhead_s
            self._token_bucket.consume_time(cpu_time_s, time.monotonic())

    def _build_response(self, status: HTTPStatus, content: Content) -> Response:
        headers = self._headers | {"Content-Type": content.media_type}
        if content.file_name:
            headers["Content-Disposition"] = f'attachment; filename="{content.file_name}"'
        return Response(status, headers, content.text.encode())

    def _build_error(self, status: HTTPStatus, message: str) -> Response:
        return self._build_response(status, Content(to_script_json({"error": message})))

    def _is_allowed_host(self, host_header: str) -> bool:
        """Accept listed names, and IP addresses, which DNS rebinding cannot forge."""
        match = _HOST_HEADER.fullmatch(host_header.lower())
        name = (match[1] or match[2]) if match else ""
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in self._allowed_hosts
        return True


def serve_dashboard(
    api: DashboardApi, address: str, allowed_hosts: Iterable[str]
) -> AbstractContextManager[str]:
    """Return a context that serves `api` on `address` (`HOST:PORT`) and yields the page's URL."""
    host, _, port = address.rpartition(":")
    handler = _DashboardHandler(api, [host, *allowed_hosts])
    return serve_http(host.strip("[]"), int(port), handler.handle_request, "--serve PORT")
