"""`optimist serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from optimist.cli.output import err, fail


def serve(
    host: Annotated[str | None, Option(help="Beyond loopback it needs an admin key.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(show_default="8000")] = None,
    workers: Annotated[int | None, Option(help="Processes. One for each core is plenty.", show_default="1")] = None,
    redis_url: Annotated[str | None, Option(help="Without it, a private Redis is started.")] = None,
    data_dir: Annotated[Path | None, Option(help="The private Redis's files.", show_default="optimist-data")] = None,
) -> None:
    """Run the service.

    Each option is also a variable, such as OPTIMIST_REDIS_URL. Keys are set by variables alone:
    OPTIMIST_ADMIN_KEY, OPTIMIST_APP_KEY and OPTIMIST_READ_KEY.
    """
    from pydantic import ValidationError

    from optimist.api import server
    from optimist.settings import Settings

    given = {"host": host, "port": port, "workers": workers, "redis_url": redis_url, "data_dir": data_dir}
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        fail(f"--{name.replace('_', '-')} or OPTIMIST_{name.upper()}: {problem['msg']}.")

    address = f"[{settings.host}]" if ":" in settings.host else settings.host
    data = "the given Redis" if settings.redis_url else settings.data_dir.resolve()
    server.serve(
        settings,
        lambda: err.print(f"Optimist is at http://{address}:{settings.port}, with its data in {data}."),
    )
