"""Bounds the answer to a batch of choices, which a small request could otherwise make enormous."""

from collections.abc import Mapping

from optimist import limits
from optimist.errors import InvalidRequestError
from optimist.models.model import Model
from optimist.schema.requests import ChooseRequest

ENTRY_BYTES = 300  # of a decision, a rank or a score, apart from an arm's value
_LARGEST = limits.VALUE_BYTES, limits.ARMS


def surely_fits(requests: list[ChooseRequest]) -> bool:
    """Say whether the answer is within the limit, whatever the experiments are."""
    detailed = [request for request in requests if "top" in request or "explain" in request]
    plain = (len(requests) - len(detailed)) * (ENTRY_BYTES + limits.VALUE_BYTES)
    return plain + sum(_size(request, *_LARGEST) for request in detailed) <= limits.ANSWER_BYTES


def check(requests: list[ChooseRequest], models: Mapping[str, Model | None]) -> None:
    """Raise `InvalidRequestError` if the answer could be over the limit."""
    sizes = {name: (max(m.value_sizes, default=0), len(m.value_sizes)) for name, m in models.items() if m}
    total = sum(_size(request, *sizes.get(request["experiment"], (0, 0))) for request in requests)
    if total > limits.ANSWER_BYTES:
        raise InvalidRequestError(
            f"requests: the answer could take {total:,} bytes, and the limit is {limits.ANSWER_BYTES:,}. "
            "Send smaller batches, or ask for a smaller `top` or fewer explanations."
        )


def _size(request: ChooseRequest, value_bytes: int, arms: int) -> int:
    scores = len(request.get("actions") or range(arms)) if request.get("explain") else 0
    return (1 + (request.get("top") or 0)) * (ENTRY_BYTES + value_bytes) + scores * ENTRY_BYTES
