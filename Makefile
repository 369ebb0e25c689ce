PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

.PHONY: setup demo test test-all test-lowest lint

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable '.[dev,export,serve,tensorboard]'
	@$(BIN)/python -c 'import cv2' 2>/dev/null || \
	  { echo 'OpenCV needs libGL and glib: apt-get install libgl1 libglib2.0-0'; exit 1; }
	@touch $@

demo: setup
	$(BIN)/part-mm demo
	@echo "Open $$(ls -t work_dirs/demo*/report.html | head -n 1) in a browser."

test: setup
	$(PYTEST) -m "not slow"

test-all: setup
	$(PYTEST)

# The oldest version of each library that we declare. The test tools come after, at their newest.
test-lowest: setup
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[export,serve,tensorboard]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) pytest pytest-xdist hypothesis selenium httpx openpyxl
	$(subst $(BIN),$(LOWEST)/bin,$(PYTEST)) -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
