"""Turns pydantic's findings into one message that names the field and the fix."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from optimist import limits
from optimist.errors import InvalidRequestError
from optimist.schema.fields import MEMBER

Fault = Mapping[str, Any]  # one entry of a `ValidationError`


# What is often written in place of a field, without underscores.
_OTHER_NAMES = {
    **dict.fromkeys(("user", "userid", "sessionid", "visitorid", "unitid"), "unit"),
    **dict.fromkeys(("variants", "variations"), "arms"),
    **dict.fromkeys(("experimentid", "experimentname"), "experiment"),
    "algorithm": "policy",
    **{name.replace("_", ""): f"reward.{name}" for name in ("range", "window_s", "missing", "combine")},
}

adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def parsed[Parsed](model: type[Parsed], content: object) -> Parsed:
    """Validate content as a model, or raise `InvalidRequestError`."""
    try:
        valid: Parsed = adapter(model).validate_python(content)
    except ValidationError as error:
        raise invalid(error.errors()) from None
    return valid


def parsed_each(model: Any, items: list[Any], *field: str) -> list[Any]:
    """Validate many values of a field, or whole objects, at once. The error does not say which of them is at fault."""
    try:
        valid: list[Any] = adapter(list[model]).validate_python(items)
    except ValidationError as error:
        raise invalid([fault | {"loc": (*field, *fault["loc"][1:])} for fault in error.errors()]) from None
    return valid


def invalid(faults: Sequence[Fault]) -> InvalidRequestError:
    """Describe the most telling fault. The input is never echoed: it may be huge, or not valid JSON."""
    # A misspelt field is also a missing one, and a union fails once per member:
    # the member that the caller meant is the one that validation got furthest into.
    fault = max(
        faults,
        key=lambda f: (f["type"] == "extra_forbidden", len(_path(f)), not f["type"].endswith("_type")),
    )
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:64]}" for part in _path(fault))
    advice = _advice(fault)
    if not field and fault["type"] != "value_error":
        field = "body"
    return InvalidRequestError(f"{field.lstrip('.')}: {advice}" if field else advice)


def _path(fault: Fault) -> list[str | int]:
    return [part for part in fault["loc"] if part != MEMBER.tag]


def _advice(fault: Fault) -> str:
    kind, context = fault["type"], fault.get("ctx", {})
    if kind == "extra_forbidden":
        meant = _OTHER_NAMES.get(str(fault["loc"][-1]).lower().replace("_", ""))
        return f"unknown field. Did you mean {meant}?" if meant else "unknown field. Check its spelling against /docs."
    if kind == "json_invalid":
        return f"it is not valid JSON: {context['error']}."
    if kind == "too_short":
        return "it must not be empty. Leave it out instead."
    if kind == "value_error":
        return str(context["error"])
    if kind == "string_pattern_mismatch":
        return "use letters, digits, '_', '-' and '.', and start with a letter, a digit or '_'."
    return _advice_on_number(fault) or f"{fault['msg']}."


def _advice_on_number(fault: Fault) -> str | None:
    path, context = _path(fault), fault.get("ctx", {})
    magnitude = abs(context.get("le", context.get("ge", 0)))
    if magnitude == limits.NAMED_MAGNITUDE:
        return f"numbers must lie within ±{magnitude:g}."
    if magnitude == limits.FEATURE_MAGNITUDE:
        return (
            f"numbers in a list must lie within ±{magnitude:,.0f}. "
            "Scale them, or send each under a name of its own: named features take any scale."
        )
    if context.get("le") == 1 or path == ["holdout"]:
        return "give a share from 0 to 1, such as 0.1 for 10%."
    if {"context", "features"} & {*path}:
        is_too_deep = len(path) > limits.NAMED_DEPTH and isinstance(path[-1], str) and fault["type"] == "string_type"
        return f"named features may nest {limits.NAMED_DEPTH} deep." if is_too_deep else None
    if fault["type"] != "float_type":
        return None
    if "range" in path:
        return "give a number, or null for an open end."
    return "give a number of seconds, such as 604800 for 7 days." if str(path[-1]).endswith("_s") else None
