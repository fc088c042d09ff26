"""Lets the commonest requests skip ASGI, whose task and messages cost twice as much as a decision.

A request to a decision route that arrives whole on an idle keep-alive connection is answered here, in one
write. Any other bytes go to uvicorn untouched, and reach the same `Middleware.begin` by way of ASGI.
"""

from time import perf_counter
from typing import NamedTuple

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from optimist.api.fastpath.route import DecisionRoute
from optimist.api.middleware import Call, Middleware, Response, headers_for
from optimist.api.routes.decisions import find_route


class _Head(NamedTuple):
    route: DecisionRoute
    path: str
    body_size: int


class _Reader:
    """Parses bytes with uvicorn's own parser, to see whether they are exactly one ordinary request."""

    def __init__(self, data: bytes) -> None:
        self.headers: list[tuple[bytes, bytes]] = []
        self.body, self._begun, self._whole = b"", 0, False
        self._parser = httptools.HttpRequestParser(self)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._whole = False
        del self._parser  # it refers back to this
        self.is_ordinary = self._whole and self._begun == 1

    def on_message_begin(self) -> None:
        self._begun += 1

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self._whole = self._parser.should_keep_alive() and self._parser.get_http_version() == "1.1"


# A client sends the same few heads over and over, so each is parsed and admitted once.
_admitted: dict[bytes, _Head] = {}
_MAX_HEADS, _MAX_HEAD_BYTES = 1_024, 4_096

_OK = STATUS_LINE[200] + b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class FastPathProtocol(HttpToolsProtocol):
    """uvicorn's HTTP protocol, extended to answer decision routes without ASGI."""

    app: Middleware

    _is_answering = False  # a request, here
    _backlog = b""  # what was pipelined behind it
    _mid_message = False  # uvicorn's parser has part of a request
    _was_used = False  # since the keep-alive timer was set
    _closing = False

    def data_received(self, data: bytes) -> None:
        """Start on a whole decision request, or pass the bytes on to uvicorn."""
        if self._is_answering:
            self._backlog += data
            self.flow.pause_reading()
            return
        if not (self._mid_message or self.flow.write_paused or (self.cycle and not self.cycle.response_complete)):
            head, _, body = data.partition(b"\r\n\r\n")
            known = _admitted.get(head) or self._admit(data, head, body)
            if known and known.body_size == len(body):
                self._is_answering = self._was_used = True
                self.app.begin(Call(known.route, known.path, perf_counter(), self._answer), body)
                return
        super().data_received(data)

    def _admit(self, data: bytes, head: bytes, body: bytes) -> _Head | None:
        if not head.startswith(b"POST /") or not body or len(head) > _MAX_HEAD_BYTES:
            return None
        path = head[5 : head.find(b" ", 5)].decode("latin-1")
        if "%" in path or "?" in path or not (route := find_route(path)):
            return None
        request = _Reader(data)
        if not request.is_ordinary or request.body != body or not self.app.admits(request.headers):
            return None
        if len(_admitted) >= _MAX_HEADS:
            _admitted.clear()
        known = _admitted[head] = _Head(route, path, len(body))
        return known

    def _answer(self, response: Response) -> None:
        status, body = response
        self._is_answering = False
        if self.transport.is_closing():
            return
        if status == 200 and not self._closing:
            self.transport.write(_OK % (len(body), body))
        else:
            headers = headers_for(status, body) + [(b"connection", b"close")] * self._closing
            lines = b"".join(b"%b: %b\r\n" % header for header in headers)
            self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[status], lines, body))
        if self._closing:
            self.transport.close()
        elif self._backlog:
            backlog, self._backlog = self._backlog, b""
            self.flow.resume_reading()
            self.data_received(backlog)
        elif not self.timeout_keep_alive_task:
            self.timeout_keep_alive_handler()

    def on_message_begin(self) -> None:
        self._mid_message = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._mid_message = False
        super().on_message_complete()

    def timeout_keep_alive_handler(self) -> None:
        """Close an idle connection. A timer for each request is costly, so one runs on while it is used."""
        if (self._was_used or self._is_answering) and not self.transport.is_closing():
            self._was_used = False
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )
        else:
            super().timeout_keep_alive_handler()

    def shutdown(self) -> None:
        """Close the connection, once any request that is under way has been answered."""
        self._closing = True
        if not self._is_answering:
            super().shutdown()
