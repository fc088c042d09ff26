"""`optimist backup` and `optimist restore`. They talk to Redis itself, whether or not the service runs."""

import asyncio
import gzip
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from optimist.cli.options import DataDir, RedisUrl, settings_from
from optimist.cli.output import counted, out, progress, replacing
from optimist.errors import InputError

if TYPE_CHECKING:
    from optimist.store.store import Store

app = typer.Typer()

Only = Annotated[list[str] | None, Option("--experiment", help="Only this one. It can be repeated.")]


@app.command()
def backup(file: Path, only: Only = None, redis_url: RedisUrl = None, data_dir: DataDir = None) -> None:
    """Save experiments to a file, each as of one instant, while traffic carries on."""
    from optimist.store.backup import back_up, holds_other_data

    if holds_other_data(file):
        raise InputError(f"{file} exists, and is not an earlier backup. Choose another name, or remove it.")

    async def run(store: Store, source: str) -> None:
        names = _chosen(await store.registry.names(), only)
        if not names:
            raise InputError(f"There is no experiment in {source}, so {file} was not written.")
        with replacing(file) as new, gzip.open(new, "wb", 1) as packed, progress("Saving", len(names)) as advance:
            saved = await back_up(store, names, packed.write, advance)
        out.print(f"Saved {counted(saved, 'experiment')} to {file}.")

    try:
        _with_store(run, redis_url, data_dir, must_exist=True)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None


@app.command()
def restore(
    file: Annotated[Path, Argument(help="From `optimist backup`.")],
    only: Only = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite experiments that exist.")] = False,
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Bring experiments back from a backup. Decisions that were open then can still be rewarded."""
    from optimist.store import backup

    names = _chosen(backup.names_in(file), only)

    async def run(store: Store, target: str) -> None:
        if not replace and (clashing := set(names) & set(await store.registry.names())):
            raise InputError(
                f"These exist already: {', '.join(sorted(clashing))}. "
                "Pass --experiment NAME to restore only some, or --replace to roll these back too."
            )
        with progress("Restoring", len(names)) as advance:
            await backup.restore(store, file, names, replace=replace, done=advance)
        out.print(f"Restored {counted(len(names), 'experiment')} to {target}.")

    _with_store(run, redis_url, data_dir, must_exist=False)


def _chosen(names: list[str], only: list[str] | None) -> list[str]:
    if missing := set(only or ()) - set(names):
        raise InputError(f"--experiment: there is no {min(missing)!r}.")
    return sorted(set(only or names))


def _with_store(
    run: Callable[[Store, str], Awaitable[None]], redis_url: str | None, data_dir: Path | None, *, must_exist: bool
) -> None:
    """Connect to Redis, or start a private one, and call `run`. `run` is also given words for where the store is."""
    from optimist.store.connection.private import holds_data, private_redis, running_url
    from optimist.store.connection.router import Router
    from optimist.store.store import Store

    async def connected(url: str, place: str) -> None:
        async with Router(url) as router:
            await run(Store(router), place)

    settings = settings_from(redis_url=redis_url, data_dir=data_dir)
    with ExitStack() as stack:
        url = settings.redis_url.get_secret_value() if settings.redis_url else running_url(settings.data_dir)
        place = settings.data_place
        if not url:
            if not holds_data(settings.data_dir):
                if must_exist:
                    raise InputError(f"There is no data in {place}. Pass --data-dir or --redis-url.")
                place += ", a new data folder that no service is using"
            runtime = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="optimist-")))
            url = stack.enter_context(private_redis(settings.data_dir, runtime, settings.redis_maxmemory))
        asyncio.run(connected(url, place))
