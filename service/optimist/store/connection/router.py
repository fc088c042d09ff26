"""Finds the primary that holds a key, and keeps trying it for a while."""

import asyncio
import ipaddress
import logging
import time
from bisect import bisect_right
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from redis import exceptions
from redis.asyncio import Redis
from redis.crc import key_slot

from optimist.errors import RedisRefusedError, UnavailableError
from optimist.store.connection.address import Address, Host
from optimist.store.connection.causes import cause_of
from optimist.store.connection.node import NamedTlsConnection, Node, UnconfirmedError

logger = logging.getLogger(__name__)


TIMEOUT_S = 3.0
ASK_S = 0.5  # for each host, when finding the primaries

# The key may be elsewhere now, or soon will be.
_MOVED = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterDownError,
    TimeoutError,
)


class Router:
    """Sends each command to the primary that holds its key.

    redis-py's own Cluster and Sentinel clients cannot follow a script with `WAIT` on the same connection.
    """

    def __init__(self, url: str, notice: Path | None = None) -> None:
        """While the file `notice` exists, it says why a private Redis cannot be used."""
        self._address, self._notice = Address.parse(url), notice
        self._nodes: dict[Host, Node] = {}
        self._first_slots: list[int] = []
        self._owners: list[Node] = []  # of the slots from each of those on
        self._is_cluster = False
        self.is_sharded = False  # a script may use the keys of only one experiment
        self._finding: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._finding:
            self._finding.cancel()
        for node in self._nodes.values():
            await node.close()

    @property
    def primaries(self) -> list[Node]:
        """As last found. There are none before the first call."""
        return list(dict.fromkeys(self._owners))

    async def probe(self) -> None:
        """Notice a failover, or a change of replicas, that has caused no error."""
        with suppress(exceptions.RedisError, TimeoutError):
            await self._find()
        for node in self.primaries:
            try:
                await asyncio.wait_for(node.probe(), ASK_S)
            except exceptions.RedisError, TimeoutError:
                await node.reconnect()

    async def watch(self) -> None:
        """Probe once a second, for ever."""
        while True:
            await asyncio.sleep(1)
            await self.probe()

    async def with_retries[Result](
        self, key: bytes, call: Callable[[Node], Awaitable[Result]], timeout_s: float = TIMEOUT_S
    ) -> Result:
        """Make an idempotent call, again if need be, or raise `UnavailableError` after `timeout_s`."""
        give_up = time.monotonic() + timeout_s
        pause, problem = 0.0, ""
        while True:
            try:
                # A reply can vanish without the connection closing, so one attempt gets only half of the time.
                async with asyncio.timeout(min(timeout_s / 2, give_up - time.monotonic())):
                    if pause or not self._owners:
                        await self._find()
                    return await call(self.owner(key))
            except exceptions.AuthenticationError:
                raise UnavailableError("Redis refused the user name or password.") from None
            except exceptions.OutOfMemoryError:
                raise self._unavailable("is out of memory") from None
            except _MOVED as error:
                if isinstance(error, exceptions.ReadOnlyError | TimeoutError) and self._owners:
                    await self.owner(key).reconnect()
                is_last = time.monotonic() + pause >= give_up
                # The last attempt may have been cut short, and then an earlier one knows the cause.
                problem = problem if problem and is_last and isinstance(error, TimeoutError) else _problem(error)
                if is_last:
                    raise self._unavailable(problem) from None
            except exceptions.RedisError as error:
                if cause := cause_of(error):
                    raise self._unavailable(f"cannot be used: {cause}") from None
                logger.error("Redis refused a command: %s", error)
                raise RedisRefusedError from None
            await asyncio.sleep(pause)
            pause = min(2 * pause + 0.005, 0.1)

    def _unavailable(self, problem: str) -> UnavailableError:
        with suppress(OSError):
            if self._notice:
                return UnavailableError(self._notice.read_text())
        return UnavailableError(f"Redis {problem}. Repeating the request is safe.")

    async def command(self, key: bytes, call: Callable[[Redis], Any]) -> Any:
        """Send an idempotent command to the primary that holds a key."""
        return await self.with_retries(key, lambda node: call(node.redis))

    async def on_each(self, call: Callable[[Node], Any], timeout_s: float = TIMEOUT_S) -> dict[str, Any]:
        """Send an idempotent command to every primary, and return the replies by their names."""

        async def ask_all(_: Node) -> dict[str, Any]:
            return {node.name: await call(node) for node in self.primaries}

        return await self.with_retries(b"", ask_all, timeout_s)

    def key_on(self, node: Node) -> bytes:
        """Return an unused key that a primary holds. Some services run no script without one."""
        return next(key for n in count() if self.owner(key := b"optimist:{?%d}" % n) is node)

    def owner(self, key: bytes) -> Node:
        """Return the primary that holds a key, as last found."""
        if len(self._owners) == 1:
            return self._owners[0]
        return self._owners[bisect_right(self._first_slots, key_slot(key)) - 1]

    async def _find(self) -> None:
        """Find the primaries. Callers at the same time share one search."""
        if not self._finding or self._finding.done():
            self._finding = asyncio.create_task(self._search())
            self._finding.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._finding)

    async def _search(self) -> None:
        address = self._address
        hosts = address.hosts if address.primary else list(dict.fromkeys([*address.hosts, *self._nodes]))
        failure: Exception = exceptions.ConnectionError()
        for host in hosts:
            try:
                async with asyncio.timeout(ASK_S):
                    primaries = await (self._ask_sentinel(host) if address.primary else self._ask_server(host))
            except exceptions.AuthenticationError:
                raise
            except (exceptions.RedisError, TimeoutError) as error:
                failure = error
                continue
            if primaries:
                self._first_slots = sorted(primaries)
                self._owners = [self._node(primaries[slot], address.options) for slot in self._first_slots]
                return
        if not self._owners:
            raise failure

    async def _ask_sentinel(self, host: Host) -> dict[int, Host]:
        sentinel: Any = self._node(host, self._address.sentinel_options or {}).redis
        found = await sentinel.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._address.primary)
        return {0: (found[0].decode(), int(found[1]))} if found else {}

    async def _ask_server(self, host: Host) -> dict[int, Host]:
        """Return the primary of each range of slots. A server that is not part of a Cluster has them all."""
        server: Any = self._node(host, self._address.options).redis
        if self._owners and not self._is_cluster:
            return {0: host}
        try:
            ranges = await server.execute_command("CLUSTER", "SLOTS")
        except exceptions.ResponseError:
            self.is_sharded = await _refuses_mixed_keys(server)
            return {0: host}
        self._is_cluster = self.is_sharded = True
        return {first: ((name or b"").decode() or host[0], port) for first, _, (name, port, *_), *_ in ranges}

    def _node(self, host: Host, options: dict[str, Any]) -> Node:
        if host not in self._nodes:
            given = self._address.hosts[0][0]
            if "connection_class" in options and self._is_cluster and _is_address(host[0]) and not _is_address(given):
                options = options | {"connection_class": NamedTlsConnection, "server_hostname": given}
            self._nodes[host] = Node(host, options)
        return self._nodes[host]


def _problem(error: Exception) -> str:
    if isinstance(error, UnconfirmedError):
        return "has no replica to confirm writes"
    return f"cannot be reached: {cause}" if (cause := cause_of(error)) else "cannot be reached"


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


async def _refuses_mixed_keys(server: Any) -> bool:
    """Say whether a server that is no Cluster is a proxy for several shards."""
    try:
        await server.eval("#!lua flags=no-writes\nreturn 1", 32, *(b"optimist:{?%d}" % n for n in range(32)))
    except exceptions.ResponseError:
        return True
    return False
