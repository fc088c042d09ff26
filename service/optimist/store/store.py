"""A typed call for each script. Every one of them is safe to send twice."""

import asyncio
import secrets
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from typing import Any, NamedTuple

import msgpack
import msgspec

from optimist.errors import OptimistError, RedisRefusedError, UnavailableError, UnknownExperimentError, UnreadableError
from optimist.experiments.definition import Definition
from optimist.stats.events import ImportedResults, RewardOutcomes
from optimist.store import frames, snapshot
from optimist.store.assignment import Assignment
from optimist.store.connection.node import Command, Node
from optimist.store.connection.router import Router
from optimist.store.digest import PROGRESS_FIELDS, Digest, Progress
from optimist.store.ids import Signer
from optimist.store.keys import digest_key, draft_key, keys_of
from optimist.store.messages import Commit, ImportStatus, Reply, Scan, Tail, joined_pages, parse_replies
from optimist.store.records import MICROSECONDS
from optimist.store.registry import Registry
from optimist.store.scripts import run_script
from optimist.store.state import State

SNAPSHOT_TIMEOUT_S = 20.0  # a snapshot can be a hundred megabytes
IMPORT_FRAME_BYTES = 2**19
PIPELINE = 250  # experiments that are asked about in one round trip


@dataclass(slots=True)
class Usage:
    """What an experiment holds in Redis, and what became of its rewards."""

    bytes_held: int
    outcomes: RewardOutcomes


class Authored(NamedTuple):
    """An entry in the history of changes. The order of its fields is part of the stored format."""

    by: str
    change: str


class Store:
    """The experiments in Redis."""

    def __init__(self, router: Router) -> None:
        self.router, self.registry = router, Registry(router)

    def node_of(self, name: str) -> str:
        """Return the name of the primary that holds an experiment."""
        return self.router.owner(keys_of(name).meta).name

    async def create(
        self,
        name: str,
        definition: Definition,
        change: Authored,
        replaces: int | None = None,
        *,
        is_reset: bool = False,
    ) -> bool:
        """Start afresh where there is nothing, or over a log that ends at `replaces`.

        With `is_reset`, `replaces` is a revision, and decisions since then do not matter.
        """
        fields = await asyncio.to_thread(snapshot.pack_new, definition)  # its values can take megabytes
        condition = {"field": "revision" if is_reset else "head", "expected": str(replaces or "")}
        args = {
            **condition,
            "secret": secrets.token_bytes(32),
            "lifetimes": _lifetimes(definition),
            "change": msgpack.packb(change),
        }
        # Registering before survives a crash in between, and registering after survives a concurrent `delete`.
        await self.registry.add(name)
        created = await self._run("create", name, args, *chain(*fields.items()))
        await self.registry.add(name)
        return bool(created)

    async def delete(self, name: str) -> bool:
        """Remove every key of an experiment, and say whether it had any."""
        keys = (*keys_of(name), *keys_of(name, "restoring:"), draft_key(name), digest_key(name))
        existed = await self.router.command(keys[0], lambda redis: redis.exists(*keys))
        await self.router.with_retries(keys[0], lambda node: node.write(("UNLINK", *keys)))
        await self.registry.remove(name)
        if await self.router.command(keys[0], lambda redis: redis.exists(keys[0])):
            await self.registry.add(name)
        return bool(existed)

    async def define(
        self, name: str, definition: Definition, revision: int, head: int | None = None, change: Authored | None = None
    ) -> bool:
        """Log a definition, if the current one is still that of `revision`, and the log still ends at `head`."""
        frame = await asyncio.to_thread(frames.pack_definition, definition)
        args = {
            "revision": revision,
            "attempt": secrets.token_bytes(16),
            "head": head,
            "lifetimes": _lifetimes(definition),
            "change": change and msgpack.packb(change),
        }
        return bool(await self._run("define", name, args, *frames.pages_of(frame)))

    async def changes(self, name: str) -> list[tuple[int, Authored]]:
        """Return the history of changes with their times, oldest first."""
        fields = snapshot.fields_of(await self._run("changes", name, {}))
        return sorted(
            (int(field.partition(b":")[2]), Authored(*msgpack.unpackb(each))) for field, each in fields.items()
        )

    async def erase(self, name: str, unit_key: bytes) -> bool:
        """Forget a unit, and say whether it was known."""
        return bool(await self._run("erase", name, {"unit": unit_key}))

    async def assignment(self, name: str, unit_key: bytes) -> Assignment | None:
        """Return a unit's assignment, if it has one."""
        stored = await self._run("unit", name, {"unit": unit_key})
        return Assignment.parse(stored) if stored else None

    async def assignment_of_request(self, name: str, request_key: bytes) -> Assignment | None:
        """Return the decisions under a request id, if there are any."""
        (stored,) = await self.reward_states(name, [request_key])
        return Assignment.parse(stored) if stored else None

    async def commit(self, commits: dict[str, Commit]) -> list[Reply | OptimistError]:
        """Record the batches of several experiments, by name, in one call. On a Cluster there can only be one."""
        first, *others = commits
        keys = [*chain.from_iterable(map(keys_of, others))]
        blobs = chain.from_iterable(map(Commit.arguments, commits.values()))
        try:
            result = await self._run("commit", first, {}, *blobs, more_keys=keys)
        except (UnreadableError, RedisRefusedError) as error:
            if not others:
                return [error]
            # The fault may be with one of them. Those that were recorded before it get their receipts again.
            alone = await asyncio.gather(*(self.commit({name: each}) for name, each in commits.items()))
            return [reply for (reply,) in alone]
        replies = zip(commits, parse_replies(*result), strict=True)
        return [reply or UnknownExperimentError(name) for name, reply in replies]

    async def read(self, name: str, position: int) -> Tail:
        """Return the frames that follow a position."""
        return Tail.parse(await self._run("read", name, {"position": position}))

    async def scan(self, name: str, after: int, pages: int) -> Scan:
        """Return the retained frames after a time, up to about that many pages."""
        now, expired, paged = await self._run("scan", name, {"after": after, "pages": pages})
        return Scan(now, expired, joined_pages(paged))

    async def reward_states(self, name: str, positions: list[bytes]) -> list[bytes | None]:
        """Return the reward state of the decision at each position, or any other field of that hash."""
        key = keys_of(name).reward_states
        command: Command = ("HMGET", key, *positions)
        return list(await self.router.with_retries(key, lambda node: node.read(command))) if positions else []

    async def add_import(
        self, name: str, revision: int, source: bytes, parts: range, results: ImportedResults
    ) -> ImportStatus:
        """Log parts of an import, if they are the next and the definition is still that of `revision`.

        Large ones take several frames, so that Redis serves decisions in between. A repeat goes on where they stopped.
        """
        rows, step = len(results.slots), max(IMPORT_FRAME_BYTES // (1 + max(map(len, results.payloads))), 1)
        whole = {"revision": revision, "source": source, "part": parts.start, "parts": len(parts), "rows": rows}
        reply: ImportStatus | int = 0
        while isinstance(first := reply, int):
            args = {**whole, "first_row": first, "end_row": min(first + step, rows)}
            frame = frames.pack_import(results.part(slice(first, first + step)))
            reply = await self._run("import", name, args, *frames.pages_of(frame))
        return first

    async def load(self, name: str) -> tuple[State, Tail]:
        """Return an experiment as of its snapshot, and the frames that follow."""
        secret, position, flat, tail = await self._run("load", name, {}, timeout_s=SNAPSHOT_TIMEOUT_S / 2)
        read = partial(snapshot.unpack, name, snapshot.fields_of(flat))
        model, revision = await asyncio.to_thread(read) if sum(map(len, flat)) > snapshot.PIECE_BYTES else read()
        return State(name, model, Signer(name, secret), int(position), revision or int(position)), Tail.parse(tail)

    async def save(self, name: str, saved: snapshot.Snapshot) -> None:
        """Save a snapshot. It is sent in pieces, so that Redis serves decisions in between."""
        fields = saved.fields
        whole = {"position": saved.position, "fields": len(fields), "bytes": sum(map(len, fields.values()))}
        definition = {"revision": saved.revision, "lifetimes": _lifetimes(saved.definition)}
        author = secrets.token_bytes(8)
        for number, part in enumerate(snapshot.parts_of(fields)):
            args = {**whole, **definition, "author": author, "is_first": number == 0}
            if not await self._run("save", name, args, *part, more_keys=[draft_key(name)]):
                return

    async def sweep(self, name: str) -> tuple[bool, float]:
        """Free what has expired. Returns whether to save a snapshot, and the seconds until the next sweep."""
        snapshot_due, wait_ms = await self._run("sweep", name, {})
        return bool(snapshot_due), wait_ms / 1000

    async def usage(self, name: str) -> Usage:
        """Return an experiment's memory, and its counts of rewards by status."""
        usage = msgpack.unpackb(await self._run("usage", name, {}))
        return Usage(usage["bytes_held"], RewardOutcomes(**usage["outcomes"]))

    async def survey(self, names: Iterable[str]) -> dict[str, Progress]:
        """Return how far each experiment has got. One that is gone, damaged or out of reach is left out."""
        found = {}
        for name, values in await self._ask_each(names, lambda name: ("HMGET", keys_of(name).meta, *PROGRESS_FIELDS)):
            with suppress(TypeError, ValueError):
                head, revision = map(int, values[:2])
                found[name] = Progress(head, revision, sum(map(int, filter(None, values[2:]))))
        return found

    async def digests(self, names: Iterable[str]) -> dict[str, Digest]:
        """Return the stored digest of each experiment that has one."""
        found = {}
        for name, packed in await self._ask_each(names, lambda name: ("GET", digest_key(name))):
            with suppress(TypeError, zlib.error, msgspec.DecodeError):
                found[name] = msgspec.msgpack.decode(zlib.decompress(packed), type=Digest)
        return found

    async def saved_definitions(self, names: Iterable[str]) -> dict[str, bytes]:
        """Return the JSON of each experiment's definition, where its snapshot has the current one and can be read."""
        positions = await self._ask_each(names, lambda name: ("HMGET", keys_of(name).meta, "revision", "saved"))
        unedited = []
        for name, values in positions:
            with suppress(TypeError, ValueError):
                unedited += [name] * (int(values[0]) <= int(values[1]))
        saved = await self._ask_each(unedited, lambda name: ("HMGET", keys_of(name).snapshot, "format", "definition"))
        readable = [b"%d" % number for number in range(1, snapshot.FORMAT + 1)]
        return {name: each[1] for name, each in saved if isinstance(each, list) and each[0] in readable and each[1]}

    async def save_digest(self, name: str, digest: Digest) -> None:
        """Store a digest, if it is still current."""
        packed = await asyncio.to_thread(zlib.compress, msgspec.msgpack.encode(digest))
        await self._run("digest", name, {"head": digest.head}, packed, more_keys=[digest_key(name)])

    async def drop_digest(self, name: str) -> None:
        """Remove a digest if Redis can be reached, so that every worker looks at the experiment itself."""
        with suppress(UnavailableError):
            await self.router.command(digest_key(name), lambda redis: redis.unlink(digest_key(name)))

    async def _ask_each(self, names: Iterable[str], command: Callable[[str], Command]) -> list[tuple[str, Any]]:
        """Send a read for each experiment, many to a round trip. A reply may be an error."""

        async def ask(group: Iterable[str], node: Node) -> list[Any]:
            return await node.read_each(list(map(command, group)))

        by_node: dict[str, list[str]] = defaultdict(list)
        for name in names:
            by_node[self.node_of(name)].append(name)
        replies: list[tuple[str, Any]] = []
        for own in by_node.values():
            with suppress(UnavailableError):
                for group in batched(own, PIPELINE, strict=False):
                    replies += zip(
                        group, await self.router.with_retries(keys_of(group[0]).meta, partial(ask, group)), strict=True
                    )
        return replies

    def _run(self, script: str, name: str, args: Mapping[str, object], *blobs: bytes, **options: Any) -> Awaitable[Any]:
        return run_script(self.router, script, name, args, *blobs, **options)


def _lifetimes(definition: Definition) -> dict[str, int]:
    """Return how long rewards are accepted, the log is kept, and units are remembered, in microseconds."""
    config = definition.config
    window = config.reward.window_s
    seconds = {"window": window, "retention": config.retention_s or 2 * window, "stickiness": config.sticky_s}
    return {name: round(max(each, window) * MICROSECONDS) for name, each in seconds.items()}
