"""Tests run as root and as an ordinary user, in a scratch home and environment."""

import os
import re
import shutil
import subprocess
import tempfile
import zlib
from pathlib import Path

import island
import pytest
from harness import IS_SANITIZED, IS_THOROUGH, Box, need
from selection import EXTRA, FIXTURE_NEEDS, NEEDS, named
from terminal import Terminal

# No account needs to exist for it.
ORDINARY_UID = 54321
RANGED_UID = 54323


def without_user(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    user = given.get("box") or given.get("any_box")
    return re.sub(rf"(?<=[\[-]){user}(?=[\]-])", "", item.nodeid, count=1) if user else item.nodeid


def is_sanitized_too(key, item):
    """A fixed sample, with more of the network's. The unit tests all run under the sanitizers."""
    one_in = 4 if item.nodeid.startswith("tests/network/") else 6
    return not item.get_closest_marker("costly") and zlib.crc32(key.encode()) // 6 % one_in == 0


def choose_users(key, same):
    """Gives a test one of its users, and the next under the sanitizers. Those of e2e keep all."""
    if "HUTCH_STUB" in os.environ:
        return same[1:2] or same
    if IS_SANITIZED and not is_sanitized_too(key, same[0]):
        return []
    if os.geteuid() != 0 or (same[0].nodeid.startswith("tests/e2e/") and not IS_SANITIZED):
        return same
    return [same[(zlib.crc32(key.encode()) + IS_SANITIZED) % len(same)]]


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    extra = named(items, EXTRA, config)
    for item in items:
        if item in extra or "fixtures" in item.fixturenames or item.get_closest_marker("costly"):
            item.add_marker("extra")
    for program, names in NEEDS.items():
        for item in named(items, names, config):
            item.add_marker(pytest.mark.needs(program))
    yield
    if IS_THOROUGH:
        return
    variants = {}
    for item in items:
        variants.setdefault(without_user(item), []).append(item)
    chosen = {item for key, same in variants.items() for item in choose_users(key, same)}
    items[:] = [item for item in items if item in chosen]


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        need(*marker.args)
    need(*(FIXTURE_NEEDS[name] for name in item.fixturenames if name in FIXTURE_NEEDS))


@pytest.fixture(scope="session")
def scratch():
    # Not /tmp, which is often a tmpfs: the disk and rate limits need a real disk.
    top = Path(tempfile.mkdtemp(prefix="hutch-test.", dir="/var/tmp")).resolve()
    top.chmod(0o755)
    hutch = Path(os.environ.get("HUTCH", "build/hutch"))
    for program in [hutch, *hutch.parent.glob("hutch-*")]:
        if program.is_file():
            Path(shutil.copy(program, top)).chmod(0o755)
    yield top
    subprocess.run(["chmod", "-Rf", "u+rwX", top], check=False)
    if subprocess.run(["rm", "-rf", top], capture_output=True).returncode != 0:
        # What is left belongs to this user's subordinate ids.
        subprocess.run(["unshare", "--map-auto", "--map-root-user", "rm", "-rf", top], check=True)


@pytest.fixture(scope="session")
def fixtures():
    folder = Path(os.environ.get("HUTCH_FIXTURES", f"/var/tmp/hutch-fixtures-{os.geteuid()}"))
    if not folder.is_dir():
        pytest.skip("needs what `make test-all` fetches")
    return folder


def make_box(scratch, who):
    if who == "root" and os.geteuid() != 0:
        pytest.skip("needs root: run `sudo make test`")
    uid = os.geteuid() or {"root": 0, "user": ORDINARY_UID, "subids": RANGED_UID}[who]
    box = Box(scratch / "hutch", Path(tempfile.mkdtemp(dir=scratch)), uid)
    yield box
    box.end_processes()


@pytest.fixture(params=["root", "user"])
def box(request, scratch):
    yield from make_box(scratch, request.param)


@pytest.fixture(params=["root", "user", "subids"])
def any_box(request, scratch):
    """Also as a user with subordinate ids. The plain user has none."""
    if request.param == "subids" and os.geteuid() != 0:
        pytest.skip("needs root, to grant subordinate ids: run `sudo make test`")
    if request.param == "subids":
        island.grant_subordinate_ids(scratch, RANGED_UID)
    yield from make_box(scratch, request.param)


@pytest.fixture
def root_box(scratch):
    yield from make_box(scratch, "root")


@pytest.fixture
def repo(box):
    """A box whose workspace is a git repository with one commit."""
    box.write("~/.gitconfig", "[user]\nname = Test User\nemail = test@example.org\n")
    box.host("git init -qb main && echo one >file && git add file && git commit -qm one").ok()
    return box


@pytest.fixture
def terminal(box):
    terminal = Terminal(box)
    yield terminal
    os.close(terminal.master)
    os.close(terminal.far)


@pytest.fixture(scope="session")
def small_root(scratch):
    """A root folder with BusyBox alone, for --image."""
    top = scratch / "small-root"
    for folder in ["bin", "etc", "usr/bin", "root"]:
        (top / folder).mkdir(0o755, parents=True)
    busybox = shutil.copy(shutil.which("busybox"), top / "bin")
    for name in subprocess.check_output([busybox, "--list"], text=True).split():
        if name != "busybox":
            (top / "bin" / name).symlink_to("busybox")
    (top / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\ndaemon:x:2:2::/:/bin/sh\n")
    (top / "etc/group").write_text("root:x:0:\ndaemon:x:2:\n")
    subprocess.run(["chmod", "-R", "a+rX", top], check=True)
    return top
