"""An experiment in memory, with a clock that its caller sets."""

from collections.abc import Sequence

import numpy as np

from optimist.decisions.batch import Pick
from optimist.decisions.decider import Decider
from optimist.decisions.request import ask_for, shaped_by
from optimist.experiments.config import Config
from optimist.experiments.definition import Definition
from optimist.models.actions import Ask
from optimist.models.model import Model
from optimist.schema.requests import ChooseRequest
from optimist.stats.events import Decisions, Rewards

PLAIN = ChooseRequest(experiment="local")


class LocalExperiment:
    def __init__(self, config: Config, rng: np.random.Generator) -> None:
        self.model = Model(Definition.first(config))
        self._rng = rng

    def asks(self, requests: Sequence[ChooseRequest]) -> list[Ask]:
        if shaped := shaped_by(self.model, requests[0]):
            self.model.define(0.0, shaped)
        return [ask_for(self.model, request) for request in requests]

    def decide(self, now: float, asks: list[Ask]) -> list[Pick]:
        """Nothing counts until it is recorded."""
        return Decider(self.model, now, self._rng).decide(asks).rows()

    def record(self, now: float, picks: Sequence[Pick]) -> None:
        """Each call needs a later time than the last."""
        columns = zip(*((pick.arm, pick.flags, pick.bonus, pick.gap) for pick in picks), strict=True)
        slots, flags, bonus, gap = map(np.array, columns)
        self.model.add_decisions(now, Decisions(slots, flags, bonus, gap, [pick.payload for pick in picks]))

    def reward(self, now: float, rewards: Sequence[tuple[Pick, float, float]]) -> None:
        """Each is a pick, when it was recorded, and what it earned."""
        rows = [(pick.arm, value, 0.0, True, decided_at, pick.payload) for pick, decided_at, value in rewards]
        self.model.add_rewards(now, Rewards.of_rows(rows), np.array([pick.flags for pick, _, _ in rewards]))
