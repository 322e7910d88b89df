# What `make test-all` adds to `make test`. Tests mostly wait, so two of these run side by side.

.PHONY: passes extra sanitized stubs systems
passes: sanitized extra stubs systems

extra:
	HUTCH=build/hutch $(PYTEST) -m 'not slow and extra'

sanitized:
	test -f build-sanitized/build.ninja || \
		meson setup build-sanitized -Dtests=enabled -Db_sanitize=address,undefined -Doptimization=g
	ninja -C build-sanitized
	meson test -C build-sanitized --no-rebuild --print-errorlogs
	HUTCH=build-sanitized/hutch $(PYTEST)

stubs:
	$(PYTHON) tests/stubs/check.py --one-in=8

systems:
	[ "$$(id -u)" != 0 ] || $(MAKE) --no-print-directory test-systems-short
