"""Recommends from a catalogue in which one article is replaced after every 100 readers."""

import random
from collections import Counter, defaultdict

from optimist.client import Client

SECTIONS = ["sport", "money", "travel"]
FAVOURITES = {"fan": "sport", "saver": "money"}  # unknown in real life

articles = [{"id": f"article-{n}", "features": {"section": SECTIONS[n % 3], "title": f"Story {n}"}} for n in range(30)]
shown = defaultdict(Counter)
with Client() as optimist:
    for visit in range(1000):
        reader, live = random.choice(list(FAVOURITES)), articles[visit // 100 :][:12]
        decision = optimist.choose("catalogue", context={"reader": reader}, actions=live, default=live[0]["id"])
        section = next(article["features"]["section"] for article in live if article["id"] == decision.arm)
        shown[reader][section] += 1
        if random.random() < (0.4 if section == FAVOURITES[reader] else 0.05):
            optimist.reward_later(decision)

for reader, sections in shown.items():
    print(f"Most shown to a {reader}: {sections.most_common(1)[0][0]}", dict(sections))
