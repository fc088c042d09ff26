"""Copies experiments to a file and back, a little at a time, so that live traffic carries on.

A backup is a gzipped run of MessagePack arrays: ["optimist", format]; then for each experiment any number of
["entries", name, key, [[id, field, value], …]] and ["fields", name, key, {field: value}], and ["whole", name];
and last ["end"]. A later value of a field replaces an earlier one. It does not depend on Redis's version.
"""

import gzip
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack

from optimist.errors import InputError, UnknownExperimentError
from optimist.store import snapshot
from optimist.store.connection.node import Node
from optimist.store.keys import SUFFIXES, Keys, keys_of
from optimist.store.messages import unpack
from optimist.store.scripts import run_script
from optimist.store.store import SNAPSHOT_TIMEOUT_S, Store

Record = list[Any]

# Each stream, with the hash whose fields it lists, in the order of `backup.lua`.
_STREAMS = (
    (SUFFIXES.log, b""),
    (SUFFIXES.reward_states_due, SUFFIXES.reward_states),
    (SUFFIXES.units_due, SUFFIXES.units),
)


async def back_up(store: Store, names: list[str], write: Callable[[bytes], object], done: Callable[[], object]) -> int:
    """Write a backup, and return how many experiments it has. One that is deleted meanwhile is left out."""
    saved = 0
    write(msgpack.packb(["optimist", snapshot.FORMAT]))
    for name in names:
        with suppress(UnknownExperimentError):
            async for record in _records(store, name):
                write(msgpack.packb(record))
            saved += 1
        done()
    write(msgpack.packb(["end"]))
    return saved


async def _records(store: Store, name: str) -> AsyncIterator[Record]:
    cursors, first_secret, hashes = [b"0-0"] * len(_STREAMS), None, None
    while not hashes:
        secret, parts, hashes = await run_script(
            store.router, "backup", name, {"cursors": cursors}, timeout_s=SNAPSHOT_TIMEOUT_S
        )
        if secret != (first_secret := first_secret or secret):
            raise InputError(f"Experiment {name!r} was reset during the backup. Run it again.")
        for place, ((stream, listed), (entries, fields)) in enumerate(zip(_STREAMS, unpack(parts), strict=True)):
            if entries:
                cursors[place] = entries[-1][0]
                yield ["entries", name, stream.decode(), entries]
            if fields:
                yield ["fields", name, listed.decode(), fields]
    meta, stored = map(snapshot.fields_of, hashes)
    snapshot.unpack(name, stored)  # damage must not pass into a backup unnoticed
    yield ["fields", name, "snapshot", stored]
    yield ["fields", name, "meta", meta]
    yield ["whole", name]


def holds_other_data(path: Path) -> bool:
    """Say whether a file exists that is not a backup."""
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        next(_read(path), None)
    except InputError:
        return True
    return False


def names_in(path: Path) -> list[str]:
    """Return the experiments in a backup, which is read through to check that it is intact."""
    return [record[1] for record in _read(path) if record[0] == "whole"]


async def restore(store: Store, path: Path, names: list[str], *, replace: bool, done: Callable[[], object]) -> None:
    """Restore experiments. Each experiment is built up beside the live one, and takes its place in one step."""
    staged: Keys | None = None
    try:
        for kind, name, *content in _read(path):
            if name not in names:
                continue
            if not staged:
                await _discard(store, staged := keys_of(name, "restoring:"))
            if kind != "whole":
                await _stage(store, staged[SUFFIXES.index(content[0].encode())], kind, content[1])
                continue
            if not await run_script(store.router, "restore", name, {"replace": replace}, more_keys=staged):
                raise InputError(f"Experiment {name!r} was created during the restore. Pass --replace to overwrite it.")
            await store.drop_digest(name)
            await store.registry.add(name)
            staged = None
            done()
    finally:
        if staged:
            await _discard(store, staged)


async def _discard(store: Store, keys: Keys) -> None:
    await store.router.command(keys.meta, lambda redis: redis.unlink(*keys))


async def _stage(store: Store, key: bytes, kind: str, content: Any) -> None:
    async def send(node: Node) -> None:
        if kind == "fields":
            await node.redis.hset(key, mapping=content)
        elif not await node.redis.xrange(key, content[-1][0], content[-1][0]):  # unless its reply was lost
            async with node.redis.pipeline() as together:
                for entry_id, field, value in content:
                    together.xadd(key, {field: value}, entry_id)
                await together.execute()

    await store.router.with_retries(key, send, SNAPSHOT_TIMEOUT_S)


def _read(path: Path) -> Iterator[Record]:
    try:
        with gzip.open(path) as file:
            records = msgpack.Unpacker(file, max_buffer_size=2**30)
            product, version = next(records)
            if product != "optimist":
                raise ValueError(product)
            if version > snapshot.FORMAT:
                raise InputError(f"{path} is in format {version}, which needs a later release of Optimist.")
            while (record := next(records)) != ["end"]:
                yield record
            file.read()  # to reach its checksum
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file.") from None
    except OSError, EOFError, ValueError, TypeError, StopIteration, zlib.error:
        raise InputError(f"{path} is not an intact Optimist backup.") from None
