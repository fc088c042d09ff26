"""Chooses arms for a batch of requests, each seeing the ones before it as pending decisions."""

import math
from dataclasses import dataclass

import numpy as np

from optimist.arrays import Bools, Floats
from optimist.experiment.ask import Ask
from optimist.experiment.model import Model
from optimist.features.space import shared_payload
from optimist.policies.base import ROUND, Choices, Query
from optimist.schema.answers import Reason, Score

# The most numbers in one round's feature vectors, which large decision sets would otherwise blow up.
ROUND_CELLS = 2**20


@dataclass(slots=True)
class Pick:
    arm: int  # a place in the menu
    probability: float
    reason: Reason
    bonus: float
    gap: float
    payload: bytes
    scores: dict[str, Score] | None = None


class Decider:
    """Works on scratch evidence, so the model only ever holds what the log does."""

    def __init__(self, model: Model, now: float, rng: np.random.Generator) -> None:
        self._model, self._now, self._rng = model, now, rng
        self._config = model.definition.config
        self._evidence = model.evidence
        self._unapplied: tuple[list[int], Floats | None] | None = None
        self._stride = ROUND

    def decide(self, asks: list[Ask]) -> list[Pick]:
        picks: list[Pick] = []
        while len(picks) < len(asks):
            self._apply_last_round()
            served = self._round(self._next_round(asks[len(picks) : len(picks) + self._stride]))
            # A young model is out of date after a few choices, and scoring further ahead is wasted.
            self._stride = min(ROUND, 2 * len(served))
            picks += served
        return picks

    def _next_round(self, asks: list[Ask]) -> list[Ask]:
        """As many as fit. One that wants its scores explained starts a round, where they are exact."""
        size = next((place for place, ask in enumerate(asks) if ask.explain and place), len(asks))
        space = self._model.space
        if space and space.shared:
            size = min(size, 1 + ROUND_CELLS // (space.dimensions * max(len(ask.eligible) for ask in asks)))
        return asks[:size]

    def _round(self, asks: list[Ask]) -> list[Pick]:
        held_out = self._hold_out(asks)
        fixed = {place: ask.imposed for place, ask in enumerate(asks) if ask.imposed}
        imposed = held_out | {place: arm for place, (arm, _) in fixed.items()}
        query = Query(self._now, len(asks), _eligibility(asks), imposed, self._vectors(asks))
        choices = self._config.policy.choose(self._evidence, query, self._rng)
        self._unapplied = choices.arms, query.vectors

        picks = [
            Pick(arm, chance, "policy", bonus, gap, ask.context)
            for ask, arm, chance, bonus, gap in zip(
                asks, choices.arms, choices.chances, choices.bonuses, choices.gaps, strict=False
            )
        ]
        shared, holdout = self._model.space and self._model.space.shared, self._config.holdout
        if shared or holdout or fixed:
            for place, (ask, pick) in enumerate(zip(asks, picks, strict=False)):
                if shared:
                    pick.payload = shared_payload(ask.menu.ids[pick.arm], ask.context, ask.menu.features[pick.arm])
                if ask.imposed:
                    pick.probability, pick.reason = 1.0, ask.imposed[1]
                elif holdout:
                    pick.probability += holdout * (1 / int(ask.eligible.sum()) - pick.probability)
                    pick.reason = "holdout" if place in held_out else "policy"
        if asks[0].explain:
            picks[0].scores = _explained(asks[0], choices)
        return picks

    def _hold_out(self, asks: list[Ask]) -> dict[int, int]:
        """Draw the requests that get a uniformly random arm, and those arms."""
        if not self._config.holdout:
            return {}
        drawn = {}
        for place in np.flatnonzero(self._rng.random(len(asks)) < self._config.holdout).tolist():
            arms = asks[place].eligible.nonzero()[0]
            drawn[place] = arms.item(int(self._rng.random() * len(arms)))
        return drawn

    def _vectors(self, asks: list[Ask]) -> Floats | None:
        space = self._model.space
        if not space:
            return None
        contexts = [ask.context for ask in asks]
        if space.shared:
            return space.of_sets(contexts, [ask.menu.features for ask in asks])
        return space.of_contexts(contexts)

    def _apply_last_round(self) -> None:
        """Count the last round as pending. Most batches are one round, and so never pay for the copy."""
        if not self._unapplied:
            return
        if self._evidence is self._model.evidence:
            self._evidence = self._evidence.fork()
        arms, vectors = self._unapplied
        slots = np.array(arms, np.intp)
        if vectors is not None:
            vectors = vectors[np.arange(len(arms)), slots] if vectors.ndim == 3 else vectors[: len(arms)]
        # A request's actions have no slots until they are folded, so only the shared model counts them.
        if self._model.brings_actions and self._evidence.linear and vectors is not None:
            self._evidence.linear.add_decisions(slots, vectors)
        else:
            self._evidence.add_decisions(self._now, slots, vectors)


def _eligibility(asks: list[Ask]) -> Bools:
    first = asks[0].eligible
    if all(ask.eligible is first for ask in asks):
        return first[None]
    eligible = np.zeros((len(asks), max(len(ask.eligible) for ask in asks)), bool)
    for place, ask in enumerate(asks):
        eligible[place, : len(ask.eligible)] = ask.eligible
    return eligible


def _explained(ask: Ask, choices: Choices) -> dict[str, Score]:
    return {
        name: {"mean": mean, "bonus": bonus, "score": mean + bonus}
        if math.isfinite(bonus)
        else {"mean": mean, "bonus": None, "score": None}
        for name, eligible, mean, bonus in zip(
            ask.menu.ids, ask.eligible, choices.mean.tolist(), choices.bonus.tolist(), strict=False
        )
        if eligible
    }
