"""A headline test that reports only clicks."""

import random
from collections import Counter

from optimist.client import Client

CLICK_RATES = {"Ten tips": 0.05, "How we did it": 0.25, "Read this": 0.08}  # unknown in real life

shown = Counter()
with Client() as optimist:
    for _ in range(3000):
        decision = optimist.choose("headline", default="Ten tips")
        shown[decision.arm] += 1
        if random.random() < CLICK_RATES[decision.arm]:
            optimist.reward_later(decision)  # a visitor who does not click needs no call

print(f"Most shown: {shown.most_common(1)[0][0]}", dict(shown))
