"""Runs an `AsyncClient` on a thread of its own, for callers that block.

Under gevent it has to be a real thread. In a greenlet, its event loop would count as running in all of the app's code.
"""

import _thread
import asyncio
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from optimist.client.asynchronous import AsyncClient


class Runner:
    """An event loop on a thread, and the client that uses it."""

    def __init__(self, client: AsyncClient) -> None:
        self.client = client
        self.loop: asyncio.AbstractEventLoop
        self._tasks: set[asyncio.Task[Any]] = set()
        with _Signal() as started:
            _unpatched("start_new_thread")(self._run, (started,))

    def wait[Result](self, call: Coroutine[Any, Any, Result]) -> Result:
        """Run a coroutine on the loop, and return its result."""
        if _unpatched("get_ident")() == self._thread_id:
            call.close()
            raise RuntimeError("on_error runs on the client's own thread, so it cannot wait for the client.")
        started: list[asyncio.Task[Result]] = []

        def start() -> None:
            started.append(task := self.loop.create_task(call))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: done.send())

        with _Signal() as done:
            self.loop.call_soon_threadsafe(start)
        return started[0].result()

    def stop(self) -> None:
        """End the thread."""
        with _Signal() as self._stopped:
            self.loop.call_soon_threadsafe(self.loop.stop)

    def _run(self, started: _Signal) -> None:
        self.loop, self._thread_id = asyncio.new_event_loop(), _unpatched("get_ident")()
        self.loop.set_default_executor(_LookupThreads())
        self.loop.call_soon(started.send)
        self.loop.run_forever()
        self.loop.close()
        self._stopped.send()


class _Signal:
    """A `with` block that ends only once another thread has called `send`. Other greenlets go on meanwhile."""

    def __enter__(self) -> _Signal:
        self._lock, self._watcher = threading.Lock(), None
        self._lock.acquire()
        self.send: Callable[[], object] = self._lock.release
        if _unpatched("get_ident") is not _thread.get_ident:
            self._watcher = sys.modules["gevent"].get_hub().loop.async_()
            self._watcher.start(self._lock.release)
            self.send = self._watcher.send
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if not kind:
                self._lock.acquire()
        finally:
            if self._watcher:
                self.send = lambda: None  # a greenlet that has timed out is past waking
                self._watcher.close()


def _unpatched(name: str) -> Any:
    """Return a function of `_thread` as it was before gevent replaced it."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original("_thread", name) if monkey else getattr(_thread, name)


class _LookupThreads(ThreadPoolExecutor):
    """Runs each name lookup on a thread of its own, which is a greenlet under gevent.

    A pool would not do. At exit it takes no new work, though the last rewards may need a name looked up, and it cannot
    join another thread's greenlets.
    """

    def submit[Result](self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        def run() -> None:
            try:
                finish = partial(future.set_result, fn(*args, **kwargs))
            except Exception as error:
                finish = partial(future.set_exception, error)
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(finish)  # asyncio takes a greenlet for the loop itself, and would not wake it

        future: Future[Result] = Future()
        loop = asyncio.get_running_loop()
        future.set_running_or_notify_cancel()  # so that a caller who gives up cannot cancel it under the thread
        _thread.start_new_thread(run, ())
        return future
