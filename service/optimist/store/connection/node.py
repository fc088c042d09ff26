"""One Redis server."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Connection, Redis, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from optimist.store.connection.address import Host

logger = logging.getLogger(__name__)

CONNECTIONS = 16
WRITE_CONNECTIONS = 4  # beside those. Redis gets on with some while the replies on others are handled
PIPELINE_S = 1.5
REPLICA_WAIT_MS = 1_000
PROBE_MS = 100

# A primary that lost its replicas may have been replaced. Only after this long is it trusted to write alone.
ALONE_S = 10.0

Command = tuple[bytes | str | int, ...]


class UnconfirmedError(exceptions.ConnectionError):
    """The primary has a write, but no replica does."""


class NamedTlsConnection(SSLConnection):
    """A connection to a Cluster node that is announced by its address, under a certificate for a name."""

    def __init__(self, *, server_hostname: str, **options: Any) -> None:
        super().__init__(**options)
        self._server_hostname = server_hostname

    def _connection_arguments(self) -> Mapping[str, Any]:
        return {**super()._connection_arguments(), "server_hostname": self._server_hostname}


class Node:
    """The connections to one server. It never sends a command again by itself: `Router.with_retries` does."""

    def __init__(self, host: Host, options: dict[str, Any]) -> None:
        where = {"host": host[0], "port": host[1]} if host[1] else {"path": host[0]}
        own = {"socket_timeout": None, "retry": Retry(NoBackoff(), 0), "protocol": 2}
        # The default pool fails when it is exhausted, which would make overload look like an outage.
        pool = BlockingConnectionPool(max_connections=CONNECTIONS, timeout=None, **(options | where | own))
        self.name, self.redis = f"{host[0]}:{host[1]}" if host[1] else "local", Redis.from_pool(pool)
        self._write_connections: list[Connection] = [pool.make_connection() for _ in range(WRITE_CONNECTIONS)]  # type: ignore[no-untyped-call]
        self._free = self._write_connections.copy()
        self._waiting: list[tuple[Command, asyncio.Future[Any]]] = []
        self._senders: dict[Connection, asyncio.Task[None]] = {}
        self._replicated_at: float | None = None  # when a replica was last known to keep up. None until probed
        self._history: object = None  # its replication id, which a promoted replica keeps as its second

    async def close(self) -> None:
        """Close every connection."""
        for sender in self._senders.values():
            sender.cancel()
        for connection in self._write_connections:
            await connection.disconnect()
        await self.redis.aclose()

    async def reconnect(self) -> None:
        """Close the idle connections. After a failover behind one address, they lead to the old primary."""
        for connection in self._free.copy():
            if connection in self._free:
                await connection.disconnect(nowait=True)
        with suppress(exceptions.RedisError):
            await self.redis.connection_pool.disconnect(inuse_connections=False)

    async def probe(self) -> None:
        """Find out whether it has a replica. `WAIT` needs no special permission, and fails on a demoted primary."""
        try:
            has_replica = await self.redis.wait(1, PROBE_MS)
        except exceptions.ResponseError as error:
            if "replica instances" in str(error):
                await self.reconnect()
                raise exceptions.ReadOnlyError from None
            if not self._replicated_at:
                self._replicated_at = 0.0  # a serverless Redis has no `WAIT`
            has_replica = 0  # for now, as far as can be told
        if not has_replica and self._replicated_at == 0:
            return
        facts = await self._replication()
        if not has_replica and self._history and facts.get("master_replid2") == self._history:
            self._replicated_at = None  # this is the replica, which has been promoted with every confirmed write
        self._history = facts.get("master_replid")
        # One that is slow at the first probe must not pass for none.
        lists_replica = any(isinstance(fact, dict) and fact.get("state") == "online" for fact in facts.values())
        if has_replica or (self._replicated_at is None and lists_replica):
            self._replicated_at = time.monotonic()
        elif self._replicated_at is None:
            self._replicated_at = 0.0
        elif self._replicated_at and time.monotonic() - self._replicated_at > ALONE_S:
            logger.warning("Redis at %s has no replica any more. Writes are acknowledged by it alone.", self.name)
            self._replicated_at = 0.0

    async def read(self, command: Command) -> Any:
        """Send a command that need not wait for a replica, and return its reply."""
        (reply,) = await self.read_each([command])
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def read_each(self, commands: list[Command]) -> list[Any]:
        """Send such commands in one round trip, and return a reply or an error for each."""
        pool: Any = self.redis.connection_pool
        connection = await pool.get_connection()
        try:
            return await _round_trip(connection, commands)
        finally:
            await pool.release(connection)

    async def write(self, command: Command) -> Any:
        """Send a write, and return its reply once a replica has it too, if there is one.

        Writes that come while others are under way share the next round trip, and so the next fsync.
        """
        if not self._free:
            future = asyncio.get_running_loop().create_future()
            self._waiting.append((command, future))
            reply = await future
        else:
            connection = self._free.pop()
            try:
                (reply,) = await self._exchange(connection, [command])
            finally:
                if self._waiting:
                    self._senders[connection] = asyncio.create_task(self._send_waiting(connection))
                else:
                    self._free.append(connection)
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def _replication(self) -> dict[str, Any]:
        with suppress(exceptions.ResponseError):
            return dict(await self.redis.info("replication"))
        return {}

    async def _send_waiting(self, connection: Connection) -> None:
        while self._waiting:
            pipeline = [(command, future) for command, future in self._waiting if not future.done()]
            self._waiting = []
            try:
                async with asyncio.timeout(PIPELINE_S):
                    replies = await self._exchange(connection, [command for command, _ in pipeline])
            except Exception as error:
                replies = [error] * len(pipeline)
            for (_, future), reply in zip(pipeline, replies, strict=True):
                if not future.done():
                    future.set_result(reply)
            await asyncio.sleep(0)  # so that those just answered can join the next round trip
        self._free.append(connection)

    async def _exchange(self, connection: Connection, commands: list[Command]) -> list[Any]:
        """Return a reply or an error for each write."""
        if self._replicated_at is None:
            await self.probe()
        waits: list[Command] = [("WAIT", 1, REPLICA_WAIT_MS)] if self._replicated_at else []
        replies = await _round_trip(connection, commands + waits)
        if waits and not (replicas := replies.pop()):
            raise UnconfirmedError
        if waits and not isinstance(replicas, int):
            raise exceptions.ReadOnlyError
        return replies


async def _round_trip(connection: Connection, commands: list[Command]) -> list[Any]:
    """Return a reply or an error for each command. This packs them far more quickly than redis-py's own methods do.

    Whatever interrupts it closes the connection, so no reply can go astray.
    """
    replies: list[Any] = []
    try:
        packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]
        await connection.send_packed_command(packed, check_health=False)
        for _ in commands:
            try:
                replies.append(await connection.read_response())
            except exceptions.ResponseError as error:
                replies.append(error)
    except BaseException:
        await connection.disconnect(nowait=True)
        raise
    return replies
