import httpx
import pytest

from tests.harness.helpers import refusal
from tests.harness.servers import Service

CHOICE = {"experiment": "guarded"}


@pytest.fixture(scope="module")
def guarded(redis):
    with Service(redis_url=redis.url, admin_key="admin-new, admin-old", app_key="app-k", read_key="read-k") as service:
        service.http.put("/experiments/guarded", json={"arms": ["a"]})
        with httpx.Client(base_url=service.url, trust_env=False) as http:
            yield http
        service.http.delete("/experiments/guarded")
        assert "admin-" not in service.output


@pytest.mark.parametrize(
    ("key", "statuses"),
    [
        ("admin-new", [200, 200, 200, 200, 200]),
        ("admin-old", [200, 200, 200, 200, 200]),
        ("app-k", [200, 200, 403, 403, 403]),
        ("read-k", [403, 403, 200, 200, 403]),
        ("wrong-key", [401] * 5),
    ],
)
@pytest.mark.parametrize("header", [("Authorization", "Bearer {}"), ("X-API-Key", "{}")])
def test_each_key_opens_its_own_routes(guarded, key, statuses, header):
    headers = {header[0]: header[1].format(key)}
    responses = [
        guarded.post("/choose", json=CHOICE, headers=headers),
        guarded.post("/reward/batch", json={"requests": []}, headers=headers),
        guarded.get("/experiments", headers=headers),
        guarded.get("/metrics", headers=headers),
        guarded.put("/experiments/guarded", json={"arms": ["a"]}, headers=headers),
    ]
    assert [response.status_code for response in responses] == statuses
    assert not any(key in response.text for response in responses)


def test_health_and_docs_need_no_key(guarded):
    assert [guarded.get(path).status_code for path in ("/healthz", "/readyz", "/docs", "/openapi.json")] == [200] * 4
    assert "Bearer" in refusal(guarded.post("/choose", json=CHOICE), 401)
    refusal(guarded.post("/choose", json=CHOICE, headers={"X-API-Key": ""}), 401)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Host": "rebound.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_without_keys_a_foreign_page_cannot_call_through_the_browser(experiment, headers):
    http = experiment.put(arms=["a"]).http
    refusal(http.post("/choose", json={"experiment": experiment.name}, headers=headers), 403)
    refusal(http.get("/experiments", headers=headers), 403)
    refusal(http.delete(experiment.path, headers=headers), 403)
    assert experiment.get()["decisions"] == 0


def test_without_keys_its_own_pages_can(service):
    host = f"localhost:{service.port}"
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert service.http.get("/experiments", headers=headers).status_code == 200
