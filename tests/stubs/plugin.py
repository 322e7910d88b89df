"""Has pytest expect each test to fail against a stub, unless reasons.py says why it passes."""

import contextlib
import os
import signal
import zlib

import pytest
from harness import Box
from selection import named
from stubs.reasons import PASS_REFUSED, PASS_UNCONFINED

STUB = os.environ["HUTCH_STUB"]

# A test that waits for what a stub will never do fails after this long.
PATIENCE_S = 3


def pytest_addoption(parser):
    parser.addoption(
        "--one-in", type=int, default=1, help="sample the tests, before users are chosen"
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    reasons = [*PASS_REFUSED.values(), *(PASS_UNCONFINED.values() if STUB == "unconfined" else [])]
    explained = named(items, " ".join(reasons), config)
    yield

    # No test reaches hutch without that fixture.
    items[:] = [item for item in items if "scratch" in item.fixturenames]
    one_in = config.getoption("one_in")
    items[:] = [item for item in items if zlib.crc32(item.nodeid.encode()) % one_in == 0]
    for item in items:
        # No reason holds on the wasm tier, since no stub can run a WebAssembly module.
        if item in explained and not item.name.endswith("wasm]"):
            continue
        item.add_marker(pytest.mark.xfail(strict=True, reason="it passes against the stub"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it waited in vain"))
    if item.get_closest_marker("xfail"):
        signal.setitimer(signal.ITIMER_REAL, PATIENCE_S, 1)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)

    # No sandbox ends what the test has started.
    for box in item.funcargs.values():
        for pid in set(box.survivors()) - {os.getpid()} if isinstance(box, Box) else []:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("failed"):
        if "XPASS" in report.longreprtext:
            advice = "passes against the stub. Mend it, or say why in tests/stubs/reasons.py"
        else:
            advice = "fails against the stub, so its entry in tests/stubs/reasons.py is stale"
        terminalreporter.write_line(f"{report.nodeid} {advice}", red=True)
