"""Exact totals over an experiment's whole life: what the API and the metrics report."""

import numpy as np

from optimist.arrays import Floats, padded
from optimist.stats.events import Decisions, ImportedResults, Rewards
from optimist.stored import Stored


class Tally(Stored):
    """Each arm's decisions and rewards, never faded or capped."""

    STORED = {
        "decisions": "decisions",
        "rewards": "rewards",
        "reward_sum": "reward_sum",
        "last_bonus": "last_bonus",
        "bonus_sum": "bonus_sum",
        "gap_sum": "gap_sum",
    }

    def __init__(self) -> None:
        self.decisions = np.zeros(0, np.int64)  # [arms]
        self.rewards = np.zeros(0, np.int64)  # decisions that have had at least one reward
        self.reward_sum: Floats = np.zeros(0)
        self.last_bonus: Floats = np.zeros(0)
        self.bonus_sum = 0.0
        self.gap_sum = 0.0

    def grow(self, arms: int) -> None:
        """Make room for that many arms."""
        self.decisions = padded(self.decisions, arms)
        self.rewards = padded(self.rewards, arms)
        self.reward_sum = padded(self.reward_sum, arms)
        self.last_bonus = padded(self.last_bonus, arms)

    def add_decisions(self, decisions: Decisions) -> None:
        """Count decisions."""
        np.add.at(self.decisions, decisions.slots, 1)
        self.last_bonus[decisions.slots] = decisions.bonus
        self.bonus_sum += sum(decisions.bonus.tolist())
        self.gap_sum += sum(decisions.gap.tolist())

    def add_rewards(self, rewards: Rewards) -> None:
        """Count rewards."""
        np.add.at(self.rewards, rewards.slots[rewards.first], 1)
        np.add.at(self.reward_sum, rewards.slots, rewards.values - rewards.previous)

    def add_import(self, imported: ImportedResults) -> None:
        """Count imported results."""
        np.add.at(self.decisions, imported.slots, imported.counts.astype(np.int64))
        np.add.at(self.rewards, imported.slots, (imported.counts * ~np.isnan(imported.values)).astype(np.int64))
        np.add.at(self.reward_sum, imported.slots, imported.counts * np.nan_to_num(imported.values))

    def means(self, missing_is_zero: bool) -> Floats:
        """Return each arm's mean reward, or NaN where there is nothing to average."""
        observed = self.decisions if missing_is_zero else self.rewards
        means: Floats = self.reward_sum / np.where(observed > 0, observed, np.nan)
        return means
