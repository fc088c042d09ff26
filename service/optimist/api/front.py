"""The ASGI application that every request meets first. It admits, times and counts them all,
serves the hot routes itself, and passes the others on to FastAPI."""

from time import perf_counter
from typing import Any

import orjson
from fastapi import FastAPI
from pydantic import ValidationError
from starlette.types import Message, Receive, Scope, Send

from optimist import limits
from optimist.api.access import Access, Need
from optimist.api.hot import ROUTES
from optimist.engine.engine import Engine
from optimist.errors import InvalidRequestError, OptimistError, TooLargeError
from optimist.schema.problems import invalid
from optimist.vitals import Vitals

_OPEN_PATHS = {"/healthz", "/readyz", "/docs", "/openapi.json"}
_JSON = (b"content-type", b"application/json")
_EXTRA_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    429: [(b"retry-after", b"1")],
    503: [(b"retry-after", b"1")],
}


class Front:
    engine: Engine  # set once the event loop runs

    def __init__(self, rest: FastAPI, access: Access, vitals: Vitals) -> None:
        self._rest, self._access, self._vitals = rest, access, vitals
        self._hot = {
            path: (route.name, route.request.__pydantic_validator__.validate_json, route.handler)
            for path, route in ROUTES.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._rest(scope, receive, send)
            return
        started = perf_counter()
        hot = self._hot.get(scope["path"]) if scope["method"] == "POST" else None
        if not hot:
            await self._pass_on(scope, receive, send)
            self._vitals.latency["other"].observe(perf_counter() - started)
            return

        name, parse, handler = hot
        try:
            self._access.check(scope["headers"], Need.APP)
            answer = await handler(self.engine, parse(await _read_body(scope, receive)))
        except ValidationError as error:
            answer = invalid(error.errors(include_url=False, include_input=False))
        except OptimistError as error:
            answer = error
        if isinstance(answer, OptimistError):
            await self._refuse(send, name, answer)
        else:
            body = orjson.dumps(answer)
            headers = [_JSON, (b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body})
        self._vitals.latency[name].observe(perf_counter() - started)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._count("other", message["status"])
            await send(message)

        try:
            self._access.check(scope["headers"], _need(scope))
            unread: list[Message] = [{"type": "http.request", "body": await _read_body(scope, receive)}]
            # Every body is JSON, whatever `curl -d` calls it.
            scope["headers"] = [_JSON, *(header for header in scope["headers"] if header[0] != _JSON[0])]
            await self._rest(scope, replay, counted)
        except OptimistError as error:
            await self._refuse(send, "other", error)

    async def _refuse(self, send: Send, route: str, error: OptimistError) -> None:
        self._count(route, error.status)
        body = orjson.dumps(error.body())
        headers = [_JSON, (b"content-length", b"%d" % len(body)), *extra_headers(error.status)]
        await send({"type": "http.response.start", "status": error.status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _count(self, route: str, status: int) -> None:
        if counter := self._vitals.errors.get((route, status)):
            counter.add()


def extra_headers(status: int) -> list[tuple[bytes, bytes]]:
    return _EXTRA_HEADERS.get(status, [])


def _need(scope: Scope) -> Need:
    if scope["method"] not in ("GET", "HEAD"):
        return Need.ADMIN
    return Need.NOTHING if scope["path"] in _OPEN_PATHS else Need.READ


async def _read_body(scope: Scope, receive: Receive) -> bytes:
    message: Any = await receive()
    if message["type"] == "http.request" and not message.get("more_body"):
        return message["body"]  # type: ignore[no-any-return]
    declared = int(dict(scope["headers"]).get(b"content-length", 0))
    body = bytearray()
    while message["type"] == "http.request":
        body += message["body"]
        if max(declared, len(body)) > limits.BODY_BYTES:
            raise TooLargeError(f"body: it is over {limits.BODY_BYTES:,} bytes. Send smaller batches.")
        if not message.get("more_body"):
            return bytes(body)
        message = await receive()
    raise InvalidRequestError("body: the connection closed before it was complete.")
