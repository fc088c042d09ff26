"""uvicorn's HTTP protocol, with the limits that it lacks."""

import asyncio
import resource
import sys
from contextlib import suppress
from itertools import chain

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from optimist import limits
from optimist.api.middleware import Middleware, headers_for
from optimist.errors import HeadTooLargeError

SPARE_FILES = 200  # for Redis and the like, however many callers connect


def allow_many_connections() -> None:
    """Raise this process's limit on open files as far as it may."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (2**16 if hard == resource.RLIM_INFINITY else hard, hard))


class GuardedProtocol(HttpToolsProtocol):
    """Bounds a head's size, the time that a request takes to arrive and the connections, and ignores upgrades."""

    app: Middleware
    _timers: dict[GuardedProtocol, asyncio.TimerHandle] = {}  # of all that await a request's bytes, oldest first
    _mid_message = False  # uvicorn's parser has part of a request
    _head_bytes: int | None = None  # so far, while it is in a head
    _is_refused = False
    _data = b""  # that it is parsing

    @property
    def is_idle(self) -> bool:
        """Whether no request is being answered."""
        return not self.cycle or self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Accept a connection. If there is no room for it, close one that is silent, or else one that is idle."""
        super().connection_made(transport)
        if 0 < resource.getrlimit(resource.RLIMIT_NOFILE)[0] < len(self.connections) + SPARE_FILES:
            others = (each for each in self.connections if isinstance(each, GuardedProtocol) and each.is_idle)
            next(chain(self._timers, others), self).give_up()
        self.start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self.stop_timer()
        super().connection_lost(exc)

    def start_timer(self) -> None:
        """Start the time that the caller has to send the rest of a request, unless that is running."""
        if self not in self._timers:
            self._timers[self] = self.loop.call_later(self.app.request_timeout_s, self.give_up)

    def stop_timer(self) -> None:
        """Note that a request has arrived whole."""
        if timer := self._timers.pop(self, None):
            timer.cancel()

    def give_up(self) -> None:
        """Close the connection."""
        self.stop_timer()
        self.connections.discard(self)
        self.transport.abort()

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        if self._is_refused:
            return  # closing with bytes unread could cost the caller that answer
        was_in_head, self._data = self._head_bytes is not None, data
        super().data_received(data)
        self._data = b""
        if self._mid_message:
            self.start_timer()
        if was_in_head and self._head_bytes is not None:
            self._count_head(self._head_bytes + len(data))

    def on_message_begin(self) -> None:
        self._mid_message, self._head_bytes = True, 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._count_head(len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers), is_whole=True)
        if self._head_bytes is None:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._head_bytes is None:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._head_bytes is None:
            self._mid_message = False
            self.stop_timer()
            super().on_message_complete()

    def _count_head(self, size: int, *, is_whole: bool = False) -> None:
        if size > limits.HEAD_BYTES and not self._is_refused:
            self._is_refused = True
            body = orjson.dumps(HeadTooLargeError(f"The headers are over {limits.HEAD_BYTES:,} bytes.").body())
            self.transport.write(response_bytes(431, body, closes=True))
            self.transport.write_eof()
        if self._is_refused or not is_whole:
            self._head_bytes = size

    def _should_upgrade(self) -> bool:
        """Have uvicorn set every offer to upgrade aside, since its parser skips the body of one."""
        return True

    def handle_websocket_upgrade(self) -> None:
        """Parse a request again, without its offer to upgrade."""
        headers, upgrade = [header for header in self.headers if header[0] != b"upgrade"], sys.exception()
        if len(headers) == len(self.headers) or not upgrade or self._head_bytes is not None:
            self.give_up()
            return
        line = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        head = line + b"".join(b"%b: %b\r\n" % header for header in headers) + b"\r\n"
        self.parser = httptools.HttpRequestParser(self)
        GuardedProtocol.data_received(self, head + self._data[upgrade.args[0] :])


def response_bytes(status: int, body: bytes, *, closes: bool) -> bytes:
    """Return a whole response."""
    headers = headers_for(status, body) + [(b"connection", b"close")] * closes
    return b"%b%b\r\n%b" % (STATUS_LINE[status], b"".join([b"%b: %b\r\n" % header for header in headers]), body)
