"""Clicks lost on changing catalogues, beside Vowpal Wabbit: `python -m loadtests.learning.catalogues`."""

from abc import ABC, abstractmethod

import numpy as np
import typer

from optimist.experiments.config import Config
from optimist.offline.local import PLAIN, LocalExperiment
from optimist.schema.requests import ChooseRequest
from optimist.schema.validation import parsed
from tests.harness.caller import Caller
from tests.harness.servers import Service, fresh_redis

BATCH = 100


class World(ABC):
    """Items with their true click rates, and the requests that offer them."""

    requests: int
    items: list[dict]

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.build(np.random.default_rng(seed))

    @abstractmethod
    def build(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def visit(self, rng: np.random.Generator, number: int) -> tuple[dict, np.ndarray, np.ndarray]:
        """A context, the places of the items on offer, and their rates."""

    def request(self, rng: np.random.Generator, number: int) -> tuple[dict, np.ndarray]:
        context, places, rates = self.visit(rng, number)
        return {"context": context, "actions": [self.items[place] for place in places]}, rates


def favourites(rng: np.random.Generator) -> np.ndarray:
    """Whether each of 32 segments loves each of 32 categories. Each loves four."""
    return rng.permuted(np.tile(np.arange(32) < 4, (32, 1)), axis=1)


class News(World):
    """Twenty articles at a time, of which one is replaced every 250 requests. The context does not matter."""

    requests = 24_000

    def build(self, rng):
        sections = rng.integers(6, size=1000)
        self.rates = np.minimum(0.025 * np.exp(rng.normal(0, 0.25, 6)[sections] + rng.normal(0, 0.6, 1000)), 0.2)
        self.items = [{"id": f"article-{n}", "features": {"section": f"s{s}"}} for n, s in enumerate(sections)]

    def visit(self, rng, number):
        places = number // 250 + np.arange(20)
        return {"mobile": bool(rng.integers(2))}, places, self.rates[places]


class BareIds(World):
    """A hundred items that have only an id, twenty at a time."""

    requests = 24_000

    def build(self, rng):
        self.rates = np.minimum(0.025 * np.exp(rng.normal(0, 0.65, 100)), 0.2)
        self.items = [{"id": f"item-{n}", "features": {}} for n in range(100)]

    def visit(self, rng, number):
        places = rng.permutation(100)[:20]
        return {"mobile": bool(rng.integers(2))}, places, self.rates[places]


class Tastes(World):
    """A segment clicks on 15% of the items in its favourite categories, and on 2% of the rest."""

    requests = 30_000

    def build(self, rng):
        self.rates = np.where(favourites(rng), 0.15, 0.02)
        self.items = [{"id": f"item-{n}", "features": {"category": f"c{n % 32}"}} for n in range(128)]

    def visit(self, rng, number):
        segment, places = rng.integers(32), rng.permutation(128)[:16]
        return {"segment": f"s{segment}"}, places, self.rates[segment, places % 32]


class Shop(World):
    """Two hundred products that turn over. Quality, author, price and category matter, and the rest is noise."""

    requests = 40_000

    def build(self, rng):
        self.categories, authors, prices = (
            rng.integers(32, size=1000),
            rng.integers(60, size=1000),
            rng.lognormal(3, 0.6, 1000),
        )
        merits = rng.normal(0, 0.5, 1000) + rng.normal(0, 0.3, 60)[authors] - 0.3 * np.log(prices / 20)
        self.rates, self.appeal, self.items = 0.018 * np.exp(merits), 1 + 3 * favourites(rng), []
        for n, (category, author, price) in enumerate(zip(self.categories, authors, prices.tolist(), strict=True)):
            words = {"tags": [f"t{tag}" for tag in rng.permutation(40)[:2]], "title": f"product {n} for use{category}"}
            features = {"category": f"c{category}", "author": f"a{author}", "price": round(price, 2)}
            self.items.append({"id": f"product-{n}", "features": features | words})

    def visit(self, rng, number):
        segment, age, device = rng.integers([0, 18, 0], [32, 70, 3]).tolist()
        places = number // 200 + rng.permutation(200)[:20]
        rates = np.minimum(self.rates[places] * self.appeal[segment, self.categories[places]], 0.5)
        return {"segment": f"s{segment}", "age": age, "device": f"d{device}"}, places, rates


class Uniform:
    """Each learner returns the place of its choice for every request of a batch, and is then told of the clicks."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def choose(self, requests):
        return [self.rng.integers(len(request["actions"])) for request in requests]

    def learn(self, clicks):
        pass


class InMemory:
    def __init__(self, seed):
        self.experiment = LocalExperiment(Config.model_validate({"policy": "linucb"}), np.random.default_rng(seed))
        self.now = 0

    def choose(self, requests):
        self.now += 1
        checked = self.experiment.validate([parsed(ChooseRequest, PLAIN | request) for request in requests])
        self.decisions = self.experiment.decide(self.now, checked)
        self.experiment.record(self.now, self.decisions)
        return [decision.arm for decision in self.decisions]

    def learn(self, clicks):
        if clicks.any():
            self.experiment.reward(self.now + 0.01, [(self.decisions[n], self.now, 1.0) for n in clicks.nonzero()[0]])


class OverHttp:
    def __init__(self, service, name):
        self.caller = Caller(service.http, name).put(policy="linucb")

    def choose(self, requests):
        self.decisions = self.caller.choose_many(requests)
        pairs = zip(requests, self.decisions, strict=True)
        return [[action["id"] for action in request["actions"]].index(decision["arm"]) for request, decision in pairs]

    def learn(self, clicks):
        self.caller.reward_many([self.decisions[n] for n in clicks.nonzero()[0]], [1] * len(clicks))


class VowpalWabbit:
    def __init__(self, seed):
        from loadtests.baselines import vowpal_catalogue

        self.as_lines = vowpal_catalogue.as_lines
        self.workspace, self.rng = vowpal_catalogue.workspace(), np.random.default_rng(seed)

    def choose(self, requests):
        self.examples = list(map(self.as_lines, requests))
        self.chances = [np.array(self.workspace.predict(lines)) for lines in self.examples]
        self.places = [self.rng.choice(len(each), p=each / each.sum()) for each in self.chances]
        return self.places

    def learn(self, clicks):
        for lines, chances, place, click in zip(self.examples, self.chances, self.places, clicks, strict=True):
            lines[1 + place] = f"0:{-int(click)}:{chances[place]} {lines[1 + place]}"
            self.workspace.learn(lines)


def regret(learner, world: World, count: int) -> float:
    """The clicks that are lost beside always showing the best item on offer."""
    rng, lost = np.random.default_rng([world.seed, 1]), 0.0
    for start in range(0, count, BATCH):
        requests, rates = zip(*(world.request(rng, number) for number in range(start, start + BATCH)), strict=True)
        earned = np.array(rates)[np.arange(BATCH), learner.choose(requests)]
        learner.learn(rng.random(BATCH) < earned)
        lost += np.max(rates, axis=1).sum() - earned.sum()
    return lost


def main(seeds: int = 10, first_seed: int = 0) -> None:
    ratios = []
    with fresh_redis() as redis, Service(redis_url=redis.url) as service:
        for kind in (News, BareIds, Tastes, Shop):
            runs = []
            for seed in range(first_seed, first_seed + seeds):
                ours = OverHttp(service, f"{kind.__name__}-{seed}")
                runs.append([regret(learner, kind(seed), kind.requests) for learner in (ours, VowpalWabbit(seed))])
                service.http.delete(ours.caller.path)
            means, errors = np.mean(runs, axis=0), np.std(runs, axis=0) / max(seeds - 1, 1) ** 0.5
            ratios.append(means[0] / means[1])
            figures = f"linucb {means[0]:.0f} ± {errors[0]:.0f}, Vowpal Wabbit {means[1]:.0f} ± {errors[1]:.0f}"
            print(f"{kind.__name__}: {figures}, ratio {ratios[-1]:.2f}", flush=True)
    print(f"Geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    typer.run(main)
