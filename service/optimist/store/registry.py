"""The list of experiments: a hash whose fields are their names.

It is on another Cluster node than most experiments, so it cannot change in the same step as one,
and may briefly hold a name that does not exist.
"""

from optimist.store.connection.node import Command
from optimist.store.connection.router import Router

KEY = b"optimist:experiments"
# A full Redis refuses a plain HSET, and edits are how an operator makes room.
_ADD = "#!lua flags=allow-oom\nreturn redis.call('HSET', KEYS[1], ARGV[1], 1)"


class Registry:
    """Reads and writes the list of experiments."""

    def __init__(self, router: Router) -> None:
        self._router = router

    async def names(self) -> list[str]:
        """Return the names, in order."""
        return sorted(map(bytes.decode, await self._router.command(KEY, lambda redis: redis.hkeys(KEY))))

    async def add(self, name: str) -> None:
        """List an experiment."""
        command: Command = ("EVAL", _ADD, 1, KEY, name)
        await self._router.with_retries(KEY, lambda node: node.write(command))

    async def remove(self, name: str) -> None:
        """Take an experiment off the list."""
        await self._router.command(KEY, lambda redis: redis.hdel(KEY, name))
