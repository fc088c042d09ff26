"""What workers need of an idle experiment, so that they need not load its model. It can always be made again."""

from typing import NamedTuple, Self

import msgspec

from optimist.experiments.definition import Definition
from optimist.models.model import Model

# The fields of the meta hash that change whenever a digest would.
REFUSALS = ("duplicate", "ignored", "late", "unexposed")
PROGRESS_FIELDS = ("head", "revision", *REFUSALS)


class Progress(NamedTuple):
    """How far an experiment has got."""

    head: int
    revision: int
    refused: int  # rewards, which leave no trace in the log


class Digest(msgspec.Struct, frozen=True):
    """An experiment's entry in the listing, its metrics, and what a fallback needs."""

    release: str  # that made it
    head: int
    revision: int
    refused: int
    expires: float  # in seconds since 1970. Findings change as time passes, even without traffic
    is_automated: bool  # whether a guardrail or `finish` may yet edit it
    definition: bytes
    means: dict[str, float]
    listing: bytes  # JSON
    samples: dict[str, bytes]  # in Prometheus's text format, by family

    @classmethod
    def of_definition(cls, definition: bytes) -> Self:
        """Return one that serves for fallbacks, and is never current."""
        return cls("", 0, 0, 0, 0.0, False, definition, {}, b"", {})

    def is_current(self, progress: Progress | None, now: float) -> bool:
        """Say whether it describes the experiment as it is."""
        return (
            progress is not None
            and (self.head, self.refused) == (progress.head, progress.refused)
            and now < self.expires
        )

    def blank_model(self) -> Model | None:
        """Return a model with the experiment's definition and no evidence, unless that is damaged."""
        try:
            return Model(Definition.model_validate_json(self.definition))
        except ValueError:
            return None
