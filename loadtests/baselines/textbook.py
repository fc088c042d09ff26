"""The usual design: FastAPI handlers that read and write Redis on every request.

Two rewards for one arm can overwrite each other here. Leaving that unsolved favours it.
"""

import math
import os
import secrets

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from redis.asyncio import BlockingConnectionPool, Redis

from loadtests.baselines import ARMS

app = FastAPI()
db = Redis.from_pool(BlockingConnectionPool.from_url(os.environ["REDIS_URL"], max_connections=128))
ARM_FIELDS = [b"%d" % arm for arm in range(ARMS)]


class Choice(BaseModel):
    experiment: str
    context: list[float] | None = None


class Feedback(BaseModel):
    experiment: str
    decision_id: str
    reward: float


def ridge(stored: bytes | None, size: int) -> np.ndarray:
    """Σ⁻¹, with b as one more row."""
    return np.frombuffer(stored).reshape(size + 1, size) if stored else np.eye(size + 1, size)


async def ucb1(experiment: str) -> int:
    totals = await db.hgetall(experiment)
    pulls = [float(totals.get(b"pulls" + arm, 1e-9)) for arm in ARM_FIELDS]
    confidence = 2 * math.log(2 + sum(pulls))
    return max(
        range(ARMS),
        key=lambda k: float(totals.get(b"sum" + ARM_FIELDS[k], 0)) / pulls[k] + math.sqrt(confidence / pulls[k]),
    )


async def linucb(experiment: str, x: np.ndarray) -> int:
    blank = np.eye(len(x) + 1, len(x)).tobytes()
    stored = b"".join([arm or blank for arm in await db.hmget(experiment, ARM_FIELDS)])
    ridges = np.frombuffer(stored).reshape(ARMS, len(x) + 1, len(x))
    pulls = ridges[:, :-1] @ x
    return int(np.argmax(np.vecdot(pulls, ridges[:, -1]) + np.sqrt(abs(pulls @ x))))


@app.post("/choose")
async def choose(choice: Choice):
    x = np.array(choice.context or [])
    arm = await (linucb(choice.experiment, x) if x.size else ucb1(choice.experiment))
    decision_id = secrets.token_hex(16)
    await db.set(decision_id, ARM_FIELDS[arm] + x.tobytes(), ex=3600)
    return {"decision_id": decision_id, "arm": f"a{arm}"}


@app.post("/reward")
async def reward(feedback: Feedback):
    decision = await db.getdel(feedback.decision_id)
    arm, x = decision[:1], np.frombuffer(decision, offset=1)
    if x.size:
        state = ridge(await db.hget(feedback.experiment, arm), len(x)).copy()
        pull = state[:-1] @ x
        state[:-1] -= pull[:, None] * (pull / (1 + pull @ x))
        state[-1] += feedback.reward * x
        await db.hset(feedback.experiment, arm, state.tobytes())
    else:
        both = db.pipeline(transaction=False)
        both.hincrby(feedback.experiment, b"pulls" + arm)
        both.hincrbyfloat(feedback.experiment, b"sum" + arm, feedback.reward)
        await both.execute()
    return {"status": "applied"}
