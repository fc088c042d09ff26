"""Decides on arms for a batch of requests, each seeing the ones before it as pending decisions."""

import numpy as np
from msgspec.structs import replace

from optimist.arrays import Bools
from optimist.decisions.batch import DecisionBatch
from optimist.decisions.explanation import explain
from optimist.models.actions import DecisionRequest
from optimist.models.model import Model
from optimist.policies.base import MAX_ROUND, Round, Selection
from optimist.stats.events import RANDOM, REASON_CODES, RESTRICTED


class Decider:
    """Applies the holdout, pins and new arms' limits around the policy. It never changes the model."""

    def __init__(self, model: Model, now: float, rng: np.random.Generator) -> None:
        self.model, self._now, self._rng = model, now, rng
        self._holdout, self._adapts = model.config.holdout, model.config.policy.adapts
        self._uniform_share = 1 - (1 - self._holdout) * (1 - model.config.policy.uniform_share)
        self._frozen = model.learner.frozen(now)
        self.forget_pending()

    def forget_pending(self) -> None:
        """Start on another batch, which does not see the decisions so far."""
        self._learner = self._frozen  # a fork of it, from the second round on
        self._last_selection: Selection | None = None
        self._next_size = MAX_ROUND

    def decide(self, requests: list[DecisionRequest], *, is_prefetch: bool = False) -> DecisionBatch:
        """Decide on one or more requests, a round at a time."""
        batch = self._round(requests[: self._next_size], is_prefetch)
        while (done := len(batch.arms)) < len(requests):
            batch.extend(self._round(requests[done : done + self._next_size], is_prefetch))
        return batch

    def _round(self, requests: list[DecisionRequest], is_prefetch: bool) -> DecisionBatch:
        """Serve the first request, and as many more as the evidence stays current for."""
        if self._last_selection:
            self._add_pending(self._last_selection)
        if len(requests) > 1:
            del requests[self._round_size(requests) :]
        imposed, held_out = self._randomise(requests) if self._uniform_share else ({}, set())
        ids, flags, by_policy = [], [], 0 if self._adapts else RANDOM
        eligible: Bools | None = requests[0].eligible  # while all agree
        for place, request in enumerate(requests):
            ids.append(request.actions.ids)
            flags.append(by_policy | RESTRICTED if request.is_restricted else by_policy)
            if request.imposed:
                imposed[place] = request.imposed[0]
            if request.eligible is not eligible:
                eligible = None
        eligible = _eligibility(requests) if eligible is None else eligible[None]
        round_ = Round(self._now, len(requests), ids, eligible, imposed, is_prefetch)
        self._last_selection = selection = self._select(requests, round_)
        # A young model is out of date after a few decisions, and scoring further ahead is wasted.
        self._next_size = min(MAX_ROUND, 2 * len(selection.arms))

        del requests[len(selection.arms) :], flags[len(selection.arms) :]
        probabilities = selection.probabilities
        for place, request in enumerate(requests if self._uniform_share or imposed else ()):
            if request.imposed:
                probabilities[place], flags[place] = 1.0, REASON_CODES[request.imposed[1]] | flags[place] & RESTRICTED
            elif self._uniform_share:
                probabilities[place] += self._uniform_share * (1 / int(request.eligible.sum()) - probabilities[place])
                flags[place] |= (RANDOM | REASON_CODES["holdout"]) * (place in held_out)
        explanations = {0: explain(self._learner, requests[0], selection, self._now)} if requests[0].explain else {}
        payloads = self._learner.payloads(requests, selection.arms)
        arms = selection.arms.copy()
        return DecisionBatch(arms, probabilities, selection.bonuses, selection.gaps, payloads, flags, explanations)

    def _round_size(self, requests: list[DecisionRequest]) -> int:
        """Return how many fit in a round. A request with `explain` starts a round, where its scores are exact."""
        explained = [place for place, request in enumerate(requests) if request.explain and place]
        return min([self._learner.round_size(requests), *explained])

    def _select(self, requests: list[DecisionRequest], round_: Round) -> Selection:
        """Have the learner select arms. New arms are offered to it for a random half of the requests."""
        learner, new_arms = self._learner, self.model.new_arms
        if not new_arms or not self._adapts:
            return learner.select(requests, round_, self._rng)
        with_new = np.broadcast_to(round_.eligible, (round_.size, round_.eligible.shape[1]))
        without_new = with_new.copy()
        without_new[:, new_arms] = False
        without_new |= with_new & ~without_new.any(axis=1, keepdims=True)
        is_offered = self._rng.random((round_.size, 1)) < 0.5
        actual = replace(round_, eligible=np.where(is_offered, with_new, without_new))
        selection = learner.select(requests, actual, self._rng)
        # An arm's true probability is the average over both halves.
        imposed = dict(enumerate(selection.arms))
        opposite = replace(round_, eligible=np.where(is_offered, without_new, with_new), imposed=imposed)
        others = learner.select(requests, opposite, self._rng).probabilities
        selection.probabilities = [
            (own + other) / 2 for own, other in zip(selection.probabilities, others, strict=True)
        ]
        return selection

    def _randomise(self, requests: list[DecisionRequest]) -> tuple[dict[int, int], set[int]]:
        """Draw uniformly random arms for a share of the requests, and say which of those are the holdout's."""
        arms: dict[int, int] = {}
        held_out = set()
        for place, draw in enumerate(self._rng.random(len(requests)).tolist()):
            if draw < self._uniform_share:
                eligible = requests[place].eligible.nonzero()[0]
                arms[place] = eligible.item(int(self._rng.random() * len(eligible)))
                if draw < self._holdout:
                    held_out.add(place)
        return arms, held_out

    def _add_pending(self, selection: Selection) -> None:
        """Count a round as pending. Most batches are one round, and so never pay for the fork."""
        if self._learner is self._frozen:
            self._learner = self._frozen.fork()
        self._learner.add_pending(selection)


def _eligibility(requests: list[DecisionRequest]) -> Bools:
    """Return which arms are eligible, as [requests, arms]."""
    eligible = np.zeros((len(requests), max(len(request.eligible) for request in requests)), bool)
    for place, request in enumerate(requests):
        eligible[place, : len(request.eligible)] = request.eligible
    return eligible
