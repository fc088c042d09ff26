"""A typed call for each script. Every one of them is safe to send twice."""

import asyncio
import secrets
from collections.abc import Awaitable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgpack

from optimist.errors import OptimistError, RedisRefusedError, UnknownExperimentError, UnreadableError
from optimist.experiments.definition import Definition
from optimist.models.model import Model
from optimist.stats.events import Past
from optimist.store import frames, snapshot
from optimist.store.connection.router import PATIENCE_S, Link
from optimist.store.ids import Signer
from optimist.store.keys import draft_key, keys_of
from optimist.store.messages import Commit, ImportVerdict, Reply, Scan, Tail, pack_commits, parse_replies, unpack
from optimist.store.registry import Registry
from optimist.store.scripts import run_script
from optimist.store.state import State

# A snapshot can be a hundred megabytes.
SNAPSHOT_PATIENCE_S = 20.0


@dataclass(slots=True)
class Usage:
    bytes_held: int
    outcomes: dict[str, int]  # of the rewards that were sent


class Store:
    def __init__(self, link: Link) -> None:
        self.link, self.registry = link, Registry(link)

    def node_of(self, name: str) -> str:
        return self.link.owner(keys_of(name).meta).name

    async def create(
        self, name: str, definition: Definition, replaces: int | None = None, *, whatever_followed: bool = False
    ) -> bool:
        """Start afresh where there is nothing, or over a log that ends at `replaces`.

        With `whatever_followed`, `replaces` is a revision, and decisions since then do not matter.
        """
        fields = snapshot.pack(Model(definition), None)
        condition = ("revision" if whatever_followed else "head", replaces or "")
        arguments = (*condition, secrets.token_bytes(32), *_lifetimes(definition), *chain(*fields.items()))
        # Registering before survives a crash in between, and registering after survives a concurrent `delete`.
        await self.registry.stamp(name)
        created = await self._run("create", name, *arguments)
        await self.registry.stamp(name)
        return bool(created)

    async def delete(self, name: str) -> bool:
        keys = (*keys_of(name), *keys_of(name, "restoring:"), draft_key(name))
        existed = await self.link.command(keys[0], lambda redis: redis.exists(*keys))
        await self.link.patiently(keys[0], lambda node: node.write(("UNLINK", *keys)))
        await self.registry.remove(name)
        if await self.link.command(keys[0], lambda redis: redis.exists(keys[0])):
            await self.registry.stamp(name)
        return bool(existed)

    async def define(self, name: str, definition: Definition, revision: int, head: int | None = None) -> bool:
        """Log a definition, if the current one is still that of `revision`, and the log still ends at `head`."""
        frame = frames.pack_definition(definition)
        defined = await self._run("define", name, revision, head or "", frame, *_lifetimes(definition))
        if defined:
            await self.registry.stamp(name)
        return bool(defined)

    async def erase(self, name: str, unit_key: bytes) -> bool:
        return bool(await self._run("erase", name, unit_key))

    async def commit(self, commits: list[Commit]) -> list[Reply | OptimistError]:
        """Record the batches of different experiments in one call. On a Cluster there can only be one."""
        first, *others = (commit.experiment for commit in commits)
        keys = [key for name in others for key in keys_of(name)]
        try:
            result = await run_script(self.link, "commit", first, *pack_commits(commits), more_keys=keys)
        except (UnreadableError, RedisRefusedError) as error:
            if not others:
                return [error]
            # The fault may be with one of them. Those that were recorded before it get their receipts again.
            return [reply for (reply,) in await asyncio.gather(*(self.commit([commit]) for commit in commits))]
        return [
            reply or UnknownExperimentError(commit.experiment)
            for commit, reply in zip(commits, parse_replies(*result), strict=True)
        ]

    async def read(self, name: str, position: int) -> Tail:
        return Tail(*unpack(await self._run("read", name, position)))

    async def scan(self, name: str, after: int) -> Scan:
        return Scan(*unpack(await self._run("scan", name, after)))

    async def marks(self, name: str, positions: list[bytes]) -> list[bytes | None]:
        key = keys_of(name).marks
        return list(await self.link.command(key, lambda redis: redis.hmget(key, positions))) if positions else []

    async def add_past(self, name: str, revision: int, source: bytes, part: int, past: Past) -> ImportVerdict:
        verdict: ImportVerdict = await self._run("import", name, revision, source, part, frames.pack_past(past))
        return verdict

    async def load(self, name: str) -> State:
        secret, position, flat = await self._run("load", name, patience=SNAPSHOT_PATIENCE_S / 2)
        model, revision = snapshot.unpack(name, snapshot.fields_of(flat))
        return State(name, model, Signer(name, secret), int(position), revision or int(position))

    async def save(self, state: State) -> None:
        """The state is copied at once, and sent a little at a time, so that Redis serves decisions in between."""
        name, position, fields = state.name, state.position, snapshot.pack(state.model, state.revision)
        author, size = secrets.token_bytes(8), sum(map(len, fields.values()))
        for number, part in enumerate(snapshot.parts_of(fields)):
            terms = (position, author, int(number == 0), len(fields), size)
            if not await run_script(self.link, "save", name, *terms, *part, more_keys=[draft_key(name)]):
                return

    async def sweep(self, name: str) -> tuple[bool, float]:
        """Free what has expired. Returns whether to save a snapshot, and the seconds until the next sweep."""
        snapshot_due, wait_ms = await self._run("sweep", name)
        return bool(snapshot_due), wait_ms / 1000

    async def usage(self, name: str) -> Usage:
        held, outcomes = msgpack.unpackb(await self._run("usage", name))
        return Usage(held, outcomes)

    def _run(
        self, script: str, name: str, *arguments: bytes | str | int, patience: float = PATIENCE_S
    ) -> Awaitable[Any]:
        return run_script(self.link, script, name, *arguments, patience=patience)


def _lifetimes(definition: Definition) -> list[int]:
    """How long rewards are accepted, the log is kept, and units are remembered."""
    config = definition.config
    window = config.reward.window_s
    lifetimes = (window, max(window, config.retention_s or 0), max(window, config.sticky_s))
    return [round(seconds * frames.MICROSECONDS) for seconds in lifetimes]
