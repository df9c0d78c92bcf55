PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FROM ?= https://raw.githubusercontent.com/nbicecc/DNA_sequence_classification/a1653edf2318fb84ec06d63abfc48ef7396879ce/data/Nat-model-data.txt
NATURAL_SHA256 := 59244be9095657e59dedc51d69086e98e729b9607826944d7d4060925820287c

.PHONY: demo install test lint data bench sweep accuracy
.PRECIOUS: $(VENV)/.with-%

# Away from any models that were trained here.
demo: install
	@cd data && "$(abspath $(BIN))/dnaclass" compare --contest

install: $(VENV)/.installed

test: $(VENV)/.with-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

sweep: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.sweep $(ARGS)

accuracy: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

define FETCH
import hashlib, pathlib, sys, urllib.request
source, expected = sys.argv[1:]
try:
    is_address = "://" in source
    file = urllib.request.urlopen(source) if is_address else pathlib.Path(source).expanduser().open("rb")
    content = file.read()
except OSError as error:
    sys.exit(f"Cannot read {source}: {error}. Name a copy with FROM=path-or-URL.")
if hashlib.sha256(content).hexdigest() != expected:
    sys.exit(f"{source} is not the contest's Nat-model-data.txt: its SHA-256 differs.")
pathlib.Path("data/Nat-model-data.txt").write_bytes(content)
print("Wrote data/Nat-model-data.txt.")
endef
export FETCH FROM

data:
	@$(PYTHON) -c "$$FETCH" "$$FROM" $(NATURAL_SHA256)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@$(BIN)/python -m compileall -q dnaclass
	@touch $@

$(VENV)/.with-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
