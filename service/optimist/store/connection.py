"""Connects to Redis, and turns its failures into errors that carry no password."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from optimist.errors import StartupError, UnavailableError

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

OLDEST_VERSION = (7, 0)
CONNECTIONS = 32
PATIENCE_S = 3.0


def connect(url: str) -> Redis:
    """A client that never sends a command again by itself: `patiently` does, for commands where that is safe."""
    try:
        # The default pool fails when it is exhausted, which would make overload look like an outage.
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=CONNECTIONS,
            timeout=None,
            socket_timeout=None,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
        )
    except ValueError:
        raise StartupError(
            "The Redis URL is not valid. Its form is redis://[user:password@]host[:port][/db], "
            "with any special characters in the password percent-encoded."
        ) from None
    return Redis.from_pool(pool)


async def patiently(call: Callable[[], Awaitable[Result]], patience: float = PATIENCE_S) -> Result:
    """Make an idempotent call, again if need be, or raise `UnavailableError` after `patience` seconds."""
    give_up = time.monotonic() + patience
    pause = 0.0
    while True:
        try:
            # A reply can vanish without the connection closing, so one attempt gets only half of the time.
            async with asyncio.timeout(min(patience / 2, give_up - time.monotonic())):
                return await call()
        except exceptions.AuthenticationError:
            raise UnavailableError("Redis refused the user name or password.") from None
        except exceptions.OutOfMemoryError:
            raise UnavailableError("Redis is out of memory. Repeating the request is safe.") from None
        except (exceptions.ConnectionError, exceptions.TimeoutError, TimeoutError):
            if time.monotonic() + pause >= give_up:
                raise UnavailableError("Redis cannot be reached. Repeating the request is safe.") from None
        except exceptions.RedisError as error:
            logger.error("Redis refused a command: %s", error)
            raise UnavailableError("Redis refused the command. The service's log says why.") from None
        await asyncio.sleep(pause)
        pause = min(2 * pause + 0.01, 0.2)


async def check_server(url: str) -> None:
    """Raise `StartupError` unless the URL leads to a Redis that the service can work with."""
    async with connect(url) as redis:
        try:
            info = await patiently(lambda: redis.info("server"))
        except UnavailableError as error:
            raise StartupError(f"{str(error).split('.')[0]}. Check the Redis URL.") from None
    version = str(info["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < OLDEST_VERSION:
        raise StartupError(f"This is Redis {version}. Optimist needs Redis 7.0 or later, or Valkey.")
