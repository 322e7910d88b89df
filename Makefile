# A thin front for Meson.

PREFIX ?= /usr/local
FUZZ_SECONDS ?= 60
BUILD = build
DIST = dist
VERSION = $(shell sed -n "s/^  version: '\(.*\)',$$/\1/p" meson.build)

# Not every shell expands the "~" in PREFIX=~/.local.
TARGET = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))

# Debian's pytest belongs to Debian's Python, which need not be the first on PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)

# Most tests wait more than they compute. But xdist's workers have threads, so they can't make the
# user namespace that anyone but root needs for a private network.
PYTEST = $(PYTHON) -m pytest $(if $(filter 0,$(shell id -u)),-n 3 --dist loadfile)
export PYTHON PYTEST

.PHONY: all demo test test-all test-supplies test-slow test-guest test-arm64 test-systems \
	test-systems-short bench compare fuzz install uninstall deb dist clean

# The order of prerequisites matters here. Ninja still builds in parallel.
.NOTPARALLEL:

all:
	@test -f build/build.ninja || { scripts/dependencies build && meson setup build; }
	@ninja -C build programs

demo: all
	@scripts/dependencies demo
	@scripts/demo build/hutch

test:
	@scripts/dependencies build test
	@$(MAKE) --no-print-directory all
	meson configure build -Dtests=enabled
	ninja -C build
	meson test -C build --no-rebuild --print-errorlogs
	HUTCH=build/hutch $(PYTEST) -m 'not slow and not extra'

# With all installed, a test that lacks a program fails instead of being skipped.
test-all: export HUTCH_TEST_COMPLETE = 1
test-all: test-supplies test
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target -f tests/passes.mk

test-supplies:
	@echo "These tests need servers, engines and other packages, which are named before any is installed."
	@echo "They also fetch a Debian root, four agents and the SDKs of MCP and E2B from npm, and Wasmer, into /var/tmp."
	@scripts/dependencies build test test-all
	@scripts/fixtures >/dev/null

test-slow: all
	@scripts/dependencies test test-all deb slow
	scripts/fixtures debian deb docker nomad kubernetes
	HUTCH=build/hutch HUTCH_TEST_ALL=1 $(PYTHON) -m pytest -m slow tests
	HUTCH_TEST_ALL=1 $(MAKE) --no-print-directory -f tests/passes.mk sanitized
	$(PYTHON) tests/stubs/check.py

test-guest: all
	@scripts/dependencies test test-all guest
	scripts/fixtures guest
	scripts/guest 6.1 tests/guest/stock
	scripts/guest 6.12 tests/guest/newer

test-arm64:
	@scripts/dependencies build arm64
	scripts/guest-arm64

SYSTEMS ?= debian13 ubuntu22
SYSTEM_TESTS = -m 'not slow' tests/e2e tests/cow tests/lasting tests/workspace tests/tiers
test-systems-short: SYSTEMS = debian13
test-systems-short: SYSTEM_TESTS = tests/tiers/test_conformance.py -k 'workspace_arrives or moved'

test-systems test-systems-short:
	@scripts/dependencies systems
	for system in $(SYSTEMS); do \
		scripts/system $$system python3 -m pytest $(SYSTEM_TESTS) || exit; \
	done

bench: all
	@scripts/dependencies bench
	$(PYTHON) bench/bench.py build/hutch
	$(PYTHON) bench/start_options.py build/hutch
	$(PYTHON) bench/workspace.py build/hutch
	$(PYTHON) bench/network.py build/hutch
	$(PYTHON) bench/cow.py build/hutch
	$(PYTHON) bench/lasting.py build/hutch
	$(PYTHON) bench/snapshots.py build/hutch
	$(PYTHON) bench/sudo.py build/hutch
	$(PYTHON) bench/tiers.py build/hutch
	$(PYTHON) bench/mcp.py build/hutch
	$(PYTHON) bench/prepared.py build/hutch
	$(PYTHON) bench/batch.py build/hutch
	$(PYTHON) bench/serve.py build/hutch

compare: all
	@scripts/dependencies compare
	$(PYTHON) bench/compare.py build/hutch "$(ONLY)"

fuzz:
	@scripts/dependencies build fuzz
	test -f build-fuzz/build.ninja || CC=clang meson setup build-fuzz -Dfuzzers=true \
		-Dtests=disabled -Db_sanitize=address,undefined -Db_lundef=false
	ninja -C build-fuzz
	scripts/fuzz build-fuzz $(FUZZ_SECONDS) $(ONLY)

install: all
	$(PYTHON) packaging/install.py install "$(BUILD)" "$(TARGET)"

uninstall: all
	$(PYTHON) packaging/install.py uninstall "$(BUILD)" "$(TARGET)"

deb: all
	@scripts/dependencies deb
	packaging/deb/build "$(BUILD)" $(VERSION) "$(DIST)"

dist:
	@test -e .git || { echo "make dist packs the last commit, so it needs a git clone." >&2; exit 1; }
	@git diff --quiet HEAD || echo "Changes that are not committed are left out." >&2
	mkdir -p "$(DIST)"
	git -c tar.umask=022 archive --prefix=hutch-$(VERSION)/ -o "$(DIST)/hutch-$(VERSION).tar.gz" HEAD

clean:
	rm -rf build build-sanitized build-fuzz build-arm64
