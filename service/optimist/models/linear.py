"""Keeps a linear model in step with its features and its policy, as decisions and rewards come in."""

import numpy as np

from optimist.arrays import Floats, Ints
from optimist.features.encoder import Space
from optimist.policies.base import Policy
from optimist.stats.calibration import Columns
from optimist.stats.events import Rewards
from optimist.stats.evidence import Evidence
from optimist.stats.regression import Linear
from optimist.stored import Stored

# Named features are refitted whenever the decisions have doubled, up to this many, however long that takes.
# Every event until then is kept raw and replayed, so no evidence is lost. After that, columns are only added.
WARM_UP = 1_024
REWARDS_A_DECISION = 8  # that count as one, so that repeated rewards cannot make what is kept grow for ever

# Penalties are refitted once the decisions or the rewards have grown by this share.
RECALIBRATE = 0.1


class Contextual(Stored):
    STORED = ("space", "_decisions", "_rewards", "_refit_at", "_unfitted")

    def __init__(self, space: Space, evidence: Evidence, policy: Policy) -> None:
        self.space, self._evidence, self._policy = space, evidence, policy
        self._arms: list[bytes] = []
        self._decisions: list[tuple[float, int, bytes]] = []
        self._rewards: list[tuple[int, float, float, bool, float, bytes]] = []
        self._refit_at = 1 if space.named else 0  # 0 once the warm-up is over
        self._unfitted = np.zeros(2)  # decisions and rewards since the last calibration
        evidence.linear = self._new_linear()

    @property
    def _penalty(self) -> float:
        """λ, where it is not fitted."""
        return self._policy.ridge_penalty or 1.0

    def define(self, at: float, policy: Policy, arms: list[bytes]) -> None:
        """`arms` are the packed features of the declared arms, if those are what is chosen among."""
        self._policy, self._arms = policy, arms
        assert self._evidence.linear
        if self._refit_at:
            self._refit(at)
            return
        earlier = self.space.layout
        self.space.observe_actions(self._arms, at)
        self._widen(earlier)
        if self._policy.calibrates:
            self._calibrate(at)
        else:
            self._evidence.linear.set_prior(self._penalty)

    def add_decisions(self, at: float, slots: Ints, payloads: list[bytes], past: Floats | None = None) -> None:
        if self.space.named:
            earlier = self.space.layout
            self.space.observe(payloads, at)
            self._widen(earlier)
        self._evidence.add_decisions(slots, self.space.of_payloads(payloads, np.array([at])), past)
        self._unfitted[0] += len(payloads)
        if self._refit_at:
            self._decisions += zip([at] * len(payloads), slots.tolist(), payloads, strict=True)
        self._keep_fit(at)

    def add_rewards(self, at: float, rewards: Rewards, past: Floats | None = None) -> None:
        self._evidence.add_rewards(at, rewards, self.space.of_payloads(rewards.payloads, rewards.decided_at), past)
        self._unfitted[1] += len(rewards.payloads)
        if self._refit_at:
            self._rewards += rewards.rows()
        self._keep_fit(at)

    def _keep_fit(self, at: float) -> None:
        evidence = self._evidence
        events = max(len(self._decisions), len(self._rewards) // REWARDS_A_DECISION)
        if self._refit_at and events >= self._refit_at:
            self._refit(at)
            self._refit_at = min(2 * events, WARM_UP)
            if events >= WARM_UP:
                self._refit_at, self._decisions, self._rewards = 0, [], []
        else:
            decisions, rewards = self._unfitted.tolist()
            # A calibration is cubic in the dimensions, so a wide model waits for more news.
            least = self.space.dimensions / 64
            if decisions > max(RECALIBRATE * evidence.decisions.sum(), 4 * least) or (
                rewards > max(RECALIBRATE * evidence.heard.sum(), least)
            ):
                self._calibrate(at)

    def _refit(self, at: float) -> None:
        times = np.array([time for time, _, _ in self._decisions])
        slots = np.array([slot for _, slot, _ in self._decisions], np.intp)
        payloads = [payload for _, _, payload in self._decisions]
        self.space.refit(payloads, self._arms)
        linear = self._new_linear()
        self._evidence.restart_linear(linear, times, slots, self._vectors(payloads, times))
        if self._rewards:
            rewards = Rewards.of_rows(self._rewards)
            weights = self._evidence.forgetting.weights(rewards.decided_at)
            linear.add_rewards(rewards, self._vectors(rewards.payloads, rewards.decided_at), weights)
        for _ in range(3):
            self._calibrate(at)

    def _vectors(self, payloads: list[bytes], times: Floats) -> Floats:
        return self.space.of_payloads(payloads, times) if payloads else np.zeros((0, self.space.dimensions))

    def _widen(self, earlier: tuple[int, int]) -> None:
        if self.space.layout != earlier:
            self._evidence.widen(self.space.places_of(earlier), self.space.dimensions)

    def _calibrate(self, at: float) -> None:
        self._unfitted[:] = 0
        linear, calibration, totals = self._evidence.linear, self._evidence.calibration, self._evidence.totals(at)
        assert linear
        if self._policy.calibrates and self._policy.ridge_penalty is None:
            features = np.unique(self.space.owners(), return_inverse=True)[1]
            calibration.fit(linear, Columns(features, self.space.has_lists, self.space.intercept), totals)
        else:
            calibration.fit_noise(linear, totals)
            if self._policy.calibrates:
                linear.set_prior(self._penalty, 0.0, totals.response_rate)

    def _new_linear(self) -> Linear:
        return Linear(
            shared=self.space.shared,
            dimensions=self.space.dimensions,
            penalty=self._penalty,
            silence_is_zero=self._evidence.silence_is_zero,
        )
