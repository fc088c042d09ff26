"""The client for code that does not use asyncio.

It runs `AsyncClient` on a thread of its own. That keeps the logic in one place, and makes the deadline cover
what a blocking socket's timeout cannot, such as a slow name lookup.
"""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar, Unpack

from optimist.client.asynchronous import AsyncClient
from optimist.client.options import ChooseOptions, ClientOptions, RewardOptions, Target, TargetOptions
from optimist.client.results import Decision, Outcome

Result = TypeVar("Result")


class Client:
    """The blocking client.

    Make one and share it: it is safe across threads and `fork`. `AsyncClient` documents the methods.
    """

    def __init__(self, url: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._make = functools.partial(AsyncClient, url, **options)
        self._make()  # so that a bad option fails here
        self._runners: dict[int, _Runner] = {}  # by process. A parent's is kept, unused, or its sockets would close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def choose(
        self, experiment: str, *, default: str, default_value: Any = None, **options: Unpack[ChooseOptions]
    ) -> Decision:
        """Get an arm within the deadline, or else `default`."""
        runner = self._runner()
        return runner.wait(runner.client.choose(experiment, default=default, default_value=default_value, **options))

    def reward(self, decision: Target = None, reward: float = 1, **options: Unpack[RewardOptions]) -> Outcome:
        """Send a reward, and wait until it is counted."""
        runner = self._runner()
        return runner.wait(runner.client.reward(decision, reward, **options))

    def reward_later(self, decision: Target = None, reward: float = 1, **options: Unpack[RewardOptions]) -> None:
        """Send a reward in the background."""
        runner = self._runner()
        runner.loop.call_soon_threadsafe(functools.partial(runner.client.reward_later, decision, reward, **options))

    def expose(self, decision: Target = None, **options: Unpack[TargetOptions]) -> Outcome:
        """Say that a deferred decision was shown."""
        runner = self._runner()
        return runner.wait(runner.client.expose(decision, **options))

    def flush(self, seconds: float = 5) -> bool:
        """Wait for the background rewards, and say whether none is left."""
        runner = self._runner()
        return runner.wait(runner.client.flush(seconds))

    def close(self, seconds: float = 5) -> None:
        """Flush, and close the connections. This also runs when the interpreter exits."""
        if runner := self._runners.pop(os.getpid(), None):
            atexit.unregister(self.close)
            runner.wait(runner.client.close(seconds))
            runner.stop()

    def _runner(self) -> "_Runner":
        if runner := self._runners.get(os.getpid()):
            return runner
        new = _Runner(self._make())
        if (runner := self._runners.setdefault(os.getpid(), new)) is new:
            atexit.register(self.close)
        else:  # another thread was first
            new.stop()
        return runner


class _Runner:
    def __init__(self, client: AsyncClient) -> None:
        self.client, self.loop = client, asyncio.new_event_loop()
        self.loop.set_default_executor(_LookupThreads())
        self._thread = threading.Thread(target=self.loop.run_forever, name="optimist-client", daemon=True)
        self._thread.start()

    def wait(self, call: Coroutine[Any, Any, Result]) -> Result:
        if threading.current_thread() is self._thread:
            call.close()
            raise RuntimeError("on_error runs on the client's own thread, so it cannot wait for the client.")
        return asyncio.run_coroutine_threadsafe(call, self.loop).result()

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class _LookupThreads(ThreadPoolExecutor):
    """A pool for name lookups that still works at exit.

    At exit Python takes no new work for its thread pools, but the last rewards may still need a name looked up.
    """

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        try:
            return super().submit(fn, *args, **kwargs)
        except RuntimeError:
            future: Future[Result] = Future()
            future.set_result(fn(*args, **kwargs))
            return future
