"""Every request comes here first, to be admitted, timed and counted. The decision routes are served here too."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import orjson
from fastapi import FastAPI
from msgspec import Struct
from pydantic import ValidationError
from starlette.responses import RedirectResponse
from starlette.types import Message, Receive, Scope, Send

from optimist import limits
from optimist.api.access import Access, Headers, RequiredKey
from optimist.api.fastpath.route import DecisionRoute
from optimist.api.routes.decisions import find_route
from optimist.engine.engine import Engine
from optimist.engine.tasks import Caller
from optimist.errors import InternalError, InvalidRequestError, OptimistError, TooLargeError, UnsupportedEncodingError
from optimist.metrics import ReplicaMetrics
from optimist.schema.validation import invalid
from optimist.settings import Settings

logger = logging.getLogger(__name__)

Response = tuple[int, bytes, bytes | None]  # a status, JSON and any ETag

LARGE_BODY = 2**19  # bytes. It is parsed on a thread
_OPEN_PATHS = {"/", "/healthz", "/readyz", "/servingz", "/docs", "/openapi.json"}
_JSON = (b"content-type", b"application/json")
_EXTRA_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    415: [(b"accept-encoding", b"identity")],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"1")],
}


class Call(Struct):
    """A request to a decision route."""

    route: DecisionRoute
    path: str
    arrived: float
    respond: Callable[[Response], None]
    caller: Caller


class Middleware:
    """The ASGI application. It checks keys and sizes, serves the decision routes, and passes the rest to FastAPI."""

    engine: Engine  # set once the event loop runs

    def __init__(self, rest: FastAPI, access: Access, metrics: ReplicaMetrics, settings: Settings) -> None:
        self.request_timeout_s, self._prefix = settings.request_timeout_s, settings.path_prefix.rstrip("/")
        self._rest, self._access, self._metrics = rest, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._rest(scope, receive, send)
            return
        if self._prefix and scope["path"] == self._prefix:  # the console's links are relative
            await RedirectResponse(self._prefix + "/")(scope, receive, send)
            return
        arrived, scope["path"] = perf_counter(), self._without_prefix(scope["path"])
        route = find_route(scope["path"]) if scope["method"] == "POST" else None
        if not route:
            await self._pass_on(scope, receive, send)
            self._metrics.latency["other"].observe(perf_counter() - arrived)
            return
        responses: asyncio.Queue[Response] = asyncio.Queue()
        call = Call(route, scope["path"], arrived, responses.put_nowait, Caller())
        try:
            self.begin(call, await self._admit(scope, receive, RequiredKey.APP))
        except OptimistError as error:
            self._finish(call, error)
        watching = asyncio.create_task(_watch(call.caller, receive))
        try:
            await _respond(send, await responses.get(), dict(scope["headers"]).get(b"if-none-match", b""))
        finally:
            watching.cancel()

    def route_for(self, path: str, headers: Headers) -> tuple[DecisionRoute, str] | None:
        """Return what the fast path needs to serve a request, if it may. An ETag takes headers, so it may not."""
        try:
            self._access.check(headers, RequiredKey.APP)
        except OptimistError:
            return None
        route = find_route(path := self._without_prefix(path))
        return (route, path) if route and not route.etag else None

    def begin(self, call: Call, body: bytes) -> None:
        """Start on an admitted request. Whatever comes of it is sent as a response, and never raised."""
        if len(body) < LARGE_BODY:
            self._start(call, call.route.parse, body)
        else:
            parsing = asyncio.get_running_loop().run_in_executor(None, call.route.parse, body)
            parsing.add_done_callback(partial(self._start, call, asyncio.Future.result))

    def _start(self, call: Call, parse: Callable[[Any], Any], content: object) -> None:
        route = call.route
        try:
            route.start(self.engine, call.path, parse(content), partial(self._finish, call), call.caller)
        except ValidationError as error:
            self._finish(call, invalid(error.errors(include_url=False, include_input=False)))
        except OptimistError as error:
            self._finish(call, error)
        except Exception:
            logger.exception("A request to %s failed.", route.name)
            self._finish(call, InternalError())

    def _finish(self, call: Call, result: Any) -> None:
        route, path = call.route, call.path
        try:
            status, content = route.present(path, result)
            body = b"" if content is None else orjson.dumps(content)
        except Exception:
            logger.exception("A request to %s failed.", route.name)
            status, content = route.present(path, InternalError())
            body = orjson.dumps(content)
        if status >= 400:
            self._count(route.name, status)
        self._metrics.latency[route.name].observe(perf_counter() - call.arrived)
        call.respond((status, body, route.etag(content) if route.etag and status == 200 else None))

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._count("other", message["status"])
            await send(message)

        try:
            unread: list[Message] = [{"type": "http.request", "body": await self._admit(scope, receive, _need(scope))}]
        except OptimistError as error:
            await _respond(counted, (error.status, orjson.dumps(error.body()), None))
            return
        # Every body is JSON, whatever `curl -d` calls it.
        scope["headers"] = [_JSON, *(header for header in scope["headers"] if header[0] != _JSON[0])]
        await self._rest(scope, replay, counted)

    async def _admit(self, scope: Scope, receive: Receive, required: RequiredKey) -> bytes:
        """Check the caller before reading anything, and then read the body."""
        self._access.check(scope["headers"], required)
        headers = dict(scope["headers"])
        if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
            raise UnsupportedEncodingError("Content-Encoding: send the body uncompressed.")
        declared = int(headers.get(b"content-length", 0))
        body = bytearray()
        while max(declared, len(body)) <= limits.BODY_BYTES:
            message = await receive()
            if message["type"] != "http.request":
                raise InvalidRequestError("body: the connection closed before it was complete.")
            body += message["body"]
            if not message["more_body"] and len(body) <= limits.BODY_BYTES:
                return bytes(body)
        raise TooLargeError(f"body: it is over {limits.BODY_BYTES:,} bytes. Send smaller batches.")

    def _without_prefix(self, path: str) -> str:
        return path[len(self._prefix) :] if path.startswith(self._prefix + "/") else path

    def _count(self, route: str, status: int) -> None:
        if counter := self._metrics.errors.get((route, status)):
            counter.add()


def extra_headers(status: int) -> list[tuple[bytes, bytes]]:
    """Return the headers that go with a status, such as `Retry-After`."""
    return _EXTRA_HEADERS.get(status, [])


def headers_for(status: int, body: bytes) -> list[tuple[bytes, bytes]]:
    """Return all the headers of a JSON response."""
    return [] if status in (204, 304) else [_JSON, (b"content-length", b"%d" % len(body)), *extra_headers(status)]


def _need(scope: Scope) -> RequiredKey:
    if scope["method"] not in ("GET", "HEAD"):
        return RequiredKey.ADMIN
    return (
        RequiredKey.NOTHING
        if scope["path"] in _OPEN_PATHS or scope["path"].startswith("/console/")
        else RequiredKey.READ
    )


async def _watch(caller: Caller, receive: Receive) -> None:
    """Note if a caller whose body has been read disconnects."""
    caller.has_left = (await receive())["type"] == "http.disconnect"


async def _respond(send: Send, response: Response, known_etags: bytes = b"") -> None:
    status, body, etag = response
    if etag and etag in known_etags:
        status, body = 304, b""
    headers = headers_for(status, body) + ([(b"etag", b"W/" + etag)] if etag else [])
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
