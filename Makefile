# Every target sets up what it needs: a virtual environment in .venv and, if it is missing, Redis.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(shell command -v python$(PYTHON_VERSION) || echo python3)
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin
BIN := .venv/bin
# Container images often set this, and then each of the hundreds of processes that the tests start compiles the source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-long lint check-install check-deploy check-servers check-topologies check-oldest check-clients chaos bench up lock redis

run: .venv/service redis
	$(BIN)/optimist serve $(ARGS)

demo: .venv/service redis
	$(BIN)/optimist demo $(ARGS)

test: .venv/dev redis
	$(BIN)/pytest -n 3 --dist worksteal -m "not long" $(ARGS)

test-long: .venv/dev redis
	$(BIN)/pytest -n 3 --dist worksteal -m long $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# A wheel, and an install from the git URL, must each serve from outside the checkout.
check-install: .venv/dev redis
	$(BIN)/python -m tests.harness.install_check

check-deploy: .venv/dev redis
	@deploy/require prometheus && deploy/require promtool prometheus
	@deploy/require helm kubernetes-helm && deploy/require docker-compose
	$(BIN)/pytest deploy/test_deploy.py

# The storage tests again, on conda-forge's current Redis and Valkey.
check-servers: .venv/dev
	@for server in redis-server valkey-server; do \
		[ -d .tools/$$server ] || micromamba create -q -y -p $(CURDIR)/.tools/$$server -c conda-forge $$server >/dev/null; \
		export REDIS_SERVER=$(CURDIR)/.tools/$$server/bin/$$server; \
		$$REDIS_SERVER --version && $(BIN)/pytest -n 2 tests/storage || exit 1; \
	done

check-topologies: .venv/dev redis
	$(BIN)/pytest -n 2 tests/storage tests/api --topology cluster
	$(BIN)/pytest -n 2 tests/storage tests/api --topology sentinel

# The API's and the commands' tests, on the oldest version of each dependency that pyproject.toml allows.
check-oldest: .venv/dev redis
	$(BIN)/uv pip install -q --reinstall --resolution lowest-direct --target .tools/oldest -r pyproject.toml
	PYTHONPATH=$(CURDIR)/.tools/oldest $(BIN)/pytest -n 3 -m "not long" -W default tests/api tests/tools tests/evidence/test_log.py

# The recipes for Node and for browsers, and Java's default HTTP client.
check-clients: .venv/dev redis
	@deploy/require node nodejs && deploy/require npm && deploy/require java default-jdk-headless
	cd examples/openfeature && npm install --silent --no-package-lock && npm run --silent build
	$(BIN)/pytest tests/harness/clients_check.py

chaos: .venv/dev redis
	$(BIN)/python -m loadtests.faults.chaos $(ARGS)

up: .env
	docker compose up --build --detach

.env:
	@umask 077; for name in REDIS_PASSWORD OPTIMIST_ADMIN_KEY OPTIMIST_APP_KEY OPTIMIST_READ_KEY GRAFANA_PASSWORD; do \
		echo "$$name=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(24))')"; done > $@

bench: .venv/bench redis
	@deploy/require wrk
	$(BIN)/python -m loadtests.speed.peers
	$(BIN)/python -m loadtests.speed.interfaces
	$(BIN)/python -m loadtests.speed.scale
	$(BIN)/python -m loadtests.speed.fairness
	$(BIN)/python -m loadtests.speed.release

lock: .venv/dev
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --universal --upgrade --python-version $(PYTHON_VERSION) \
		--no-header --no-annotate -o constraints.txt

redis:
	@command -v valkey-server >/dev/null || deploy/require redis-server

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Python 3.14 or later is needed: pass PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/service: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/dev .venv/bench: .venv/%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,$*]'
	@touch $@ .venv/service
