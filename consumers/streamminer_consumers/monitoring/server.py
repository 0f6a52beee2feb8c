"""The HTTP endpoints `/metrics`, `/healthz` and `/readyz`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import TYPE_CHECKING

from prometheus_client import generate_latest

from streamminer_consumers.http_server import Response, serve_http
from streamminer_consumers.monitoring.health import Health
from streamminer_consumers.monitoring.metrics import Metrics

if TYPE_CHECKING:
    from aiohttp.web import BaseRequest

_HEADERS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


@contextmanager
def serve_metrics(address: tuple[str, int], metrics: Metrics, health: Health) -> Iterator[str]:
    """Serve `metrics` and `health` on `address`, a host and a port, and yield the base URL."""
    probes = {"/healthz": health.is_alive, "/readyz": health.is_ready}

    async def handle_request(request: BaseRequest) -> Response:
        if request.path == "/metrics":
            return Response(HTTPStatus.OK, _HEADERS, generate_latest(metrics.registry))
        if probe := probes.get(request.path):
            status = HTTPStatus.OK if probe() else HTTPStatus.SERVICE_UNAVAILABLE
            return Response(status, _HEADERS, f"{health.phase}\n".encode())
        return Response(HTTPStatus.NOT_FOUND, _HEADERS, b"Try /metrics, /healthz or /readyz.\n")

    with serve_http(*address, handle_request, "--metrics-host and --metrics-port") as url:
        logging.getLogger("streamminer").info("Metrics: %smetrics", url)
        yield url
