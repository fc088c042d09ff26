"""One worker's copy of one experiment. It holds nothing that cannot be rebuilt from Redis."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from optimist.errors import UnknownExperimentError
from optimist.models.model import Model
from optimist.store.frames import DEFINITION, definition_in
from optimist.store.messages import Tail
from optimist.store.records import MICROSECONDS
from optimist.store.snapshot import damaged
from optimist.store.state import State
from optimist.store.store import Store

LARGE_TAIL_BYTES = 2**16
LARGE_CELLS = 2**18  # a model with more takes milliseconds to set up


class ModelCache:
    """Holds an experiment's state, and keeps it in step with the log.

    Readers and the queue may each have a call to Redis under way, so a read never holds up a request. Work that could
    take long runs on a thread, and nothing else touches the state meanwhile.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._lock = asyncio.Lock()
        self.state: State | None = None
        self.last_known: Model | None = None  # outlives `state`, for fallbacks while that is reloaded
        self.synced_at = 0.0  # on this process's monotonic clock: the state has all that was logged before then
        self.is_computing = False  # a thread has the state
        self._postponed: deque[Callable[[], None]] = deque()  # folds that are left for a thread
        self._head = 0  # the latest frame that is known to exist
        self._clock_offset = time.time() - time.monotonic()  # from the monotonic clock to that of Redis

    @property
    def is_behind(self) -> bool:
        """Whether the log is known to have frames that the state lacks, or the state is in use."""
        state = self.state
        return (
            not state or state.position < self._head or state.is_damaged or self.is_computing or bool(self._postponed)
        )

    def clear(self) -> None:
        """Forget an experiment that no longer exists."""
        self.state = self.last_known = None

    def redis_time(self) -> float:
        """Return Redis's clock, in seconds. All times in the log are on it, so workers' clocks need not agree."""
        return time.monotonic() + self._clock_offset

    async def synced(self, since: float | None = None) -> State:
        """Return the state, with every write acknowledged by now or by `since`. It may change at the next `await`."""
        since = since or time.monotonic()
        async with self._lock:
            return await self._synced_since(since)

    async def ready(self) -> State:
        """Return the state, with every frame that this worker knows to exist."""
        async with self._lock:
            await self._fold_postponed()
            return await self._synced_since(time.monotonic() if self.is_behind else 0.0)

    async def read[Result](self, reader: Callable[[State], Result]) -> Result:
        """Call a function on the `synced` state: on a thread, unless the model is small."""
        since = time.monotonic()
        async with self._lock:
            state = await self._synced_since(since)
            return reader(state) if state.model.is_small else await self._on_thread(partial(reader, state))

    async def compute[Result](self, work: Callable[[], Result]) -> Result:
        """Run work that uses the state on a thread."""
        async with self._lock:
            await self._synced_since(0.0)
            return await self._on_thread(work)

    def fold(self, state: State, position: int, tail: Tail, asked_at: float) -> None:
        """Fold the frames that a script returned, when it was asked what follows that position of that state."""
        self._clock_offset = tail.now / MICROSECONDS - time.monotonic()
        if self.is_computing or self._postponed or (tail.frames and _is_slow(state, tail)):
            self._postponed.append(partial(self._fold, state, position, tail, asked_at))
        else:
            self._fold(state, position, tail, asked_at)

    def confirm(self, head: int, asked_at: float) -> None:
        """Take note of where the log ended when Redis was asked, so that frames do not wait on once traffic stops."""
        if (state := self.state) and state.position == head and not self.is_behind:
            self._fold(state, head, Tail(int((asked_at + self._clock_offset) * MICROSECONDS), head, []), asked_at)

    def _fold(self, state: State, position: int, tail: Tail, asked_at: float) -> None:
        head, frames = tail.head, tail.frames
        # Another reply may have moved the state on meanwhile, and after a failover the two may not agree.
        if state is not self.state or (state.position != position and state.position not in dict(frames or ())):
            self._head = max(self._head, head)
            return
        if frames is None or (not frames and head != position):
            self.state = None
            return
        self._head = head
        for at, frame in frames:
            if at > state.position:
                state.fold(at, frame)
        self.last_known = state.model
        if state.position >= head:
            state.pass_time(tail.now)
            self.synced_at = max(self.synced_at, asked_at)

    async def _fold_postponed(self) -> None:
        while self._postponed:
            await self._on_thread(self._postponed.popleft())

    async def _on_thread[Result](self, work: Callable[[], Result]) -> Result:
        self.is_computing = True
        running = asyncio.get_running_loop().run_in_executor(None, work)
        try:
            return await asyncio.shield(running)
        finally:
            if not running.done():  # the caller was cancelled, but a thread cannot be
                await asyncio.wait([running])
            self.is_computing = False

    async def _synced_since(self, moment: float) -> State:
        reloaded_at = None
        try:
            await self._fold_postponed()
            while not (state := self.state) or state.is_damaged or self.synced_at < moment:
                asked_at = time.monotonic()
                if state and not state.is_damaged:
                    position = state.position
                    tail = await self._store.read(self._name, position)
                else:
                    state, tail = await self._store.load(self._name)
                    if (position := state.position) == reloaded_at:
                        raise damaged(self._name, "its log does not go on from its snapshot")
                    self.state, self.synced_at, reloaded_at = state, 0.0, position
                    self._head, moment = position + 1, asked_at  # behind, until its tail is folded
                self.fold(state, position, tail, asked_at)
                await self._fold_postponed()
        except UnknownExperimentError:
            self.clear()
            raise
        return state


def _is_slow(state: State, tail: Tail) -> bool:
    """Say whether folding a tail could hold up other experiments. A queue's own batch is cut to size already."""
    if state.is_slow:
        return True
    if not (size := tail.foreign_bytes()):
        return False
    definitions = [frame for _, frame in tail.frames or () if frame.startswith(DEFINITION)]
    if size > LARGE_TAIL_BYTES:
        return state.model.has_features or bool(definitions)
    with suppress(ValueError):  # the fold reports damage
        return any(definition_in(frame).cells > LARGE_CELLS for frame in definitions)
    return False
