"""Policies that give each arm a score from its counts, and play the highest."""

import math
from abc import abstractmethod

import numpy as np

from optimist.arrays import Floats
from optimist.policies.base import Choices, Policy, Query
from optimist.stats.evidence import Evidence


class IndexPolicy(Policy):
    @abstractmethod
    def scores(self, evidence: Evidence, now: float, ahead: Floats) -> tuple[Floats, Floats]:
        """Each arm's mean and bonus, supposing that it got `ahead` more decisions which are still pending.

        `ahead` is a column [0, 1, …]. The results broadcast to [len(ahead), arms].
        """

    def score_unit(self, evidence: Evidence) -> float:
        """What a score of 1 is worth in reward units."""
        return 1.0

    def bonuses(self, evidence: Evidence, now: float) -> Floats:
        return self._ladders(evidence, now, 1)[1][0] * self.score_unit(evidence)  # type: ignore[no-any-return]

    def choose(self, evidence: Evidence, query: Query, rng: np.random.Generator) -> Choices:
        """Play the requests in turn. Each choice moves its arm one step down a ladder of ready-made scores.

        The ladders hold the total count of decisions still, so a round adds at most 2% to it.
        """
        size = min(query.size, 1 + int(evidence.decisions.sum()) // 50)
        mean, bonus = self._ladders(evidence, query.now, size + 1)
        ladder, unit = mean + bonus, self.score_unit(evidence)
        masks = query.eligible if len(query.eligible) > 1 else None
        current = (np.where(query.eligible[0], ladder[0], -np.inf) if masks is None else ladder[0]).tolist()
        steps = [0] * len(current)
        choices = Choices([], [], [], [0.0] * size, mean[0], bonus[0])
        for request in range(size):
            scores = current if masks is None else np.where(masks[request], current, -np.inf).tolist()
            best = max(scores)
            ties = scores.count(best)
            arm = query.imposed.get(request)
            if arm is None:
                arm = scores.index(best)
                for _ in range(int(rng.random() * ties) if ties > 1 else 0):
                    arm = scores.index(best, arm + 1)
            choices.arms.append(arm)
            choices.chances.append((scores[arm] == best) / ties)
            # An untried arm's bonus is infinite, but its decision can cost no more than the reward's scale.
            width = bonus.item(steps[arm], arm)
            choices.bonuses.append(unit * (width if width != math.inf else 1.0))
            steps[arm] += 1
            current[arm] = ladder.item(steps[arm], arm)
        return choices

    def _ladders(self, evidence: Evidence, now: float, steps: int) -> Floats:
        """[mean and bonus, steps, arms]."""
        ladders = np.empty((2, steps, len(evidence.decisions)))
        ladders[0], ladders[1] = self.scores(evidence, now, np.arange(float(steps))[:, None])
        return ladders


class TextbookPolicy(IndexPolicy):
    """Scores on the books' scale, where a bounded reward range is mapped to [0, 1]."""

    def score_unit(self, evidence: Evidence) -> float:
        low, high = evidence.reward.bounds
        return high - low if evidence.reward.bounded else 1.0

    def plain_means(self, evidence: Evidence, ahead: Floats) -> Floats:
        return self.on_scale(evidence, evidence.sums, evidence.observed + ahead * evidence.silence_is_zero)

    def on_scale(self, evidence: Evidence, sums: Floats, observed: Floats) -> Floats:
        """Each arm's average on that scale, or 0 if it has none."""
        low = evidence.reward.bounds[0] if evidence.reward.bounded else 0.0
        return (sums - low * observed) / self.score_unit(evidence) / np.maximum(observed, 1e-100)
