"""A typed call for each script. Every one of them is safe to send twice."""

import secrets
from collections.abc import Awaitable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from redis.asyncio import Redis
from redis.commands.core import AsyncScript

from optimist.errors import UnknownExperimentError
from optimist.experiment.definition import Definition
from optimist.experiment.model import Model
from optimist.stats.events import Past
from optimist.store import frames, scripts, snapshot
from optimist.store.connection import PATIENCE_S, patiently
from optimist.store.ids import Signer
from optimist.store.keys import REGISTRY, Keys
from optimist.store.messages import Commit, ImportVerdict, Reply, Scan, Tail, unpack

# A snapshot can be a hundred megabytes.
SNAPSHOT_PATIENCE_S = 20.0


@dataclass(slots=True)
class Loaded:
    model: Model
    signer: Signer
    position: int
    revision: int


@dataclass(slots=True)
class Usage:
    bytes_held: int
    outcomes: dict[str, int]  # of the rewards that were sent


class Store:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._scripts: dict[str, AsyncScript] = {}

    async def close(self) -> None:
        await self._redis.aclose()

    async def check_writable(self) -> None:
        """Raise `UnavailableError` unless Redis would take a write now. It refuses such a script when it is full."""
        await patiently(lambda: self._redis.eval("#!lua\nreturn 1", 1, REGISTRY), patience=1.0)

    async def registry(self) -> dict[str, bytes]:
        stamps: Any = await patiently(lambda: self._redis.hgetall(REGISTRY))
        return {name.decode(): stamp for name, stamp in stamps.items()}

    async def names(self) -> list[str]:
        return sorted(await self.registry())

    async def create(
        self, name: str, definition: Definition, replaces: int | None = None, *, whatever_followed: bool = False
    ) -> bool:
        """Start afresh where there is nothing, or over a log that ends at `replaces`.

        With `whatever_followed`, `replaces` is a revision, and decisions since then do not matter.
        """
        fields = snapshot.pack(Model(definition), None)
        condition = ("revision" if whatever_followed else "head", replaces or "")
        arguments = (*condition, secrets.token_bytes(32), *_lifetimes(definition), *chain(*fields.items()))
        # The registry is on another Cluster node, so it cannot change in the same step. Registering before
        # survives a crash in between, and registering after survives a concurrent `delete`.
        await self._register(name)
        created = await self._run("create", name, *arguments)
        await self._register(name)
        return bool(created)

    async def delete(self, name: str) -> bool:
        keys = Keys.of(name)
        existed = await patiently(lambda: self._redis.exists(*keys))
        await patiently(lambda: self._redis.unlink(*keys))
        await patiently(lambda: self._redis.hdel(REGISTRY, name))
        if await patiently(lambda: self._redis.exists(keys.meta)):
            await self._register(name)
        return bool(existed)

    async def define(self, name: str, definition: Definition, revision: int, head: int | None = None) -> bool:
        """Log a definition, if the current one is still that of `revision`, and the log still ends at `head`."""
        frame = frames.pack_definition(definition)
        defined = await self._run("define", name, revision, head or "", frame, *_lifetimes(definition))
        if defined:
            await self._register(name)
        return bool(defined)

    async def erase(self, name: str, unit_key: bytes) -> bool:
        return bool(await self._run("erase", name, unit_key))

    async def commit(self, name: str, commit: Commit) -> Reply:
        return Reply.parse(await self._run("commit", name, commit.pack()))

    async def read(self, name: str, position: int) -> Tail:
        return Tail(*unpack(await self._run("read", name, position)))

    async def scan(self, name: str, after: int) -> Scan:
        return Scan(*unpack(await self._run("scan", name, after)))

    async def marks(self, name: str, positions: list[bytes]) -> list[bytes | None]:
        found: Any = await patiently(lambda: self._redis.hmget(Keys.of(name).marks, positions)) if positions else []
        return list(found)

    async def add_past(self, name: str, revision: int, source: bytes, part: int, past: Past) -> ImportVerdict:
        verdict: ImportVerdict = await self._run("import", name, revision, source, part, frames.pack_past(past))
        return verdict

    async def load(self, name: str) -> Loaded:
        secret, position, flat = await self._run("load", name)
        model, revision = snapshot.unpack(name, dict(zip(flat[::2], flat[1::2], strict=True)))
        return Loaded(model, Signer(name, secret), int(position), revision or int(position))

    def save(self, name: str, state: Loaded) -> Awaitable[object]:
        """Copies the state at once, so it is free to move on while the result is awaited."""
        fields = snapshot.pack(state.model, state.revision)
        return self._run("save", name, state.position, *chain(*fields.items()), patience=SNAPSHOT_PATIENCE_S)

    async def sweep(self, name: str) -> tuple[bool, float]:
        """Free what has expired. Returns whether to save a snapshot, and the seconds until the next sweep."""
        snapshot_due, wait_ms = await self._run("sweep", name)
        return bool(snapshot_due), wait_ms / 1000

    async def usage(self, name: str) -> Usage:
        outcomes = ("applied", "duplicate", "ignored", "late")
        held, *counts = await self._run("usage", name, *outcomes)
        return Usage(held, {outcome: int(count or 0) for outcome, count in zip(outcomes, counts, strict=True)})

    async def _register(self, name: str) -> None:
        await patiently(lambda: self._redis.hset(REGISTRY, name, secrets.token_hex(4)))

    async def _run(self, script: str, name: str, *arguments: bytes | str | int, patience: float = PATIENCE_S) -> Any:
        if script not in self._scripts:
            self._scripts[script] = self._redis.register_script(scripts.source(script))
        reply = await patiently(lambda: self._scripts[script](Keys.of(name), arguments), patience)
        if reply is None:
            raise UnknownExperimentError(name)
        return reply


def _lifetimes(definition: Definition) -> list[int]:
    """How long rewards are accepted, the log is kept, and units are remembered."""
    config = definition.config
    window = config.reward.window_s
    lifetimes = (window, max(window, config.retention_s or 0), max(window, config.sticky_s))
    return [round(seconds * frames.MICROSECONDS) for seconds in lifetimes]
