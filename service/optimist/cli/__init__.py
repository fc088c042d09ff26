"""The `optimist` command. Each command imports what it needs when it runs, so that the others start quickly."""

import gc
import os
from importlib.metadata import version
from typing import Annotated

import typer

from optimist.cli import apply, backup, demo, evaluate, export, importing, manage, report, reward, serve, simulate
from optimist.cli.output import fail
from optimist.errors import InputError, OptimistError, StartupError

# A traceback with its local variables could show a key.
app = typer.Typer(
    help="Bandits over HTTP, with durable statistics in Redis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.command()(demo.demo)
app.command()(apply.apply)
app.add_typer(manage.app)
app.command()(report.report)
app.command()(reward.reward)
app.command("import")(importing.import_results)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.add_typer(backup.app)
app.command()(simulate.simulate)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("optimist"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line, and turn expected failures into messages."""
    # The matrices are small, and one worker has one core. This must be set before numpy is imported.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    gc.set_threshold(50_000)  # rows and requests leave few cycles, and looking for them would take a third of the time
    try:
        app(prog_name="optimist")
    except (InputError, StartupError, OptimistError) as error:
        fail(str(error))
