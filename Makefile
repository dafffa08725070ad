PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench campaign lint format clean

demo: .venv/installed
	@$(BIN)/rimegate demo

test: .venv/installed-dev .venv/node_modules/lora-packet
	@.ci/need chromium:chromium curl:curl strace:strace mosquitto:mosquitto openssl:openssl systemd-analyze:systemd
	@.ci/unpack $(BIN) influxd:influxdb victoria-metrics:victoria-metrics promtool:prometheus
	$(BIN)/pytest -n 4

# rimegate runs from a default install, without the extras that the tests need.
bench: .venv/installed-dev .venv/peers/node_modules
	@.ci/need mosquitto:mosquitto
	$(PYTHON) -m venv .venv/default
	.venv/default/bin/pip install --quiet .
	$(BIN)/python -m bench.peers load rimegate node-red-outbox node-red-batched --runs 5
	$(BIN)/python -m bench.peers drain rimegate -n 7680 --quiet 1
	$(BIN)/python -m bench.peers drain rimegate -n 76800 --quiet 1
	$(BIN)/python bench/csv_import.py

campaign: .venv/installed-dev
	@.ci/need mosquitto:mosquitto strace:strace
	$(BIN)/python -m tests.campaign --faults 1000 --seed 1

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean:
	rm -rf .venv

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rimegate needs Python 3.11 or later")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/need :python3-venv
	$(PYTHON) -m venv .venv

.venv/peers/node_modules: | $(BIN)/pip
	@.ci/need npm:npm
	npm_config_nodedir=$$(node -p 'path.resolve(process.execPath, "../..")') \
	npm install --silent --no-save --no-package-lock --no-audit --no-fund --prefix .venv/peers node-red@4.1.18 better-sqlite3@12

# An independent LoRaWAN implementation, which plays a sensor in the tests.
.venv/node_modules/lora-packet: | $(BIN)/pip
	@.ci/need npm:npm
	npm install --silent --no-save --no-package-lock --no-audit --no-fund --prefix .venv lora-packet@0.9.3

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
