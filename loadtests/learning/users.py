"""How often the report is wrong about simulated users: `python -m loadtests.learning.users`.

Each scenario draws its own mix of return visits, logins, refunds, unequal delays, drift, ramps, pins, pauses, a late
arm, deferred exposure and heavy buyers. It runs through the service's engine and scripts, and the report is polled
throughout. Those with equal arms also have a guardrail and `finish`.
"""

import copy
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import typer
from threadpoolctl import threadpool_limits

from optimist.stats.history import Group, Kind
from optimist.store.ids import POSITION
from tests.harness.clocked import DAY, ClockedExperiment
from tests.harness.servers import RedisServer

STEPS_A_WINDOW, ARRIVAL_STEPS, STEPS = 8, 24, 40
HEAVY_SHARE, HEAVY_FACTOR = 0.01, 15
POLICIES = [
    {"policy": "uniform"},
    {"policy": "uniform"},
    {"holdout": 0.3},
    {},
    {"policy": "thompson"},
    {"policy": "top_two"},
]
ERROR_RATE = 0.05
# With equal arms, both of these should do nothing.
AUTOMATIC = {"metrics": {"errors": {"guardrail": "must_not_rise"}}, "finish": {"when": "winner"}}


@dataclass
class Scenario:
    """What happens in one run. A step is an eighth of the reward window."""

    settings: dict
    units: int
    rates: dict[str, float]  # of conversion, at each visit
    delays: dict[str, tuple[int, int]]  # the fewest and the most steps that an arm's rewards take
    drift: np.ndarray  # multiplies every rate, at each step
    edits: dict[int, list[dict]]
    late_arm: str | None
    returns: float  # the chance of a further visit
    logins: float
    refunds: float  # the chance that a purchase is refunded at the next visit
    exposure: float | None  # the share of prefetched decisions that are shown, if they are prefetched
    has_heavy_buyers: bool
    price: float

    @classmethod
    def draw(cls, seed: int, *, has_better_arm: bool) -> Scenario:
        """With a better arm, it converts twice as often and the policy is `uniform`."""
        rng = np.random.default_rng([seed, has_better_arm])

        def sometimes(value, otherwise=0.0, chance=0.5):
            return value if rng.random() < chance else otherwise

        arms = list("abc"[: rng.integers(2, 4)])
        late_arm = sometimes("late", None, 0.25)
        settings = {"policy": "uniform"} if has_better_arm else POLICIES[rng.integers(len(POLICIES))] | AUTOMATIC
        rates = dict.fromkeys(arms + [late_arm] * bool(late_arm), rng.uniform(0.06, 0.15))
        if has_better_arm:
            rates[str(rng.choice(list(rates)))] *= 2
        spans = [(0, 0), (0, 0), (0, 3), (4, 4), (0, 7), (7, 7)]
        delays = {arm: spans[rng.integers(len(spans))] for arm in rates}
        time = np.arange(STEPS) / ARRIVAL_STEPS
        drifts = [1 + 0 * time, 0.4 + time, 0.5 + 1.5 * np.exp(-3 * time), 1 + 0.6 * np.sin(19 * time)]
        drifts.append(np.where(time < 0.4, 0.4, 1.5))

        edits, start = defaultdict(list), int(rng.integers(4, 18))
        if settings.get("policy") == "uniform" and sometimes(True):
            edits[0].append({"weights": [1.0] + [rng.choice([0, 0.1])] * (len(arms) - 1)})
            edits[int(rng.integers(3, 10))].append({"weights": None})
        override = rng.choice(["none", "pin", "pause"])
        if override != "none":
            arm, end = str(rng.choice(arms)), start + int(rng.integers(2, 6))
            edits[start].append({"pinned": arm} if override == "pin" else {"pause": [arm]})
            edits[end].append({"pinned": None} if override == "pin" else {"resume": [arm]})
        if late_arm:
            edits[int(rng.integers(10, 13))].append({"add": [late_arm]})
        exposure = sometimes(0.6, None, 0.3)
        units = (2_500 * len(rates) if has_better_arm else sometimes(30_000, 3_000, 0.04)) / (exposure or 1)
        return cls(
            settings=settings,
            units=round(units),
            rates=rates,
            delays=delays,
            drift=drifts[rng.integers(len(drifts))],
            edits=edits,
            late_arm=late_arm,
            returns=sometimes(0.4, chance=0.75),
            logins=sometimes(0.3),
            refunds=sometimes(0.3, chance=0.4),
            exposure=exposure,
            has_heavy_buyers=sometimes(True, False, 0.4),
            price=sometimes(29.0, 1.0),
        )


@dataclass
class User:
    id: str
    spends: float
    trial: tuple[float, str, str] | None = None  # when it was assigned, its arm, and why
    expected: float = 0.0  # what its visits so far are worth on average, whoever it is
    last_purchase: tuple[float, float] = (0.0, 0.0)  # what it really was, and on average


@dataclass
class Findings:
    """What the polled reports said."""

    winners: set[str] = field(default_factory=set)
    recommended: set[str] = field(default_factory=set)
    has_acted: bool = False  # whether the service paused or pinned an arm
    intervals_held: bool = True
    best: str = ""


class Run:
    """One scenario, step by step."""

    def __init__(self, scenario: Scenario, experiment: ClockedExperiment, seed: int) -> None:
        self.scenario, self.experiment, self.rng = scenario, experiment, np.random.default_rng([seed, 2])
        self.visits, self.rewards = defaultdict(list), defaultdict(list)  # by step
        is_heavy = self.rng.random(scenario.units) < HEAVY_SHARE * scenario.has_heavy_buyers
        self.users = [User(f"visitor-{n}", HEAVY_FACTOR if heavy else 1) for n, heavy in enumerate(is_heavy)]
        for user, step in zip(self.users, self.rng.integers(ARRIVAL_STEPS, size=scenario.units).tolist(), strict=True):
            self.visits[step].append(user)
        self.mean_spend = 1 + (HEAVY_FACTOR - 1) * HEAVY_SHARE * scenario.has_heavy_buyers

    def play(self) -> Findings:
        scenario, experiment = self.scenario, self.experiment
        reward = {"range": [None if scenario.refunds else 0, None], "combine": "sum"}
        arms = [arm for arm in scenario.rates if arm != scenario.late_arm]
        experiment.put(arms=arms, reward=reward, **scenario.settings)
        found = Findings(best=max(scenario.rates, key=scenario.rates.get))
        for step in range(STEPS):
            for edit in scenario.edits.get(step, []):
                if "weights" in edit:
                    experiment.put(
                        arms=arms, reward=reward, **scenario.settings | {"policy": {"name": "uniform", **edit}}
                    )
                else:
                    experiment.patch(**edit)
            self._visit(step, self.visits.pop(step, []))
            answers = experiment.reward(self.rewards.pop(step, []))
            assert all(isinstance(answer, dict) for answer in answers), answers
            self._poll(found)
            experiment.act()
            if any(change.by != "test" for change in experiment.changes()):
                found.has_acted = True
                break
            experiment.wait(DAY / STEPS_A_WINDOW + 1)
        return found

    def _visit(self, step: int, users: list[User]) -> None:
        scenario, experiment, rng = self.scenario, self.experiment, self.rng
        defer = {"defer": True} if scenario.exposure else {}
        decisions = experiment.choose([{"unit": user.id, **defer} for user in users])
        logins = []
        for user, draw in zip(users, rng.random(len(users)).tolist(), strict=True):
            if draw < scenario.logins and user.id.startswith("visitor"):
                logins.append({"unit": f"user-{user.id}", "previous_unit": user.id, **defer})
                user.id = logins[-1]["unit"]
        experiment.choose(logins)
        shown = []
        for user, decision, draws in zip(users, decisions, rng.random((len(users), 6)).tolist(), strict=True):
            if not user.trial and decision["reason"] != "pinned":
                at = POSITION.unpack(bytes.fromhex(decision["decision_id"][-50:-18]))[0]
                user.trial = at / 1e6, decision["arm"], decision["reason"]
            if draws[0] < (scenario.exposure or 1):
                shown.append({"unit": user.id})
                self._shop(step, user, decision, *draws[1:4])
            if draws[4] < scenario.returns:
                self.visits[step + STEPS_A_WINDOW + int(draws[5] * 6)].append(user)
        if scenario.exposure:
            experiment.expose(shown)
        if "metrics" in scenario.settings:
            errors = rng.random(len(shown)) < ERROR_RATE * scenario.drift[step]
            experiment.reward([each | {"metric": "errors"} for each in compress(shown, errors)])

    def _shop(self, step: int, user: User, decision: dict, buys: float, refunds: float, waits: float) -> None:
        scenario = self.scenario
        rate, (soonest, latest) = (
            scenario.rates[decision["arm"]] * scenario.drift[step],
            scenario.delays[decision["arm"]],
        )
        purchase, expected = scenario.price * user.spends * (buys < rate), scenario.price * self.mean_spend * rate
        amount = purchase - user.last_purchase[0] * (refunds < scenario.refunds)
        if user.trial:
            user.expected += expected - user.last_purchase[1] * scenario.refunds
        user.last_purchase = purchase, expected
        if amount:
            named = {"unit": user.id} if user.id.startswith("user") else {"decision_id": decision["decision_id"]}
            arrives = step + soonest + int(waits * (latest - soonest + 1))
            self.rewards[arrives] += [named | {"reward": amount, "reward_id": f"order-{step}"}] * 2  # sent twice

    def _poll(self, found: Findings) -> None:
        model = self.experiment.model
        report, truth = self.experiment.report(model), self.experiment.report(self._with_expected_rewards(model))
        if report.recommended:
            found.recommended.add(report.recommended)
        if report.winner:
            found.winners.add(report.winner)
        for name, arm in report.arms.items():
            if (mean := truth.arms[name].mean) is not None:
                is_below, is_above = arm.low is not None and mean < arm.low, arm.high is not None and mean > arm.high
                found.intervals_held &= not (is_below or is_above)

    def _with_expected_rewards(self, model):
        """Return the model as if each unit had earned just what its visits so far are worth, with nothing still due.

        Its report then has the true means, over the same units and times as the real one.
        """
        model = copy.copy(model)
        model.history = copy.deepcopy(model.history)
        timeline, is_random = model.history.timeline, not model.config.policy.adapts
        timeline.sums[:] = 0
        if users := [user for user in self.users if user.trial]:
            times, arms, reasons = zip(*(user.trial for user in users), strict=True)
            kinds = [Kind.RANDOM if is_random or reason == "holdout" else Kind.ADAPTIVE for reason in reasons]
            columns = len(Group) + len(Kind) * np.array([model.learner.arms.index[arm] for arm in arms]) + kinds
            np.add.at(timeline.sums, (timeline.cohorts_of(np.array(times)), columns), [u.expected for u in users])
        return model


def play(redis_url: str, seed: int, *, has_better_arm: bool) -> Findings:
    with ClockedExperiment(redis_url, f"users-{seed}-{has_better_arm}", seed) as experiment:
        return Run(Scenario.draw(seed, has_better_arm=has_better_arm), experiment, seed).play()


def main(scenarios: int = 1000, first_seed: int = 0, workers: int = 2) -> None:
    seeds = range(first_seed, first_seed + scenarios)
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder), "--appendonly", "no") as redis,
        ProcessPoolExecutor(workers, initializer=threadpool_limits, initargs=(1,)) as pool,
    ):
        for has_better_arm in (False, True):
            runs = list(pool.map(partial(play, redis.url, has_better_arm=has_better_arm), seeds))
            wrong = sum(bool(run.winners - {run.best * has_better_arm}) for run in runs)
            line = f"{'One better arm' if has_better_arm else 'Equal arms'}, {len(runs)} scenarios: "
            line += (
                f"a wrong winner in {wrong}, every interval held throughout in {sum(r.intervals_held for r in runs)}"
            )
            if has_better_arm:
                line += f", the better arm named in {sum(run.best in run.winners for run in runs)}"
                line += f", another ever recommended in {sum(bool(run.recommended - {run.best}) for run in runs)}"
            else:
                line += f", a winner named or an arm paused in {sum(bool(r.winners or r.has_acted) for r in runs)}"
            print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
