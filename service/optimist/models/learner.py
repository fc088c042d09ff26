"""The interface between an experiment and whatever learns for it."""

import copy
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from optimist.arrays import Floats, Ints, padded
from optimist.experiments.definition import Definition
from optimist.models.actions import ActionSet, DecisionRequest
from optimist.policies.base import Round, Selection
from optimist.schema.fields import Features
from optimist.schema.requests import Action
from optimist.schema.statistics import LinearStatistics
from optimist.stats.events import Labels, Rewards
from optimist.stats.evidence import Evidence
from optimist.stats.positions import LEAST_SEEN, Positions
from optimist.stored import Stored

# Within a round, like requests may all get the same arm, so long rounds would send too many to it.
SHORT_ROUND = 64
SMALL_ARMS = 200
LAG_SHARE = 0.02  # of the evidence, which a policy that `may_lag` can decide without


class Logged(NamedTuple):
    """Decisions as the log shows them to users."""

    arms: list[str]
    contexts: list[Features | None]
    features: list[Features | None] | None = None  # of each action, where requests bring their own


class Learner(Stored, ABC):
    """Turns decisions and rewards into estimates, and has the policy select arms from them.

    It also decides what the log keeps of a decision's features: its payload, which no other code looks into.
    """

    # A model stores its learner under `evidence`, so these keys begin with `evidence.arms`.
    STORED = {"arms": "evidence", "restarted_at": "restarted_at", "positions": "positions"}

    def __init__(self, definition: Definition, *, corrects_drift: bool) -> None:
        self.evidence = Evidence(definition.config.reward, corrects_drift=corrects_drift)
        self.arms, self.options = ActionSet.of_arms(definition), definition.config.policy.options
        self.positions = Positions()
        self.restarted_at: Floats = np.zeros(0)  # for each slot: it learns from no decision that was made earlier

    # Learning from the log

    def define(self, at: float, definition: Definition) -> None:
        """Take on a definition. It is called before anything but `request`, and again after every edit."""
        config = definition.config
        self.arms, self.options = ActionSet.of_arms(definition), config.policy.options
        self._definition, self.evidence.reward = definition, config.reward
        self.evidence.forgetting.set_half_life(at, config.half_life_s)
        self.advance(at)
        self.grow()

    def restart(self, at: float, slot: int) -> None:
        """Discard what is known of an arm, because it now shows something else. `define` follows."""
        self.restarted_at[slot] = at
        self.evidence.clear(slot)
        self.positions.fade(0.0, slot)

    @property
    def names(self) -> list[str]:
        """The arm or action in each slot of the statistics."""
        return self.arms.ids

    def slots_of(self, logged_slots: Ints, payloads: list[bytes]) -> Ints:
        """Return the slot that each logged decision counts in. This may add to `names`."""
        return logged_slots

    def advance(self, at: float) -> float:
        """Let the evidence fade up to that time, and return the factor."""
        if (factor := self.evidence.advance(at)) != 1:
            self.positions.fade(factor)
        return factor

    def open_cohort(self, at: float) -> None:
        """Start the cohort that the next decisions join."""
        self.evidence.open_cohort(at)

    def weights_of(self, slots: Ints, labels: list[Labels] | None, counts: Floats | None) -> Floats | None:
        """Note the positions of decisions, and return what each is to count for. None stands for 1 each."""
        if labels and self.evidence.missing_is_zero:
            seen = self.positions.add_decisions(slots, labels, counts)
            if seen is not None and self.options.corrects_position:
                return seen if counts is None else seen * counts
        return counts

    def add_decisions(self, slots: Ints, payloads: list[bytes], weights: Floats | None, *, are_imported: bool) -> None:
        """Add decisions to the newest cohort, with the weights from `weights_of`."""
        self.evidence.add_decisions(slots, weights, are_imported=are_imported)

    def add_positions(self, rewards: Rewards, counts: Floats | float) -> None:
        """Note the positions of rewards, and count the earlier decisions again by what is then known of theirs."""
        changes = self.positions.add_rewards(rewards, counts * self.evidence.forgetting.weights(rewards.decided_at))
        if changes is not None and self.options.corrects_position:
            self.scale_decisions((1 + changes / np.maximum(self.evidence.decisions, 1e-9)).clip(LEAST_SEEN))

    def scale_decisions(self, factors: Floats) -> None:
        """Scale what each arm's decisions count for, and leave their rewards."""
        self.evidence.scale_decisions(factors)

    def add_rewards(self, at: float, rewards: Rewards, imported: Floats | None) -> None:
        """Add rewards. `imported` gives the counts of imported rows."""
        self.evidence.add_rewards(at, rewards, imported)

    # Deciding

    @abstractmethod
    def request(self, context: Features | None, actions: list[Action] | None) -> DecisionRequest:
        """Check and pack a request's features, or raise `InvalidRequestError`."""

    def requests(self, contexts: list[Features | None]) -> list[DecisionRequest]:
        """Do the same for many requests that choose among the arms."""
        return [self.request(context, None) for context in contexts]

    def round_size(self, requests: list[DecisionRequest]) -> int:
        """Return how many of these requests should be scored at once, at most."""
        return SHORT_ROUND

    @abstractmethod
    def select(self, requests: list[DecisionRequest], round_: Round, rng: np.random.Generator) -> Selection:
        """Score the requests of a round, and have the policy select their arms. This changes nothing."""

    def payloads(self, requests: list[DecisionRequest], arms: list[int]) -> list[bytes]:
        """Return what the log is to keep of each request's features, given its arm."""
        return [request.context for request in requests]

    def frozen(self, now: float) -> Self:
        """Return it, or a view of it, with what depends only on the time worked out. That lasts until the next fold."""
        return self

    def fork(self) -> Self:
        """Return a copy of a `frozen` learner, which can take `add_pending` without touching this one."""
        fork = copy.copy(self)
        fork.evidence = self.evidence.fork()
        return fork

    def add_pending(self, selection: Selection) -> None:
        """Count a selection toward exploration, as decisions whose rewards are pending. Call it only on a fork."""
        np.add.at(self.evidence.decisions, selection.arms, 1.0)

    # Reading

    @abstractmethod
    def means(self, requests: list[DecisionRequest], now: float) -> Floats:
        """Estimate the mean reward of every arm, as [requests, arms]."""

    @abstractmethod
    def describe(self, logged_slots: list[int], payloads: list[bytes]) -> Logged:
        """Return the arm and the context of logged decisions."""

    @abstractmethod
    def regret_bound(self) -> float | None:
        """Return the policy's proven bound on the regret so far, if it has one."""

    def merits(self, request: DecisionRequest) -> Floats | None:
        """Return each action's mean as a ranking was scored, where that depends on the request."""
        return None

    def describe_actions(self, ids: list[str], features: list[bytes]) -> list[Action]:
        """Return the actions of an `ActionSet` as their request gave them."""
        raise NotImplementedError

    def bonuses(self, now: float) -> Floats | None:
        """Return each arm's exploration bonus, unless it depends on the request."""
        return None

    def drivers(self, request: DecisionRequest, arm: int, now: float) -> dict[str, float] | None:
        """Return what each feature adds to that arm's mean, beyond what it adds to the average eligible arm's."""
        return None

    @property
    def is_small(self) -> bool:
        """Whether it is so quick to copy that a reader can be given a copy."""
        return len(self.evidence.decisions) <= SMALL_ARMS

    @property
    def is_slow(self) -> bool:
        """Whether one fold or refit can take tens of milliseconds."""
        return False

    def left_out(self) -> list[str]:
        """List the features that it has no room for, in whole or in part."""
        return []

    @property
    def dimensions(self) -> int:
        """How many coefficients each of its regressions has."""
        return 0

    def statistics(self) -> LinearStatistics:
        """Return its regressions, as `GET /experiments/{name}/model` shows them."""
        return LinearStatistics(arms={})

    def grow(self) -> None:
        """Make room in every statistic for each of `names`."""
        self.evidence.grow(len(self.names))
        self.positions.grow(len(self.names))
        self.restarted_at = padded(self.restarted_at, len(self.names))
