"""Rewards that are sent in the background, in batches, until each is delivered or reported."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from optimist.client.results import ClientError
from optimist.client.transport import Transport

BATCH = 1_000
CAPACITY = 100_000
GIVE_UP_S = 60.0  # for one reward, while the service is down
ATTEMPT_S = 5.0
PAUSE_S = 0.25


class Outbox:
    """The queue of background rewards."""

    def __init__(self, transport: Transport, report: Callable[[ClientError], None]) -> None:
        self._transport, self._report = transport, report
        self._waiting: deque[tuple[bytes, float]] = deque()  # a request as JSON, and when to give up on it
        self._sender: asyncio.Task[None] | None = None
        self._closing = False

    def put(self, request: bytes) -> None:
        """Queue a reward, as JSON."""
        if len(self._waiting) >= CAPACITY:
            self._give_up(request, ClientError("queue_full", f"{CAPACITY:,} rewards are waiting already."))
            return
        self._waiting.append((request, time.monotonic() + GIVE_UP_S))
        if not self._sender or self._sender.done():
            self._sender = asyncio.get_running_loop().create_task(self._send())

    async def flush(self, seconds: float) -> bool:
        """Wait that long for the queue to empty, and say whether it has."""
        if self._sender:
            await asyncio.wait([self._sender], timeout=seconds)
        return not self._waiting

    async def close(self, seconds: float) -> None:
        """Flush, and report the rewards that are left."""
        if not await self.flush(seconds) and self._sender:
            self._closing = True
            self._sender.cancel()
            await asyncio.wait([self._sender])
            self._closing = False

    async def _send(self) -> None:
        try:
            await self._drain()
        except asyncio.CancelledError:
            try:
                if not self._closing:  # the event loop is ending, and waits for this
                    await self._transport.close()  # its name lookups have been cancelled too
                    await asyncio.wait_for(self._drain(), ATTEMPT_S)
            except TimeoutError:
                pass
            finally:
                left, self._waiting = self._waiting, deque()  # whoever is told may queue them again
                for request, _ in left:
                    self._give_up(request, ClientError("timeout", "The client closed first."))
            raise

    async def _drain(self) -> None:
        while self._waiting:
            # The batch stays queued until it is answered, so that a cancellation loses none of it.
            size = min(len(self._waiting), BATCH)
            body = b'{"requests":[%b]}' % b",".join(self._waiting[place][0] for place in range(size))
            errors = await self._errors(body, size)
            again = []
            for error in errors:
                request, give_up_at = waiting = self._waiting.popleft()
                if error and error.is_retryable and time.monotonic() < give_up_at:
                    again.append(waiting)
                elif error:
                    self._give_up(request, error)
            if again:
                self._waiting.extendleft(reversed(again))
                await asyncio.sleep(PAUSE_S)

    async def _errors(self, body: bytes, size: int) -> list[ClientError | None]:
        def read(answer: Any) -> list[ClientError | None]:
            results = zip(answer["results"], range(size), strict=True)
            return [ClientError.of(result) if "error" in result else None for result, _ in results]

        try:
            return await self._transport.post("/reward/batch", body, ATTEMPT_S, read)
        except ClientError as error:
            return [error] * size

    def _give_up(self, request: bytes, error: ClientError) -> None:
        self._report(ClientError(error.code, f"A reward was not delivered. {error.message}", json.loads(request)))
