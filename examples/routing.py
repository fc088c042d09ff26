"""Routes each prompt to the language model that suits it, learning from the few that get rated."""

import asyncio
import random
from collections import Counter

from optimist.client import AsyncClient

routed = {"code": Counter(), "chat": Counter()}


def rating(model: str, task: str) -> int:
    """Unknown in real life."""
    return random.choice([4, 5] if model == {"code": "coder", "chat": "small"}[task] else [1, 2, 3])


async def user(optimist: AsyncClient) -> None:
    for _ in range(150):
        task = random.choice(["code", "chat"])
        features = {"task": task, "tokens": random.randint(10, 4000), "has_files": random.random() < 0.2}
        decision = await optimist.choose("routing", default="large", context=features)
        routed[task][decision.arm] += 1
        if random.random() < 0.2:
            optimist.reward_later(decision, rating(decision.arm, task))


async def main() -> None:
    async with AsyncClient() as optimist:
        await asyncio.gather(*(user(optimist) for _ in range(10)))
    for task, models in routed.items():
        print(f"Most used for {task}: {models.most_common(1)[0][0]}", dict(models))


asyncio.run(main())
