"""An experiment in memory, with a clock that its caller sets."""

from collections.abc import Sequence

import numpy as np

from optimist.decisions.batch import DecisionBatch, DecisionRow
from optimist.decisions.decider import Decider
from optimist.decisions.request import decision_request, with_schema_of
from optimist.experiments.config import Config
from optimist.experiments.definition import Definition
from optimist.models.actions import DecisionRequest
from optimist.models.model import Model
from optimist.schema.fields import Features
from optimist.schema.requests import ChooseRequest
from optimist.stats.events import ImportedResults
from optimist.store import frames
from optimist.store.ids import Signer
from optimist.store.records import MICROSECONDS, pack_records
from optimist.store.state import State

PLAIN = ChooseRequest(experiment="local")


class LocalExperiment:
    """Builds the frames that Redis would log, and folds them as the service does. Times are in seconds."""

    def __init__(self, config: Config, rng: np.random.Generator, model: Model | None = None) -> None:
        self._state = State("local", model or Model(Definition.first(config)), Signer("local", b""), 0, 0)
        self._rng = rng

    @property
    def model(self) -> Model:
        """The model, with all that has been recorded."""
        self._state.flush()
        return self._state.model

    def validate(self, requests: Sequence[ChooseRequest]) -> list[DecisionRequest]:
        """Check requests. The first one ever fixes the experiment's features."""
        model = self.model
        if fixed := with_schema_of(model, requests[0]):
            self._fold(0, frames.pack_definition(fixed))
        return [decision_request(model, request) for request in requests]

    def validate_contexts(self, contexts: list[Features | None]) -> list[DecisionRequest]:
        """Do the same for requests that have only a context."""
        self.validate([PLAIN | {"context": contexts[0]}])
        return self.model.learner.requests(contexts)

    def decide(self, now: float, requests: list[DecisionRequest]) -> list[DecisionRow]:
        """Decide on requests. Nothing counts until it is recorded."""
        return Decider(self.model, now, self._rng).decide(requests).rows()

    def arms_for(self, now: float, requests: list[DecisionRequest]) -> list[int]:
        """Return only the arms that `decide` would give."""
        return Decider(self.model, now, self._rng).decide(requests).arms

    def record(self, now: float, decisions: Sequence[DecisionRow]) -> None:
        """Count decisions. Each call needs a later time than the last."""
        self._fold(now, frames.pack_events(_records(decisions)))

    def reward(self, now: float, rewards: Sequence[tuple[DecisionRow, float, float]]) -> None:
        """Count rewards. Each is a decision, the time when it was recorded, and what it earned."""
        decisions, times, values = zip(*rewards, strict=True)
        entries = list(zip(_records(decisions), map(_microseconds, times), values, strict=True))
        self._fold(now, frames.pack_events([], entries))

    def add_import(self, now: float, results: ImportedResults) -> None:
        """Count results as if they were imported."""
        self._fold(now, frames.pack_import(results))

    def _fold(self, now: float, frame: bytes) -> None:
        self._state.fold(_microseconds(now), frame)


def _records(decisions: Sequence[DecisionRow]) -> list[bytes]:
    return pack_records(DecisionBatch.of_rows(decisions))


def _microseconds(seconds: float) -> int:
    return round(seconds * MICROSECONDS)
