# A thin front for Meson.

PREFIX ?= /usr/local
FUZZ_SECONDS ?= 60
BUILD = build

# Not every shell expands the "~" in PREFIX=~/.local.
TARGET = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))

# Debian's pytest belongs to Debian's Python, which need not be the first on PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)

# Most tests wait more than they compute.
PYTEST = $(PYTHON) -m pytest -n 3 --dist loadfile

.PHONY: all demo test test-slow test-guest bench fuzz install uninstall clean

all:
	@test -f build/build.ninja || { scripts/dependencies build && meson setup build; }
	@ninja -C build programs

demo: all
	@scripts/dependencies demo
	@scripts/demo build/hutch

test:
	@scripts/dependencies build test
	@$(MAKE) --no-print-directory all
	scripts/fixtures
	meson configure build -Dtests=enabled
	test -f build-sanitized/build.ninja || \
		meson setup build-sanitized -Dtests=enabled -Db_sanitize=address,undefined -Doptimization=g
	ninja -C build
	ninja -C build-sanitized
	meson test -C build --no-rebuild --print-errorlogs
	meson test -C build-sanitized --no-rebuild --print-errorlogs
	HUTCH=build/hutch $(PYTEST) tests
	HUTCH=build-sanitized/hutch $(PYTEST) tests

test-slow: all
	@scripts/dependencies test
	scripts/fixtures docker nomad
	HUTCH=build/hutch HUTCH_TEST_ALL=1 $(PYTHON) -m pytest -m slow tests

test-guest: all
	@scripts/dependencies test guest
	scripts/fixtures guest
	scripts/guest 6.1 tests/guest/stock
	scripts/guest 6.12 tests/guest/newer

bench: all
	@scripts/dependencies bench
	$(PYTHON) bench/bench.py build/hutch
	$(PYTHON) bench/network.py build/hutch
	$(PYTHON) bench/cow.py build/hutch
	$(PYTHON) bench/lasting.py build/hutch
	$(PYTHON) bench/tiers.py build/hutch
	$(PYTHON) bench/mcp.py build/hutch
	$(PYTHON) bench/batch.py build/hutch

fuzz:
	@scripts/dependencies build fuzz
	test -f build-fuzz/build.ninja || CC=clang meson setup build-fuzz -Dfuzzers=true \
		-Dtests=disabled -Db_sanitize=address,undefined -Db_lundef=false
	ninja -C build-fuzz
	scripts/fuzz build-fuzz $(FUZZ_SECONDS)

install: all
	install -D -m 755 $(BUILD)/hutch "$(TARGET)/bin/hutch"
	install -D -m 755 -t "$(TARGET)/libexec/hutch" $(BUILD)/hutch-broker $(BUILD)/hutch-review \
		$(BUILD)/hutch-image $(BUILD)/hutch-sudo $(BUILD)/hutch-engine $(BUILD)/hutch-guest $(BUILD)/hutch-shim.so \
		$(BUILD)/hutch-wasm $(BUILD)/hutch-mcp $(BUILD)/hutch-batch
	install -D -m 644 -t "$(TARGET)/include" include/hutch.h
	install -D -m 644 -t "$(TARGET)/lib/pkgconfig" $(BUILD)/hutch.pc
	install -m 755 $(BUILD)/libhutch.so.0 "$(TARGET)/lib"
	ln -sf libhutch.so.0 "$(TARGET)/lib/libhutch.so"
	install -D -m 644 -t "$(TARGET)/share/hutch" schema/hutch.schema.json packaging/hutch.apparmor
	install -D -m 644 -t "$(TARGET)/share/doc/hutch" README.md LICENSE
	install -D -m 644 -t "$(TARGET)/share/doc/hutch/docs" docs/*.md

uninstall:
	rm -f "$(TARGET)/bin/hutch" "$(TARGET)/include/hutch.h" "$(TARGET)/lib/pkgconfig/hutch.pc" \
		"$(TARGET)/lib/libhutch.so" "$(TARGET)/lib/libhutch.so.0"
	rm -rf "$(TARGET)/libexec/hutch" "$(TARGET)/share/hutch" "$(TARGET)/share/doc/hutch"

clean:
	rm -rf build build-sanitized build-fuzz
