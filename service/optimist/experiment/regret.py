"""Stand-ins for regret, whose true value is unknown in production. All are in reward units."""

from dataclasses import dataclass

import numpy as np

from optimist.experiment.model import Model


@dataclass(frozen=True, slots=True)
class Regret:
    estimated: float
    optimism: float  # twice the bonus of every chosen arm: a bound where `theory` is, else an estimate
    theory: float | None  # only for policies with a proven bound


def regret_of(model: Model) -> Regret:
    config, tally = model.definition.config, model.tally
    if model.space:
        # Comparing arms by their overall means would read correct personalisation as regret.
        estimated = tally.gap_sum
    else:
        means = tally.means(config.reward.missing == "zero")
        estimated = float(np.nansum(tally.decisions * (np.fmax.reduce(means, initial=-np.inf) - means)))
    # The proofs assume that the policy makes every choice, on all the evidence.
    proven = not config.holdout and not config.half_life_s
    theory = config.policy.regret_bound(model.evidence, len(model.names)) if proven else None
    return Regret(estimated, 2 * tally.bonus_sum, theory)
