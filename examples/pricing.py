"""Prices that stay the same on refresh, with revenue as the reward."""

import random
from collections import Counter

from optimist.client import Client

BUY_RATES = {9: 0.3, 29: 0.3, 49: 0.03}  # unknown in real life

quoted = Counter()
with Client() as optimist:

    def price_for(user: str) -> int:
        return optimist.choose("pricing", unit=user, default="low", default_value={"price": 9}).value["price"]

    for _ in range(3000):
        user = f"user-{random.getrandbits(64)}"
        price = price_for(user)
        quoted[price] += 1
        if random.random() < BUY_RATES[price]:
            paid = price_for(user)  # the same again, at checkout
            # Checkout knows the user and the order, but not the decision. The order's id makes a repeat harmless.
            optimist.reward(experiment="pricing", unit=user, reward=paid, reward_id=f"order-of-{user}")

print(f"Most quoted: ${quoted.most_common(1)[0][0]}", dict(quoted))
