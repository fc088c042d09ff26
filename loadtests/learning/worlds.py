"""Simulated worlds that the benchmarks and the tests share, beyond those of `optimist simulate`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from optimist.offline.simulation.problems import Rates, Visitors, request_with


@dataclass(frozen=True)
class Drifting(Rates):
    """Every arm's rate is multiplied by the same function of the number of decisions so far."""

    factor: Callable[[np.ndarray], np.ndarray] = np.ones_like

    def rates_at(self, start, count):
        return self.factor(np.arange(start, start + count, dtype=float))[:, None] * np.array(self.rates)


# What all rates are multiplied by, after that many decisions.
def swing(t):
    return 1 + 0.8 * np.sin(t / 1000)


def swing_down_first(t):
    return 2 - swing(t)


def rise(t):
    return 0.3 + t / 8000


def fall(t):
    return 0.4 + 2 * np.exp(-t / 2000)


def rate_families(runs: int) -> dict[str, list[list[float]]]:
    rng = np.random.default_rng(0)
    return {
        "5 arms near 0.5": rng.uniform(0.45, 0.55, (runs, 5)).tolist(),
        "5 arms near 0.9": rng.uniform(0.85, 0.95, (runs, 5)).tolist(),
        "50 arms from 1% to 5%": rng.uniform(0.01, 0.05, (runs, 50)).tolist(),
        "One at 4% among nine at 2%": [[0.02] * 9 + [0.04]] * runs,
    }


# In each, one price earns twice what the other does.
REVENUE = {
    "$10 at 10% or $50 at 4%": Rates([0.1, 0.04], [10, 50]),
    "$10 at 10% or $100 at 2%, log-normal": Rates([0.1, 0.02], [10, 100], skew=1),
    "$40 at 10% or $200 at 1%, log-normal": Rates([0.1, 0.01], [40, 200], skew=1),
}

DEVICES = ["phone", "desktop", "tablet"]
COUNTRIES = ["US", "GB", "DE", "FR", "IN", "BR", "JP", "CA"]
BROWSERS = ["chrome", "safari", "firefox", "edge"]


@dataclass(frozen=True)
class Shop:
    """Five offers that convert at about 3%.

    Device, country, being a returning visitor and the cart's value move each offer's log-odds, in part alike
    for all offers. Age, income, the hour and the browser do nothing.
    """

    scaled: bool = False  # sends what a careful engineer would: a list, standardised and one-hot, with a constant

    @property
    def definition(self):
        return {"arms": list("01234"), "reward": {"range": [0, 1]}}

    def visitors(self, start, count, seed):
        rng = np.random.default_rng([seed, start])
        device = rng.choice(3, count, p=[0.6, 0.3, 0.1])
        country = rng.choice(8, count, p=[0.35, 0.15, 0.12, 0.1, 0.1, 0.08, 0.05, 0.05])
        returning, cart = rng.random(count) < 0.3, rng.lognormal(3.5, 0.8, count)
        age, income, hour = rng.integers(18, 80, count), rng.lognormal(10.8, 0.5, count), rng.integers(0, 24, count)
        browser = rng.integers(0, 4, count)

        relevant = np.c_[np.ones(count), np.eye(3)[device], np.eye(8)[country], returning, (np.log(cart) - 3.5) / 0.8]
        sizes = np.array([0.15] + [0.35] * 3 + [0.15] * 8 + [0.4, 0.2])
        world = np.random.default_rng([seed, 0, 1])
        effects = sizes * (world.standard_normal((5, len(sizes))) + 0.7 * world.standard_normal(len(sizes)))
        means = 1 / (1 + np.exp(3.65 - relevant @ effects.T))

        if self.scaled:
            numbers = np.c_[(cart - 45) / 43, (age - 48.5) / 18, (income - 55_500) / 29_600, (hour - 11.5) / 6.9]
            contexts = np.c_[relevant[:, :-1], np.eye(4)[browser], numbers].tolist()
        else:
            columns = {
                "device": np.array(DEVICES)[device],
                "country": np.array(COUNTRIES)[country],
                "browser": np.array(BROWSERS)[browser],
                "returning": returning,
                "cart": cart.round(2),
                "age": age * 1.0,
                "income": income.round(),
                "hour": hour * 1.0,
            }
            rows = zip(*(column.tolist() for column in columns.values()), strict=True)
            contexts = [dict(zip(columns, row, strict=True)) for row in rows]
        return Visitors(list(map(request_with, contexts)), means, (rng.random(means.shape) < means) * 1.0)
