"""The list of experiments: a hash from each name to a stamp that changes with its definition.

It is on another Cluster node than most experiments, so it cannot change in the same step as one,
and may briefly hold a name that does not exist.
"""

import secrets

from optimist.store.connection.router import Link

KEY = b"optimist:experiments"


class Registry:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def stamps(self) -> dict[str, bytes]:
        stamps = await self._link.command(KEY, lambda redis: redis.hgetall(KEY))
        return {name.decode(): stamp for name, stamp in stamps.items()}

    async def names(self) -> list[str]:
        return sorted(await self.stamps())

    async def stamp(self, name: str) -> None:
        await self._link.patiently(KEY, lambda node: node.write(("HSET", KEY, name, secrets.token_hex(4))))

    async def remove(self, name: str) -> None:
        await self._link.command(KEY, lambda redis: redis.hdel(KEY, name))
