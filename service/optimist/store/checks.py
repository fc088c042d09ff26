"""Checks that Redis will keep what it is given: its settings at start-up, and its room later on."""

from contextlib import suppress
from typing import Any

from redis import exceptions
from redis.asyncio import Redis

from optimist.errors import StartupError, UnavailableError
from optimist.store.connection.router import Router

OLDEST_VERSION = (7, 0)


async def check_redis(url: str, *, allow_volatile: bool) -> list[str]:
    """Return warnings about what Redis could lose in a crash, or raise `StartupError` if it is unfit."""
    try:
        async with Router(url) as router:
            found = await router.on_each(_facts)
            return [warning for name, facts in found.items() for warning in _warnings(name, facts, allow_volatile)]
    except UnavailableError as error:
        raise StartupError(f"{str(error).split('.')[0]}. Check the Redis URL.") from None
    except TypeError:
        raise StartupError("The Redis URL has an option that redis-py does not know.") from None


async def check_writable(router: Router) -> None:
    """Raise `UnavailableError` unless Redis would take a write now. It refuses such a script when it is full."""
    await router.on_each(lambda redis: redis.eval("#!lua\nreturn 1", 0), timeout_s=1.0)


async def memory(router: Router) -> dict[str, tuple[int, int]]:
    """Return the bytes that each primary uses, if it will say, and its limit, which is the machine's if unset."""

    async def memory_info(redis: Redis) -> Any:
        with suppress(exceptions.NoPermissionError):
            return await redis.info("memory")

    return {
        name: (info["used_memory"], info.get("maxmemory") or info.get("total_system_memory", 0))
        for name, info in (await router.on_each(memory_info, timeout_s=1.0)).items()
        if info
    }


async def _facts(redis: Redis) -> dict[str, Any]:
    """Return a server's settings. Managed services and ACLs often forbid `CONFIG`, and some `INFO` too."""
    facts: dict[Any, Any] = {}
    try:
        facts |= await redis.info()
        facts |= await redis.config_get("save", "appendfsync")
    except exceptions.ResponseError:
        pass
    return facts


def _warnings(name: str, facts: dict[str, Any], allow_volatile: bool) -> list[str]:
    if not facts:
        return [f"This user may not run INFO, so it is unchecked whether Redis at {name} evicts or persists."]
    version = str(facts["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < OLDEST_VERSION:
        raise StartupError(f"Redis at {name} is version {version}. Optimist needs 7.0 or later, or Valkey.")
    if facts.get("role") == "slave":
        raise StartupError(f"Redis at {name} is a replica. Give the URL of its primary, or of Sentinel.")
    # Optimist sets no expiry on what it keeps, so the volatile-* policies leave that alone.
    if (policy := facts.get("maxmemory_policy", "")).startswith("allkeys"):
        raise StartupError(
            f"Redis at {name} has maxmemory-policy {policy}, so it would silently drop statistics. Set noeviction."
        )
    if not facts.get("aof_enabled"):
        if facts.get("save") == "" and not allow_volatile:
            raise StartupError(
                f"Redis at {name} persists nothing, so a restart would lose every experiment. "
                "Set appendonly yes and appendfsync always or, for throwaway data, OPTIMIST_ALLOW_VOLATILE_REDIS=true."
            )
        return [f"Redis at {name} has appendonly off, so a crash loses all since its last snapshot."]
    if facts.get("appendfsync", "always") != "always":
        return [f"Redis at {name} has appendfsync {facts['appendfsync']}, so a power cut can lose acknowledged writes."]
    return []
