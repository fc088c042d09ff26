"""Assembles and runs the Lua scripts. A script names the modules that it needs in a `-- uses:` line."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from redis import exceptions

from optimist.errors import UnknownExperimentError
from optimist.stats import events
from optimist.store import frames
from optimist.store.connection.node import Command, Node
from optimist.store.connection.router import TIMEOUT_S, Router
from optimist.store.keys import Keys, keys_of
from optimist.store.messages import LUA_TYPES, pack
from optimist.store.snapshot import FORMAT, damaged, too_new

# These change what callers are told has happened, so they wait for a replica.
_ACKNOWLEDGED = {"commit", "create", "define", "import", "erase"}


async def run_script(
    router: Router,
    script: str,
    name: str,
    args: Mapping[str, object],
    *blobs: bytes,
    timeout_s: float = TIMEOUT_S,
    more_keys: Sequence[bytes] = (),
) -> Any:
    """Run a script on the keys of an experiment, or raise `UnknownExperimentError` if it answers nil.

    The script reads `args` by name, as in `args.revision`. Large values go in `blobs`, from `ARGV[2]` on, where Lua
    need not copy them.
    """
    source, digest = assembled(script)
    keys = (*keys_of(name), *more_keys)
    command: Command = ("EVALSHA", digest, len(keys), *keys, pack(args), *blobs)

    async def call(node: Node) -> Any:
        send = node.write if script in _ACKNOWLEDGED else node.read
        try:
            try:
                return await send(command)
            except exceptions.NoScriptError:
                return await send(("EVAL", source, *command[2:]))
        except exceptions.ResponseError as error:
            if newer := re.match(r"NEWER (\d+)", str(error)):
                raise too_new(name, int(newer[1])) from None
            if re.match(r"WRONGTYPE|user_script:\d+:", str(error)):
                raise damaged(name, "one of its keys does not hold what it should") from None
            raise

    reply = await router.with_retries(keys[0], call, timeout_s)
    if reply is None:
        raise UnknownExperimentError(name)
    return reply


@cache
def assembled(name: str) -> tuple[str, str]:
    """Return a script's source and its digest."""
    shebang, body = source_of(name).split("\n", 1)
    uses = re.match(r"-- uses: (.+)", body)
    modules = ["prelude", *(uses[1].split() if uses else [])]
    source = "\n".join([shebang, *_declarations(), *map(source_of, modules), body])
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def _declarations() -> list[str]:
    """Return Lua for what the scripts share with Python, so that it is declared once."""
    keys, count = ", ".join(Keys._fields).upper(), len(Keys._fields)
    constants = {"FORMAT": FORMAT, **frames.LUA_CONSTANTS}
    constants |= {"DEFERRED": events.DEFERRED, "HAS_UNIT": events.HAS_UNIT, "RETURNING": events.RETURNING}
    return [
        *(f"local {name} = {value!r}" for name, value in constants.items()),
        *(_constructor(name, fields) for name, fields in LUA_TYPES.items()),
        f"local {keys}",
        f"local function use_keys(n) {keys} = unpack(KEYS, {count} * (n - 1) + 1, {count} * n) end",
    ]


def _constructor(name: str, fields: Sequence[str]) -> str:
    """Return a Lua function that takes these fields in order, and returns a table of them."""
    table = ", ".join(f"{field} = {field}" for field in fields)
    return f"local function {name}({', '.join(fields)}) return {{ {table} }} end"


def source_of(name: str) -> str:
    """Return the text of one Lua file."""
    return (files("optimist.store") / "lua" / f"{name}.lua").read_text(encoding="utf-8")
