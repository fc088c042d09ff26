"""Vowpal Wabbit's SquareCB for a catalogue, on the bare server. It stores nothing durably, which favours it."""

import itertools
import random

import orjson
from vowpalwabbit import Workspace

from loadtests.baselines.bare import serving


def workspace() -> Workspace:
    return Workspace("--cb_explore_adf --squarecb --gamma_scale 1000 --quadratic ca --bit_precision 22 --quiet")


def words(features: dict) -> str:
    """Numbers are scaled, and texts are split."""
    parts = []
    for name, value in features.items():
        if type(value) in (int, float):
            parts.append(f"{name}:{value / 100:.4f}")
        else:
            parts += [f"{name}={each}" for each in (value if type(value) is list else str(value).split())]
    return " ".join(parts)


def as_lines(request: dict) -> list[str]:
    actions = (f"|a id={each['id']} {words(each['features'])}" for each in request["actions"])
    return [f"shared |c {words(request['context'])}", *actions]


LEARNER, numbers = workspace(), itertools.count()
open_decisions: dict[str, tuple[list[str], int, float]] = {}


def respond(body: bytes) -> bytes:
    request = orjson.loads(body)
    if "reward" in request:
        lines, place, chance = open_decisions.pop(request["decision_id"])
        lines[1 + place] = f"0:{-request['reward']}:{chance} {lines[1 + place]}"
        LEARNER.learn(lines)
        return b'{"status":"applied"}'
    lines, number = as_lines(request), str(next(numbers))
    chances = LEARNER.predict(lines)
    (place,) = random.choices(range(len(chances)), chances)
    open_decisions[number] = lines, place, chances[place]
    return orjson.dumps({"decision_id": number, "arm": request["actions"][place]["id"]})


app = serving(respond)
