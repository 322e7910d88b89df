"""run_code and its contexts."""

import subprocess

import hutch
import pytest
from harness import PATIENCE_S
from python_support import TIMEOUTS_S


def test_state_results_and_errors(sandbox):
    sandbox.write("number", "41")
    first = sandbox.run_code("import os, sys; x = int(open('number').read()); print('out')")
    assert (first.ok, first.stdout, first.text) == (True, "out\n", None)
    assert sandbox.run_code("x + int(os.environ['N'])", env={"N": 1}).text == "42"

    failed = sandbox.run_code("print('why', file=sys.stderr); x / 0")
    assert (failed.ok, failed.stderr, failed.error.name) == (False, "why\n", "ZeroDivisionError")
    assert "x / 0" in failed.error.traceback

    for seconds in TIMEOUTS_S:
        late = sandbox.run_code("import time; print('so far'); time.sleep(600)", timeout=seconds)
        if late.stdout:
            break
    assert (late.stdout, late.error.name) == ("so far\n", "Timeout")
    with pytest.raises(hutch.SizeLimitError):
        sandbox.run_code("print('x' * 5000)", max_output=1000)
    assert sandbox.run_code("x").text == "41"


def test_contexts(sandbox):
    other = sandbox.create_context(cwd="/tmp")
    assert other in sandbox.list_contexts()
    assert sandbox.run_code("import os; y = os.getcwd(); y", context=other).text == "/tmp"
    assert sandbox.run_code("y").error.name == "NameError"
    sandbox.restart_context(other)
    assert sandbox.run_code("y", context=other.id).error.name == "NameError"
    sandbox.remove_context(other)
    with pytest.raises(hutch.Error, match="no context") as caught:
        sandbox.run_code("1", context=other)
    assert caught.value.code == "not-found"
    assert sandbox.run_code("z=$((6 * 7))", language="bash").ok
    assert sandbox.run_code("echo $z", language="sh").stdout == "42\n"

    sandbox.run_code("y = 1")
    sandbox.snapshot("now")
    sandbox.restore("now")
    assert sandbox.run_code("y").error.name == "NameError"


def test_code_that_ignores_its_timeout_can_be_ended(host):
    with hutch.Sandbox(no_workspace=True) as box:
        deaf = "import signal; signal.signal(2, signal.SIG_IGN); print('deaf'); signal.pause()"
        for seconds in TIMEOUTS_S:
            late = box.run_code(deaf, timeout=seconds)
            box.restart_context()
            if late.stdout:
                break
        assert (late.stdout, late.error.name) == ("deaf\n", "Timeout")
        assert box.run_code("signal", timeout=PATIENCE_S).error.name == "NameError"


def test_limits_are_named(host):
    hog = "data = b'x' * (200 << 20)"
    with hutch.Sandbox(no_workspace=True, memory="64M") as box:
        if box.run(["python3", "-c", hog]).outcome != "out-of-memory":
            pytest.skip("the kernel doesn't enforce --memory here")
        assert box.start(["python3", "-c", hog]).wait().outcome == "out-of-memory"
        assert "out of memory" in box.run_code(hog).stderr


@pytest.mark.costly
def test_tables_and_plots(host):
    probe = subprocess.run(["python3", "-c", "import matplotlib, pandas"], capture_output=True)
    if probe.returncode:
        pytest.skip("the system's Python lacks matplotlib or pandas")
    code = "import pandas; frame = pandas.DataFrame({'a': [1, 2]}); frame.plot(); frame"
    with hutch.Sandbox(no_workspace=True) as box:
        results = box.run_code(code).results
    assert [one.table for one in results if one.is_main] == [{"a": [1, 2]}]
    [plot] = [one for one in results if one.png]
    assert (plot.png[:4], plot.chart["type"]) == (b"\x89PNG", "line")
