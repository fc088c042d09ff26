"""Options that several commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from optimist.errors import InputError

if TYPE_CHECKING:
    from optimist.settings import Settings

RedisUrl = Annotated[str | None, Option(help="Without it, a private Redis is used.")]
DataDir = Annotated[Path | None, Option(help="The private Redis's files.", show_default="optimist-data")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]

Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        help='ROLE=HEADER, as in arm="test group", or ignore=HEADER. It can be repeated.',
        show_default=False,
    ),
]
POLICY_HELP = "A name, or name:key=value,key=value, or JSON. Repeat it to compare several."


def settings_from(**flags: Any) -> Settings:
    """Return the flags that were given, over the environment's variables."""
    from pydantic import ValidationError

    from optimist.settings import Settings

    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        flag = f"--{name.replace('_', '-')} or " if name in flags else ""
        raise InputError(f"{flag}OPTIMIST_{name.upper()}: {problem['msg']}.") from None


def parse_policy(text: str) -> dict[str, Any]:
    """Read the value of one `--policy` option.

    >>> parse_policy("linucb:alpha=0.5,intercept=true")
    {'name': 'linucb', 'alpha': 0.5, 'intercept': True}
    """
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except ValueError as error:
            raise InputError(f"--policy: {text} is not JSON: {error}.") from None
    name, _, parameters = text.partition(":")
    policy: dict[str, Any] = {"name": name}
    for parameter in filter(None, parameters.split(",")):
        key, equals, value = parameter.partition("=")
        if not equals:
            raise InputError(f"--policy: {parameter!r} is not key=value. For a list, write the whole policy as JSON.")
        try:
            policy[key] = json.loads(value)
        except ValueError:
            policy[key] = value
    return policy


def parse_policies(texts: list[str]) -> dict[str, dict[str, Any]]:
    """Read all `--policy` options.

    By the text that named each. Bare names may share one option, with commas between them.
    """
    each = [part.strip() for text in texts for part in ([text] if set(text) & set(":{") else text.split(","))]
    return {text: parse_policy(text) for text in each}
