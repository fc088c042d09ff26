"""Sends requests at a fixed rate, however the server copes. Each one's latency counts from when it was due."""

import asyncio
import itertools
import time
from collections import deque

import numpy as np
import orjson
import uvloop

from loadtests.speed.wrk import KEY, Run

CONNECTIONS = 256


class _Connection(asyncio.Protocol):
    """An answer is small enough to come in one piece."""

    def __init__(self, idle: deque, latencies: list[float]) -> None:
        self._idle, self._latencies, self.due = idle, latencies, 0.0

    def connection_made(self, transport) -> None:
        self.transport = transport
        self._idle.append(self)

    def data_received(self, data: bytes) -> None:
        self._latencies.append(time.perf_counter() - self.due if data.startswith(b"HTTP/1.1 200") else np.nan)
        self._idle.append(self)


def at_rate(port: int, bodies: list[dict], rate: float, seconds: int) -> Run:
    head = b"POST /choose HTTP/1.1\r\nHost: localhost\r\nX-API-Key: %b\r\nContent-Length: %d\r\n\r\n%b"
    requests = itertools.cycle([head % (KEY.encode(), len(body), body) for body in map(orjson.dumps, bodies)])
    idle, latencies = deque(), []

    async def send() -> None:
        for _ in range(CONNECTIONS):
            await asyncio.get_running_loop().create_connection(lambda: _Connection(idle, latencies), "127.0.0.1", port)
        started = time.perf_counter()
        for number in range(int(rate * seconds)):
            while not idle or time.perf_counter() < started + number / rate:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            connection = idle.popleft()
            connection.due = started + number / rate
            connection.transport.write(next(requests))
        await asyncio.sleep(0.5)
        for connection in idle:
            connection.transport.close()

    uvloop.run(asyncio.wait_for(send(), 10 * seconds))
    return Run(len(latencies), seconds, *np.percentile(latencies, [50, 99]) * 1000)
