import subprocess
import sys

import pytest

from tests.harness.caller import Caller
from tests.harness.servers import Service

# Much that fits the schema is rightly refused, such as a default arm that is not among the arms.
SETTINGS = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", 400, 404, 409, 410, 412, 422]
"""


@pytest.mark.long
def test_schemathesis_finds_no_crash_or_breach(own_redis, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    with Service(redis_url=own_redis.url, admin_key="key") as service:
        Caller(service.http, "hero").put(arms=["a", "b"])
        Caller(service.http, "offers").put(arms=["a", "b"], policy="linucb")
        options = ["--checks=all", "--max-examples=15", "--seed=1", "--generation-database=none", "--no-color"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", *options]
        run = subprocess.run(
            [*command, "-H", "X-API-Key: key", "-H", "Authorization: Bearer key"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout[-8000:] + run.stderr
        assert "Traceback" not in service.output


def test_the_hot_routes_are_documented_with_examples(service):
    document = service.http.get("/openapi.json").json()
    for path, request, answer in [("/choose", "ChooseRequest", "Decision"), ("/reward", "RewardRequest", "Outcome")]:
        assert request in str(document["paths"][path]["post"]["requestBody"])
        assert request in str(document["paths"][f"{path}/batch"]["post"]["requestBody"])
        assert answer in str(document["paths"][path]["post"]["responses"]["200"])
        assert document["components"]["schemas"][request]["examples"]
        assert document["components"]["schemas"][answer]["examples"]
