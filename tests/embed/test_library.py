"""libhutch, as `make install` leaves it."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import IS_SANITIZED, finish

TOP = Path(__file__).resolve().parents[2]


def output_of(*argv, **how):
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE, **how).stdout


@pytest.fixture(scope="module")
def prefix(scratch):
    folder = scratch / "prefix"
    build = Path(os.environ.get("HUTCH", "build/hutch")).resolve().parent
    output_of("make", "-C", TOP, "-o", "all", "install", f"PREFIX={folder}", f"BUILD={build}")
    return folder


def build(prefix, source):
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "hutch", env=env).split()
    flags += ["-fsanitize=address,undefined"] * IS_SANITIZED
    program = prefix / source.stem
    output_of("cc", "-D_GNU_SOURCE", source, "-o", program, *flags, f"-Wl,-rpath,{prefix}/lib")
    return program


@pytest.fixture(scope="module")
def caller(prefix):
    return build(prefix, TOP / "tests/embed/caller.c")


def test_the_example_builds_against_the_installed_copy(box, prefix):
    example = build(prefix, TOP / "examples/embed.c")
    box.write("~/key")
    done = finish(box.spawn([example, "sh", "-c", "echo hello; cat ~/key"]))
    assert (done.code, done.out) == (1, "hello\nexited with status 1\n")
    assert "No such file" in done.err
    assert "hutch: " in finish(box.spawn([example, "no-such-program"])).err


def test_it_exports_the_header_and_nothing_else(prefix):
    library = prefix / "lib/libhutch.so"
    declared = re.findall(r"^\w.*\b(hutch_\w+)\(", (prefix / "include/hutch.h").read_text(), re.M)
    exported = re.findall(r" [TDBR] (\S+)", output_of("nm", "-D", "--defined-only", library))
    assert sorted(exported) == sorted(f"{name}@@HUTCH_0" for name in declared)
    assert "[libhutch.so.0]" in output_of("readelf", "-d", library)
    used = set(re.findall(r" U (\w+)", output_of("nm", "-D", library)))
    assert not used & {"exit", "signal", "sigaction", "sigprocmask", "puts", "stderr", "stdout"}


@pytest.mark.parametrize(
    "case", ["results", "mistakes", "streams", "cancelling", "unread", "threads", "codes"]
)
def test_a_caller(box, caller, case):
    done = finish(box.spawn([caller, case]))
    assert (done.code, done.out, done.err) == (0, "", ""), done.err
    assert not box.path("ran").exists()


def test_a_run_ends_with_its_caller(box, caller):
    assert finish(box.spawn([caller, "death"])).code == -signal.SIGKILL

    # Far less than the time for which the command sleeps.
    deadline = time.monotonic() + 30
    while box.survivors():
        assert time.monotonic() < deadline
        time.sleep(0.01)
