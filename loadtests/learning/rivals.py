"""Other learners, on the simulator's problems. Each returns the regret of one run."""

import numpy as np

from optimist.offline.simulation.problems import Problem
from optimist.offline.simulation.simulator import VISITORS_AT_ONCE


def beta_thompson(tests: list[list[float]], decisions: int, *, window: int = 0, delay: float = 0, seed: int = 0):
    """Beta(1, 1) Thompson sampling, one decision at a time, on all tests at once.

    With a `window`, it learns each outcome that many decisions later, and misses the clicks that came after that.
    """
    rng, rows = np.random.default_rng(seed), np.arange(len(tests))
    rates = np.array([test + [np.nan] * (max(map(len, tests)) - len(test)) for test in tests])
    exists, best = ~np.isnan(rates), np.nanmax(rates, axis=1)
    in_time = 1 - np.exp(-window / delay) if delay else 1
    counts, samples, regret = np.ones((2, *rates.shape)), np.zeros(rates.shape), np.zeros(len(tests))
    played = np.zeros((window + 1, len(tests)), np.int16)
    for t in range(decisions):
        samples[exists] = rng.beta(counts[1][exists], counts[0][exists])
        played[t % len(played)] = arms = samples.argmax(axis=1)
        regret += best - rates[rows, arms]
        if t >= window:
            arms = played[(t - window) % len(played)]
            counts[(rng.random(len(tests)) < rates[rows, arms] * in_time).astype(int), rows, arms] += 1
    return regret


def _visitors(problem: Problem, decisions: int, seed: int):
    for start in range(0, decisions, VISITORS_AT_ONCE):
        batch = problem.visitors(start, min(VISITORS_AT_ONCE, decisions - start), seed)
        yield from zip((request.get("context") for request in batch.requests), batch.means, batch.rewards, strict=True)


def mabwiser(problem: Problem, decisions: int, seed: int) -> float:
    """LinUCB with α = 1 on lists, and Thompson sampling where there is no context."""
    from mabwiser.mab import MAB, LearningPolicy

    arms, regret, learner = list(range(len(problem.definition["arms"]))), 0.0, None
    for context, means, rewards in _visitors(problem, decisions, seed):
        contexts = context and [context]
        arm = learner.predict(contexts) if learner else 0
        if not learner:
            learner = MAB(arms, LearningPolicy.LinUCB() if context else LearningPolicy.ThompsonSampling(), seed=seed)
        learner.partial_fit([arm], [rewards[arm]], contexts)
        regret += means.max() - means[arm]
    return regret


def vowpal_wabbit(problem: Problem, decisions: int, seed: int) -> float:
    """SquareCB, with every product of context and arm."""
    from vowpalwabbit import Workspace

    from loadtests.baselines.vowpal import OPTIONS, context_line

    learner, rng, regret = Workspace(OPTIONS), np.random.default_rng(seed), 0.0
    lines = [f"|a arm{arm}" for arm in range(len(problem.definition["arms"]))]
    for context, means, rewards in _visitors(problem, decisions, seed):
        shared = context_line(context or [])
        probabilities = np.array(learner.predict([shared, *lines]))
        arm = rng.choice(len(lines), p=probabilities / probabilities.sum())
        label = f"0:{-rewards[arm]}:{probabilities[arm]} "
        learner.learn([shared, *(label * (place == arm) + line for place, line in enumerate(lines))])
        regret += means.max() - means[arm]
    learner.finish()
    return regret
