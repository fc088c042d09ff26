"""The console, in real Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness.caller import Caller
from tests.harness.servers import Service

MARKUP = '<img src=x onerror="window.ran=1"><b>bold</b>'
CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.fixture
def page():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Install Chromium, or name it in CHROMIUM.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_page(viewport={"width": 375, "height": 700})
        browser.close()


def test_an_operator_signs_in_creates_watches_pauses_and_pins(page, own_redis):
    expect.set_options(timeout=20_000)
    requested, crashes = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: crashes.append(error))
    with Service(redis_url=own_redis.url, admin_key="secret") as service:
        page.goto(service.url)
        for key, shown in [("wrong", "That key was not accepted."), ("secret", "No experiments yet")]:
            page.get_by_label("Key").fill(key)
            page.get_by_role("button", name="Continue").click()
            expect(page.get_by_text(shown)).to_be_visible()

        page.get_by_role("button", name="New experiment").click()
        page.get_by_label("Name").fill("hero")
        page.get_by_label("Arms").fill(f"plain\n{MARKUP}\nthird")
        page.get_by_label("Holdout").fill("50")
        page.get_by_role("button", name="Create").click()
        expect(page.get_by_text("Waiting for the first decision")).to_be_visible()

        hero = Caller(service.http, "hero")
        hero.put(**hero.get()["config"] | {"reward": {"window_s": 3}})
        for _ in range(3):
            hero.reward_many([d for d in hero.choose_many(300) if d["arm"] == MARKUP], [1] * 300)
        expect(page.locator("#verdict")).to_contain_text(f"“{MARKUP}” is the best")
        expect(page.locator("#figures")).to_contain_text("900")
        assert page.evaluate(
            "['traffic', 'means', 'regret'].every((id) => Chart.getChart(id).data.datasets[0].data.length)"
        )

        page.get_by_role("button", name="Pause plain").click()
        expect(page.get_by_role("button", name="Resume plain")).to_be_visible()
        page.get_by_role("button", name=f"Pin {MARKUP}").click()
        expect(page.locator(".badge", has_text="pinned")).to_be_visible()
        assert hero.choose()["reason"] == "pinned"
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

        page.get_by_text("All experiments").click()
        expect(page.get_by_text(f"Pinned to {MARKUP}")).to_be_visible()
        assert page.locator("main img, main b").count() == 0
        assert all(url.startswith(service.url) for url in requested)
        assert crashes == []
