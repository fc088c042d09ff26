"""Prometheus metrics, made afresh for each scrape. A deleted experiment therefore leaves no series behind."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Self

from prometheus_client.core import Metric

from optimist.engine.engine import Engine
from optimist.errors import UnavailableError, UnknownExperimentError, UnreadableError
from optimist.metrics import Histogram, ReplicaMetrics
from optimist.models.model import Model
from optimist.reports import health
from optimist.reports.regret import regret_of
from optimist.reports.report import lift_of
from optimist.stats.events import RewardOutcomes
from optimist.store.checks import memory

_FAMILIES = {
    "decisions": ("counter", "Decisions recorded."),
    "rewards": ("counter", "Decisions that were rewarded."),
    "reward_outcomes": ("counter", "Rewards by outcome: applied, duplicate, ignored or late."),
    "reward_sum": ("gauge", "Sum of rewards."),
    "arm_mean": ("gauge", "Mean reward."),
    "arm_bonus": (
        "gauge",
        "Exploration bonus in reward units. With features, that of the arm's latest decision.",
    ),
    "arm_traffic_share": ("gauge", "Share of all the experiment's decisions."),
    "regret_estimated": ("gauge", "Reward lost to arms that look worse than the best."),
    "regret_optimism_bound": (
        "gauge",
        "Twice the bonus of every chosen arm: a bound while the intervals hold.",
    ),
    "regret_optimism_estimate": ("gauge", "Twice the bonus of every chosen arm, where no bound is proven."),
    "regret_theory_bound": ("gauge", "The policy's proven bound on regret."),
    "lift": ("gauge", "What the policy earns for each decision beyond the holdout."),
    "lift_low": ("gauge", "The lower end of the lift's 95% interval."),
    "lift_high": ("gauge", "The upper end of the lift's 95% interval."),
    "health_finding": ("gauge", "1 while the report has this finding."),
    "stored_bytes": ("gauge", "About how much Redis memory the experiment holds."),
    "experiment_readable": ("gauge", "0 if the experiment's stored data is damaged."),
    "redis_up": ("gauge", "Whether this scrape could read the experiments."),
    "redis_used_bytes": ("gauge", "The memory that a Redis primary uses."),
    "redis_limit_bytes": ("gauge", "Its maxmemory or, if that is unset, its machine's memory."),
    "request_duration_seconds": ("histogram", "Time from a request's headers to its answer."),
    "request_errors": ("counter", "Requests answered with an error."),
    "fallbacks": ("counter", "Choices that were answered without Redis, and not recorded."),
    "batch_size": ("histogram", "Requests that shared one round trip to Redis."),
    "model_lag_seconds": (
        "histogram",
        "Age of the oldest write by another worker that a batch was scored without.",
    ),
}


class Scrape:
    """The samples of one scrape, as a Prometheus collector."""

    def __init__(self) -> None:
        self._families = {name: Metric(f"optimist_{name}", text, kind) for name, (kind, text) in _FAMILIES.items()}

    @classmethod
    async def of(cls, engine: Engine, metrics: ReplicaMetrics) -> Self:
        """Gather this replica's own metrics, and those of every experiment."""
        scrape = cls()
        scrape._add_replica(metrics)
        try:
            for node, (used, limit) in (await memory(engine.store.router)).items():
                scrape._add("redis_used_bytes", used, node=node)
                scrape._add("redis_limit_bytes", limit, node=node)
            for name in await engine.store.registry.names():
                with suppress(UnknownExperimentError):
                    await scrape._add_experiment(engine, name)
            scrape._add("redis_up", 1)
        except UnavailableError:
            scrape._add("redis_up", 0)
        return scrape

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics that have samples."""
        return (family for family in self._families.values() if family.samples)

    async def _add_experiment(self, engine: Engine, name: str) -> None:
        try:
            usage = await engine.store.usage(name)
            model = (await engine.current(name)).model
        except UnreadableError:
            self._add("experiment_readable", 0, experiment=name)
            return
        self._add_model(name, model, engine.now(name))
        self._add_report(name, model, engine.now(name), usage.outcomes)
        self._add("experiment_readable", 1, experiment=name)
        self._add("stored_bytes", usage.bytes_held, experiment=name)
        outcomes = usage.outcomes
        answers = {"applied": outcomes.applied, "duplicate": outcomes.duplicate, "late": outcomes.late}
        for outcome, count in (answers | {"ignored": outcomes.ignored + outcomes.unexposed}).items():
            self._add("reward_outcomes", count, experiment=name, outcome=outcome)

    def _add_model(self, name: str, model: Model, now: float) -> None:
        tally, bonuses = model.tally, model.learner.bonuses(now)
        columns = {
            "decisions": tally.decisions,
            "rewards": tally.rewards,
            "reward_sum": tally.reward_sum,
            "arm_mean": tally.means(model.learner.evidence.missing_is_zero),
            "arm_bonus": tally.last_bonus if bonuses is None else bonuses,
            "arm_traffic_share": tally.decisions / max(tally.decisions.sum(), 1),
        }
        for family, values in columns.items():
            for arm, value in zip(model.names, values.tolist(), strict=True):
                if math.isfinite(value):
                    self._add(family, value, experiment=name, arm=arm)

        regret = regret_of(model)
        self._add("regret_estimated", regret.estimated, experiment=name)
        if regret.theory is None:
            self._add("regret_optimism_estimate", regret.optimism, experiment=name)
        else:
            self._add("regret_optimism_bound", regret.optimism, experiment=name)
            self._add("regret_theory_bound", regret.theory, experiment=name)

    def _add_report(self, name: str, model: Model, now: float, outcomes: RewardOutcomes) -> None:
        found = {finding.code for finding in health.findings(model, now, outcomes)}
        for code in health.CODES:
            self._add("health_finding", code in found, experiment=name, finding=code)
        if lift := lift_of(model):
            for family, value in {"lift": lift.mean, "lift_low": lift.low, "lift_high": lift.high}.items():
                if value is not None:
                    self._add(family, value, experiment=name)

    def _add_replica(self, metrics: ReplicaMetrics) -> None:
        for route, histogram in metrics.latency.items():
            self._add_histogram("request_duration_seconds", histogram, route=route)
        for (route, status), counter in metrics.errors.items():
            # A series that alerts watch exists from the start, or its first error would not be an increase.
            if counter.cells[0] or status >= 429:
                self._add("request_errors", counter.cells[0], route=route, status=str(status))
        self._add("fallbacks", metrics.fallbacks.cells[0])
        self._add_histogram("batch_size", metrics.batch_size)
        self._add_histogram("model_lag_seconds", metrics.model_lag)

    def _add(self, name: str, value: float, **labels: str) -> None:
        family = self._families[name]
        family.add_sample(family.name + "_total" * (family.type == "counter"), labels, value)

    def _add_histogram(self, name: str, histogram: Histogram, **labels: str) -> None:
        family = self._families[name]
        counts = list(accumulate(histogram.cells[:-1]))
        for bound, count in zip([*map(str, map(float, histogram.bounds)), "+Inf"], counts, strict=True):
            family.add_sample(f"{family.name}_bucket", labels | {"le": bound}, count)
        family.add_sample(f"{family.name}_count", labels, counts[-1])
        family.add_sample(f"{family.name}_sum", labels, histogram.cells[-1])
