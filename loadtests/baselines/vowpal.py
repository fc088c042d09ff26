"""Vowpal Wabbit's SquareCB on the bare server. It stores nothing durably, which favours it."""

import itertools
import random

import orjson
from vowpalwabbit import Workspace

from loadtests.baselines import ARMS
from loadtests.baselines.bare import serving

OPTIONS = "--cb_explore_adf --squarecb --quadratic ca --quiet"
LEARNER = Workspace(OPTIONS)
ARM_LINES = [f"|a arm{arm}" for arm in range(ARMS)]
open_decisions: dict[int, tuple[str, int]] = {}
numbers = itertools.count()


def context_line(context: list | dict) -> str:
    named = context.items() if isinstance(context, dict) else enumerate(context)
    return "shared |c " + " ".join([f"x{k}={v}" if isinstance(v, str) else f"x{k}:{v:g}" for k, v in named])


def choose(request: bytes) -> bytes:
    line = context_line(orjson.loads(request)["context"])
    (arm,) = random.choices(range(ARMS), LEARNER.predict([line, *ARM_LINES]))
    number = next(numbers)
    open_decisions[number] = line, arm
    return b'{"decision_id":"%d","arm":"a%d"}' % (number, arm)


app = serving(choose)
