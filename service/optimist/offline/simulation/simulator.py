"""Runs a policy on a problem, one decision after another."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from optimist.arrays import Floats, Ints
from optimist.decisions.batch import DecisionRow
from optimist.experiments.config import Config
from optimist.models.model import Model
from optimist.offline.local import LocalExperiment
from optimist.offline.simulation.problems import Problem, Visitors
from optimist.schema.validation import parsed

VISITORS_AT_ONCE = 2_000


@dataclass(frozen=True)
class Traffic:
    """How requests and rewards arrive. Time is counted in decisions: one second passes with each."""

    decisions: int
    delay: float = 0.0  # the mean of an exponential delay before a reward arrives
    batch: int = 1  # rewards are passed on only after this many decisions
    look_ahead: int = 256  # see `Simulation`


@dataclass(slots=True)
class Run:
    """The result of one simulation."""

    regret: Floats  # the expected reward that each decision gave up
    arms: Ints
    model: Model


@dataclass
class Simulation:
    """One run of a policy on a problem.

    Only rewards that are not zero get reported, as in a real app.

    Until the next of them arrives the policy learns nothing, so the decisions up to there are made as one batch,
    as the service would. Those that it made beyond that point are thrown away unseen.
    """

    problem: Problem
    settings: dict[str, Any]  # of the experiment: its policy, above all
    traffic: Traffic
    seed: int = 0

    def run(self, watch: Callable[[int, Model], object] | None = None) -> Run:
        """Run it. `watch` sees the model after each batch, with the number of decisions so far."""
        definition = self.problem.definition
        reward = {"window_s": 1e8} | definition["reward"] | self.settings.get("reward", {})
        self._config = parsed(Config, definition | self.settings | {"reward": reward})
        self._experiment = LocalExperiment(self._config, np.random.default_rng([self.seed, 0, 2]))
        self._pending: list[tuple[int, int, DecisionRow, float, float]] = []  # a heap of rewards, by their arrival
        regret, arms = [], []
        for start in range(0, self.traffic.decisions, VISITORS_AT_ONCE):
            visitors = self.problem.visitors(start, min(VISITORS_AT_ONCE, self.traffic.decisions - start), self.seed)
            arms.append(self._serve(start, visitors, watch))
            regret.append(visitors.means.max(axis=1) - visitors.means[np.arange(len(arms[-1])), arms[-1]])
        return Run(np.concatenate(regret), np.concatenate(arms), self._experiment.model)

    def _serve(self, start: int, visitors: Visitors, watch: Callable[[int, Model], object] | None) -> Ints:
        experiment, traffic, pending = self._experiment, self.traffic, self._pending
        requests = experiment.validate(visitors.requests)
        delays = np.random.default_rng([self.seed, start, 3]).exponential(traffic.delay, len(requests))
        served: list[int] = []
        stride = 1.0
        while len(served) < len(requests):
            first = len(served)
            wanted = min(traffic.look_ahead, max(math.ceil(stride), traffic.batch))
            end = min(start + first + wanted, start + len(requests), pending[0][0] if pending else traffic.decisions)
            decisions = experiment.decide(start + first + 1, requests[first : end - start])
            earned = []
            for row, decision in enumerate(decisions, first):
                if start + row == end:
                    break
                if (value := visitors.rewards.item(row, decision.arm)) or self._config.reward.missing == "ignore":
                    arrival = math.ceil((start + row + 1 + delays[row]) / traffic.batch) * traffic.batch
                    if delays[row] < self._config.reward.window_s:
                        earned.append((arrival, start + row, decision, value))
                        end = min(end, arrival)
            del decisions[end - start - first :]
            stride = 0.8 * stride + 0.2 * (1.5 * len(decisions) + 0.1)  # half as far again as has lately been of use
            served += [decision.arm for decision in decisions]

            experiment.record(end, decisions)
            for arrival, number, decision, value in earned:
                heapq.heappush(pending, (arrival, number, decision, end, value))
            self._deliver(end)
            if watch:
                watch(end, experiment.model)
        return np.array(served)

    def _deliver(self, now: int) -> None:
        due = []
        while self._pending and self._pending[0][0] <= now:
            due.append(heapq.heappop(self._pending)[2:])
        if due:
            self._experiment.reward(now + 0.01, due)
