"""A typed call for each script. Every one of them is safe to send twice."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from redis import exceptions
from redis.asyncio import Redis

from optimist.experiment.definition import Definition
from optimist.experiment.model import Model
from optimist.stats.events import Past
from optimist.store import frames, snapshot
from optimist.store.ids import Signer
from optimist.store.keys import REGISTRY, keys_of
from optimist.store.link.link import PATIENCE_S, Link
from optimist.store.link.node import Node
from optimist.store.messages import Commit, ImportVerdict, Reply, Scan, Tail, unpack
from optimist.store.scripts import run_script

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
    def __init__(self, link: Link) -> None:
        self.link = link

    async def check_writable(self) -> None:
        """Raise `UnavailableError` unless Redis would take a write now. It refuses such a script when it is full."""
        await self._on_each(lambda redis: redis.eval("#!lua\nreturn 1", 0), patience=1.0)

    async def memory(self) -> dict[str, tuple[int, int]]:
        """For each primary that will say, the bytes that it uses and its limit, which is the machine's if unset."""

        async def ask(redis: Redis) -> Any:
            with suppress(exceptions.NoPermissionError):
                return await redis.info("memory")

        return {
            name: (info["used_memory"], info.get("maxmemory") or info.get("total_system_memory", 0))
            for name, info in (await self._on_each(ask, patience=1.0)).items()
            if info
        }

    async def registry(self) -> dict[str, bytes]:
        stamps = await self._command(REGISTRY, lambda redis: redis.hgetall(REGISTRY))
        return {name.decode(): stamp for name, stamp in stamps.items()}

    async def register(self, name: str) -> None:
        await self.link.patiently(REGISTRY, lambda node: node.write(("HSET", REGISTRY, name, secrets.token_hex(4))))

    def node_of(self, name: str) -> str:
        return self.link.owner(keys_of(name).meta).name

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
        await self.register(name)
        created = await self._run("create", name, *arguments)
        await self.register(name)
        return bool(created)

    async def delete(self, name: str) -> bool:
        keys = (*keys_of(name), *keys_of(name, "restoring:"))
        existed = await self._command(keys[0], lambda redis: redis.exists(*keys))
        await self.link.patiently(keys[0], lambda node: node.write(("UNLINK", *keys)))
        await self._command(REGISTRY, lambda redis: redis.hdel(REGISTRY, name))
        if await self._command(keys[0], lambda redis: redis.exists(keys[0])):
            await self.register(name)
        return bool(existed)

    async def define(self, name: str, definition: Definition, revision: int, head: int | None = None) -> bool:
        """Log a definition, if the current one is still that of `revision`, and the log still ends at `head`."""
        frame = frames.pack_definition(definition)
        defined = await self._run("define", name, revision, head or "", frame, *_lifetimes(definition))
        if defined:
            await self.register(name)
        return bool(defined)

    async def erase(self, name: str, unit_key: bytes) -> bool:
        return bool(await self._run("erase", name, unit_key))

    async def commit(self, name: str, commit: Commit) -> Reply:
        return Reply.parse(*await self._run("commit", name, commit.pack(), commit.decisions))

    async def read(self, name: str, position: int) -> Tail:
        return Tail(*unpack(await self._run("read", name, position)))

    async def scan(self, name: str, after: int) -> Scan:
        return Scan(*unpack(await self._run("scan", name, after)))

    async def marks(self, name: str, positions: list[bytes]) -> list[bytes | None]:
        key = keys_of(name).marks
        return list(await self._command(key, lambda redis: redis.hmget(key, positions))) if positions else []

    async def add_past(self, name: str, revision: int, source: bytes, part: int, past: Past) -> ImportVerdict:
        verdict: ImportVerdict = await self._run("import", name, revision, source, part, frames.pack_past(past))
        return verdict

    async def load(self, name: str) -> Loaded:
        secret, position, flat = await self._run("load", name, patience=SNAPSHOT_PATIENCE_S / 2)
        model, revision = snapshot.unpack(name, snapshot.fields_of(flat))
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

    def _run(
        self, script: str, name: str, *arguments: bytes | str | int, patience: float = PATIENCE_S
    ) -> Awaitable[Any]:
        return run_script(self.link, script, name, *arguments, patience=patience)

    async def _command(self, key: bytes, call: Callable[[Redis], Any]) -> Any:
        return await self.link.patiently(key, lambda node: call(node.redis))

    async def _on_each(self, call: Callable[[Redis], Any], patience: float) -> dict[str, Any]:
        async def ask_all(_: Node) -> dict[str, Any]:
            return {node.name: await call(node.redis) for node in self.link.primaries}

        return await self.link.patiently(REGISTRY, ask_all, patience)


def _lifetimes(definition: Definition) -> list[int]:
    """How long rewards are accepted, the log is kept, and units are remembered."""
    config = definition.config
    window = config.reward.window_s
    lifetimes = (window, max(window, config.retention_s or 0), max(window, config.sticky_s))
    return [round(seconds * frames.MICROSECONDS) for seconds in lifetimes]
