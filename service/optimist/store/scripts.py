"""Assembles the Lua scripts. A script names the modules that it needs in a `-- uses:` line."""

import re
from functools import cache
from importlib.resources import files


@cache
def source(name: str) -> str:
    shebang, body = _read(name).split("\n", 1)
    uses = re.match(r"-- uses: (.+)", body)
    modules = ["prelude", *(uses[1].split() if uses else [])]
    return "\n".join([shebang, *map(_read, modules), body])


def _read(name: str) -> str:
    return (files("optimist.store") / "lua" / f"{name}.lua").read_text(encoding="utf-8")
