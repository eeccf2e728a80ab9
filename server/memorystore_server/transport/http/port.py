"""Starting and stopping the HTTP server, and its routes."""

import logging
import math

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST

from memorystore_server.config import Config
from memorystore_server.errors import Reason
from memorystore_server.monitoring.metrics import Metrics
from memorystore_server.monitoring.readiness import Readiness
from memorystore_server.transport.addresses import Address, listening_sockets
from memorystore_server.transport.dispatch import Dispatcher
from memorystore_server.transport.failures import failure_of
from memorystore_server.transport.http.own_conversations import OwnConversations
from memorystore_server.transport.tls import Tls

logger = logging.getLogger(__name__)

# When the server stops, aiohttp waits this long for requests to finish, and as long again after it
# has asked them to end.
_DRAIN_SECONDS = 5
# The HTTP status of a failed call. Every other reason is the caller's mistake, and gets 400.
_STATUSES = {
    Reason.INVALID_CREDENTIAL: 401,
    Reason.NOT_ALLOWED: 403,
    Reason.OVERLOADED: 429,
    Reason.STORAGE_UNAVAILABLE: 503,
    Reason.STORAGE_FULL: 507,
}


class _SilentLogger(logging.LoggerAdapter[logging.Logger]):
    """Keeps aiohttp from logging malformed requests, whose headers may hold a credential."""

    def isEnabledFor(self, level: int) -> bool:
        return False


class HttpPort:
    """Serves on `--http-listen`.

    The routes that reach conversations go through the dispatcher. Those for monitoring do not:
    they need no credential, and must still answer when the server is overloaded.
    """

    def __init__(
        self, config: Config, dispatcher: Dispatcher, metrics: Metrics, readiness: Readiness
    ) -> None:
        self._config = config
        self._metrics = metrics
        self._readiness = readiness
        own = OwnConversations(dispatcher)
        app = web.Application(middlewares=[_errors_as_json])
        app.router.add_get("/metrics", self._show_metrics)
        app.router.add_get("/healthz", self._show_health)
        app.router.add_get("/readyz", self._show_readiness)
        app.router.add_get("/api/me/conversations", own.download, allow_head=False)
        app.router.add_delete("/api/me/conversations", own.erase)
        self._runner = web.AppRunner(
            app, access_log=None, logger=_SilentLogger(logger), shutdown_timeout=_DRAIN_SECONDS
        )

    async def start(self, tls: Tls | None) -> str:
        """Start to serve, and return the address, with the port that was chosen for port 0."""
        address = Address.parse("--http-listen", self._config.http_listen or "")
        sockets = listening_sockets(address, shared=self._config.workers > 1)
        await self._runner.setup()
        for each in sockets:
            await web.SockSite(self._runner, each, ssl_context=tls and tls.for_http).start()
        return str(address._replace(port=sockets[0].getsockname()[1]))

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _show_metrics(self, _: web.Request) -> web.Response:
        body = await self._metrics.exposition()
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _show_health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _show_readiness(self, _: web.Request) -> web.Response:
        if self._readiness.is_ready:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="not ready\n")


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPException:
        raise
    except Exception as error:
        failure = failure_of(error)
    if failure.reason is None:
        raise web.HTTPInternalServerError
    status = _STATUSES.get(failure.reason, 400)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if failure.retry_delay:
        headers["Retry-After"] = str(math.ceil(failure.retry_delay.total_seconds()))
    body = {"reason": failure.reason, "message": str(failure)}
    return web.json_response(body, status=status, headers=headers)
