"""Policies that give each arm a score from its counts, and play the highest."""

from abc import abstractmethod
from bisect import bisect_right

import numpy as np

from optimist.arrays import Floats, Ints
from optimist.policies.base import PlainPolicy, Round, Selection
from optimist.stats.evidence import Evidence


class IndexPolicy(PlainPolicy):
    """A policy that serves the arm with the highest mean plus bonus."""

    @abstractmethod
    def scores(self, evidence: Evidence, now: float, ahead: Floats) -> tuple[Floats, Floats]:
        """Return each arm's mean and bonus, supposing that it got `ahead` more decisions which are still pending.

        `ahead` is a column [0, 1, …]. The results broadcast to [len(ahead), arms].
        """

    def score_unit(self, evidence: Evidence) -> float:
        """Return what a score of 1 is worth in reward units."""
        return 1.0

    def bonuses(self, evidence: Evidence, now: float) -> Floats:
        return self._score_table(evidence, now, 1)[1][0] * self.score_unit(evidence)  # type: ignore[no-any-return]

    def select(self, evidence: Evidence, round_: Round, rng: np.random.Generator) -> Selection:
        """Serve the requests in turn, from a table of each arm's score after 0, 1, 2… more decisions.

        The table treats the total number of decisions as constant, so a round adds at most 2% to it.
        """
        size = round_.size if round_.is_prefetch else min(round_.size, 1 + int(evidence.decisions.sum()) // 50)
        mean, bonus = self._score_table(evidence, round_.now, size + 1)
        cells, probabilities = _select_in_turn(-(mean + bonus), round_, rng)
        # An untried arm's bonus is infinite, but its decision can cost no more than the reward's scale.
        widths = bonus.take(cells)
        widths[widths == np.inf] = 1.0
        arms, bonuses = cells % mean.shape[1], widths * self.score_unit(evidence)
        return Selection(arms.tolist(), probabilities, bonuses.tolist(), [0.0] * size, mean[0], bonus[0])

    def _score_table(self, evidence: Evidence, now: float, steps: int) -> Floats:
        """Return the scores after each number of further decisions: [mean and bonus, steps, arms]."""
        table = np.empty((2, steps, len(evidence.decisions)))
        table[0], table[1] = self.scores(evidence, now, np.arange(float(steps))[:, None])
        return table


def _select_in_turn(costs: Floats, round_: Round, rng: np.random.Generator) -> tuple[Ints, list[float]]:
    """Return which of the [steps, arms] cells are served, and with what probability. Ties break at random."""
    size, arms, imposed, cost_at = len(costs) - 1, costs.shape[1], round_.imposed, costs.ravel().data
    masks = round_.eligible.tolist() if len(round_.eligible) > 1 else None
    first = costs[0] if masks else np.where(round_.eligible[0], costs[0], np.inf)
    # Each arm's current cell and its cost, kept in order of cost.
    order = first.argsort(kind="stable")
    cells, ranked = order.tolist(), first[order].tolist()
    played, probabilities = [], []
    draws: list[float] = []
    for request in range(size):
        leaders = _leaders(cells, ranked, masks[request]) if masks else None
        ties, place = len(leaders) if leaders else bisect_right(ranked, ranked[0]), 0
        if ties > 1:
            draws = draws or rng.random(size - request).tolist()
            place = int(draws.pop() * ties)
        if leaders:
            place = leaders[place]
        probability = 1 / ties
        if request in imposed:
            best, place = ranked[place], _place_of(imposed[request], cells)
            probability *= ranked[place] == best
        del ranked[place]
        played.append(cell := cells.pop(place))
        probabilities.append(probability)
        cost = cost_at[cell := cell + arms]
        ranked.insert(place := bisect_right(ranked, cost), cost)
        cells.insert(place, cell)
    return np.array(played), probabilities


def _leaders(cells: list[int], ranked: list[float], eligible: list[bool]) -> list[int]:
    """Return the places of the eligible arms that cost the least."""
    arms, first = len(cells), 0
    while not eligible[cells[first] % arms]:
        first += 1
    return [place for place in range(first, bisect_right(ranked, ranked[first])) if eligible[cells[place] % arms]]


def _place_of(arm: int, cells: list[int]) -> int:
    return [cell % len(cells) for cell in cells].index(arm)


class TextbookPolicy(IndexPolicy):
    """Scores on the books' scale, where a bounded reward range is mapped to [0, 1]."""

    def score_unit(self, evidence: Evidence) -> float:
        low, high = evidence.reward.bounds
        return high - low if evidence.reward.bounded else 1.0

    def plain_means(self, evidence: Evidence, ahead: Floats) -> Floats:
        return self.on_scale(evidence, evidence.sums, evidence.observed + ahead * evidence.missing_is_zero)

    def on_scale(self, evidence: Evidence, sums: Floats, observed: Floats) -> Floats:
        """Return each arm's average on that scale, or 0 if it has none."""
        low = evidence.reward.bounds[0] if evidence.reward.bounded else 0.0
        return (sums - low * observed) / self.score_unit(evidence) / np.maximum(observed, 1e-100)
