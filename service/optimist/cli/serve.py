"""`optimist serve`."""

from typing import Annotated

from typer import Option

from optimist.cli.options import DataDir, RedisUrl, settings_from
from optimist.cli.output import err


def serve(
    host: Annotated[str | None, Option(help="Beyond loopback it needs an admin key.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(show_default="8000")] = None,
    workers: Annotated[int | None, Option(help="Processes. One for each core is plenty.", show_default="1")] = None,
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Run the service.

    Each option is also a variable, such as OPTIMIST_REDIS_URL. Keys are set by variables alone:
    OPTIMIST_ADMIN_KEY, OPTIMIST_APP_KEY and OPTIMIST_READ_KEY.
    """
    from optimist.api import server

    settings = settings_from(host=host, port=port, workers=workers, redis_url=redis_url, data_dir=data_dir)

    def announce(warnings: list[str]) -> None:
        for warning in warnings:
            err.print(f"Warning: {warning}", style="yellow")
        address = f"[{settings.host}]" if ":" in settings.host else settings.host
        err.print(f"Optimist is at http://{address}:{settings.port}, with its data in {settings.data_place}.")

    server.serve(settings, announce)
