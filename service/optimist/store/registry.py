"""The list of experiments: a hash from each name to a stamp that changes with its definition.

It is on another Cluster node than most experiments, so it cannot change in the same step as one,
and may briefly hold a name that does not exist.
"""

import secrets

from optimist.store.connection.router import Router

KEY = b"optimist:experiments"


class Registry:
    """Reads and writes the list of experiments."""

    def __init__(self, router: Router) -> None:
        self._router = router

    async def stamps(self) -> dict[str, bytes]:
        """Return each experiment's stamp by its name."""
        stamps = await self._router.command(KEY, lambda redis: redis.hgetall(KEY))
        return {name.decode(): stamp for name, stamp in stamps.items()}

    async def names(self) -> list[str]:
        """Return the names, in order."""
        return sorted(await self.stamps())

    async def stamp(self, name: str) -> None:
        """List an experiment, with a new stamp."""
        await self._router.with_retries(KEY, lambda node: node.write(("HSET", KEY, name, secrets.token_hex(4))))

    async def remove(self, name: str) -> None:
        """Take an experiment off the list."""
        await self._router.command(KEY, lambda redis: redis.hdel(KEY, name))
