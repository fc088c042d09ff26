"""The terminal. Markup is off, so users' text is shown as it is."""

import sys
from typing import NoReturn

from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def fail(message: str) -> NoReturn:
    err.print(f"Error: {message}", style="red")
    sys.exit(1)
