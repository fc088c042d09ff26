"""Chooses arms for a batch of requests, each seeing the ones before it as pending decisions."""

from dataclasses import replace

import numpy as np

from optimist.arrays import Bools, Floats
from optimist.decisions.batch import Picks
from optimist.decisions.explanation import explain
from optimist.features.encoder import shared_payload
from optimist.models.actions import Ask
from optimist.models.model import Model
from optimist.policies.base import ROUND, Choices, Query
from optimist.stats.events import RANDOM, REASONS, RESTRICTED

# Within a round a linear model gives like requests the same arm, so long rounds would herd them.
SHORT_ROUND = 64

# Many arms or large decision sets make for shorter rounds: with about this many scores, and numbers in their vectors.
ROUND_SCORES, ROUND_CELLS = 2**13, 2**20


class Decider:
    """Works on scratch evidence, so the model only ever holds what the log does."""

    def __init__(self, model: Model, now: float, rng: np.random.Generator, *, in_bulk: bool = False) -> None:
        self._model, self._now, self._rng, self._in_bulk = model, now, rng, in_bulk
        self._config = model.config
        self._evidence = model.evidence
        self._unapplied: tuple[list[int], Floats | None] | None = None
        self._stride = ROUND
        self._uniform_share = 1 - (1 - self._config.holdout) * (1 - self._config.policy.uniform_share)

    def decide(self, asks: list[Ask]) -> Picks:
        """There must be at least one."""
        picks = self._round(asks[: self._stride])
        while (done := len(picks.arms)) < len(asks):
            picks.extend(self._round(asks[done : done + self._stride]))
        return picks

    def _fitting(self, asks: list[Ask]) -> list[Ask]:
        """As many as fit in a round. One that wants its scores explained starts a round, where they are exact."""
        space, arms = self._model.space, len(self._model.menu.ids)
        if self._model.brings_actions:
            arms = max(len(ask.eligible) for ask in asks)
        size = SHORT_ROUND if space else max(ROUND_SCORES // arms, SHORT_ROUND)
        if space and space.shared:
            size = min(size, 1 + ROUND_CELLS // (space.dimensions * arms))
        if [ask for ask in asks if ask.explain]:
            size = min(size, next((place for place, ask in enumerate(asks) if ask.explain and place), size))
        return asks[:size]

    def _round(self, asks: list[Ask]) -> Picks:
        """Serve the first of the requests, and as many more as one look at the evidence is good for."""
        self._apply_last_round()
        asks = self._fitting(asks)
        randomised, held_out = self._randomise(asks)
        fixed = {place: ask.imposed for place, ask in enumerate(asks) if ask.imposed}
        imposed = randomised | {place: arm for place, (arm, _) in fixed.items()}
        ids = [ask.menu.ids for ask in asks]
        query = Query(self._now, len(asks), ids, _eligibility(asks), imposed, self._vectors(asks), self._in_bulk)
        choices = self._choose(query)
        self._unapplied = choices.arms, query.vectors
        # A young model is out of date after a few choices, and scoring further ahead is wasted.
        self._stride = min(ROUND, 2 * len(choices.arms))

        del asks[len(choices.arms) :]
        usual, every_arm = 0 if self._config.policy.adapts else RANDOM, self._model.menu.playable
        flags = [usual if ask.eligible is every_arm else usual | RESTRICTED for ask in asks]
        chances = choices.chances
        for place, ask in enumerate(asks if self._uniform_share or fixed else ()):
            if ask.imposed:
                chances[place], flags[place] = 1.0, REASONS.index(ask.imposed[1]) | flags[place] & RESTRICTED
            elif self._uniform_share:
                chances[place] += self._uniform_share * (1 / int(ask.eligible.sum()) - chances[place])
                flags[place] |= (RANDOM | REASONS.index("holdout")) * (place in held_out)
        explanations = {0: explain(asks[0], choices, query, self._model.space)} if asks[0].explain else {}
        payloads = self._payloads(asks, choices.arms)
        return Picks(choices.arms.copy(), chances, choices.bonuses, choices.gaps, payloads, flags, explanations)

    def _payloads(self, asks: list[Ask], arms: list[int]) -> list[bytes]:
        if not (self._model.space and self._model.space.shared):
            return [ask.context for ask in asks]
        return [
            shared_payload(ask.menu.ids[arm], ask.context, ask.menu.features[arm])
            for ask, arm in zip(asks, arms, strict=True)
        ]

    def _choose(self, query: Query) -> Choices:
        """Arms on trial are offered to the policy for a random half of the requests."""
        policy, newcomers = self._config.policy, self._model.newcomers
        if not newcomers or not policy.adapts:
            return policy.choose(self._evidence, query, self._rng)
        offered = np.broadcast_to(query.eligible, (query.size, query.eligible.shape[1]))
        barred = offered.copy()
        barred[:, newcomers] = False
        barred |= offered & ~barred.any(axis=1, keepdims=True)
        heads = self._rng.random((query.size, 1)) < 0.5
        choices = policy.choose(self._evidence, replace(query, eligible=np.where(heads, offered, barred)), self._rng)
        # The true chance of those arms is the average over both sides of the coin.
        tails = replace(query, eligible=np.where(heads, barred, offered), imposed=dict(enumerate(choices.arms)))
        others = policy.choose(self._evidence, tails, self._rng).chances
        choices.chances = [(own + other) / 2 for own, other in zip(choices.chances, others, strict=True)]
        return choices

    def _randomise(self, asks: list[Ask]) -> tuple[dict[int, int], set[int]]:
        """Draw uniformly random arms for a share of the requests, and say which of those are the holdout's."""
        arms: dict[int, int] = {}
        held_out = set()
        for place, draw in enumerate(self._rng.random(len(asks)).tolist() if self._uniform_share else ()):
            if draw < self._uniform_share:
                eligible = asks[place].eligible.nonzero()[0]
                arms[place] = eligible.item(int(self._rng.random() * len(eligible)))
                if draw < self._config.holdout:
                    held_out.add(place)
        return arms, held_out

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
            self._evidence = self._evidence.fork(self._now)
        arms, vectors = self._unapplied
        slots = np.array(arms, np.intp)
        if vectors is not None:
            vectors = vectors[np.arange(len(arms)), slots] if vectors.ndim == 3 else vectors[: len(arms)]
        # A request's actions have no slots until they are folded, so only the shared model counts them.
        self._evidence.assume(slots, vectors, has_slots=not self._model.brings_actions)


def _eligibility(asks: list[Ask]) -> Bools:
    """[requests, arms], or one row for all."""
    first = asks[0].eligible
    if not [ask for ask in asks if ask.eligible is not first]:
        return first[None]
    eligible = np.zeros((len(asks), max(len(ask.eligible) for ask in asks)), bool)
    for place, ask in enumerate(asks):
        eligible[place, : len(ask.eligible)] = ask.eligible
    return eligible
