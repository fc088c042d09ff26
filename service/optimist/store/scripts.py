"""Assembles and runs the Lua scripts. A script names the modules that it needs in a `-- uses:` line."""

import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from redis import exceptions

from optimist.errors import UnknownExperimentError
from optimist.store.connection.node import Command, Node
from optimist.store.connection.router import PATIENCE_S, Link
from optimist.store.keys import keys_of
from optimist.store.snapshot import FORMAT, damaged, too_new

# These change what callers are told has happened, so they wait for a replica.
_ACKNOWLEDGED = {"commit", "create", "define", "import", "erase"}


async def run_script(
    link: Link,
    script: str,
    name: str,
    *arguments: bytes | str | int,
    patience: float = PATIENCE_S,
    more_keys: Sequence[bytes] = (),
) -> Any:
    """Run a script on the keys of an experiment. A nil reply means that there is no such experiment."""
    source, digest = assembled(script)
    keys = (*keys_of(name), *more_keys)
    command: Command = ("EVALSHA", digest, len(keys), *keys, *arguments)

    async def call(node: Node) -> Any:
        send: Any = node.write if script in _ACKNOWLEDGED else lambda words: node.redis.execute_command(*words)  # type: ignore[no-untyped-call]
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

    reply = await link.patiently(keys[0], call, patience)
    if reply is None:
        raise UnknownExperimentError(name)
    return reply


@cache
def assembled(name: str) -> tuple[str, str]:
    """A script's source and its digest."""
    shebang, body = _read(name).split("\n", 1)
    uses = re.match(r"-- uses: (.+)", body)
    modules = ["prelude", *(uses[1].split() if uses else [])]
    source = "\n".join([shebang, f"local FORMAT = {FORMAT}", *map(_read, modules), body])
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def _read(name: str) -> str:
    return (files("optimist.store") / "lua" / f"{name}.lua").read_text(encoding="utf-8")
