"""Lets the commonest requests skip ASGI, whose task and messages cost twice as much as a decision.

An ordinary request to a decision route on an idle keep-alive connection is answered here, in one write.
Any other bytes go to uvicorn untouched, and reach the same `Middleware.begin` by way of ASGI.
"""

import asyncio
from time import perf_counter

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from optimist.api.fastpath.guarded import GuardedProtocol, response_bytes
from optimist.api.fastpath.heads import Head, KnownHeads
from optimist.api.middleware import Call, Response
from optimist.engine.tasks import Caller

_heads = KnownHeads()

_OK = STATUS_LINE[200] + b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class FastPathProtocol(GuardedProtocol):
    """uvicorn's HTTP protocol, extended to answer decision routes without ASGI."""

    _is_answering = False  # a request, here
    _backlog = b""  # what was pipelined behind it
    _was_used = False  # since the keep-alive timer was set
    _closing = False
    _awaited: tuple[Head, bytearray] | None = None  # a request whose body is still arriving

    @property
    def is_idle(self) -> bool:
        return not self._is_answering and super().is_idle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._caller = Caller()
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._caller.has_left = True
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        """Take the bytes of a decision request, or pass them on to uvicorn."""
        if self._is_answering:
            self._backlog += data
            self.flow.pause_reading()
        elif self._awaited:
            head, body = self._awaited
            body += data
            self._was_used = True
            if len(body) >= head.body_size:
                self._awaited = None
                self._begin(head, bytes(body))
        elif self._mid_message or self.flow.write_paused or (self.cycle and not self.cycle.response_complete):
            super().data_received(data)
        else:
            self._begin_or_pass_on(data)

    def _begin_or_pass_on(self, data: bytes) -> None:
        raw_head, has_ended, body = data.partition(b"\r\n\r\n")
        head = has_ended and _heads.find(raw_head, self.app.route_for)
        # Many requests in one piece are uvicorn's job. Here, each would go one call deeper.
        if not head or len(body) > head.body_size:
            super().data_received(data)
        elif len(body) == head.body_size:
            self._begin(head, body)
        else:
            self._awaited, self._was_used = (head, bytearray(body)), True
            self.start_timer()

    def _begin(self, head: Head, received: bytes) -> None:
        if self in self._timers:
            self.stop_timer()
        self._is_answering = self._was_used = True
        self._backlog = received[head.body_size :]
        self.app.begin(
            Call(head.route, head.path, perf_counter(), self._answer, self._caller), received[: head.body_size]
        )

    def _answer(self, response: Response) -> None:
        status, body, _ = response
        self._is_answering = False
        if self.transport.is_closing():
            return
        if status == 200 and not self._closing:
            self.transport.write(_OK % (len(body), body))
        else:
            self.transport.write(response_bytes(status, body, closes=self._closing))
        if self._closing:
            self.transport.close()
        elif self._backlog:
            backlog, self._backlog = self._backlog, b""
            self.flow.resume_reading()
            self.data_received(backlog)
        elif not self.timeout_keep_alive_task:
            self.timeout_keep_alive_handler()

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
        if not (self._is_answering or self._awaited):
            super().shutdown()
