"""Every test runs twice, as root and as an ordinary user, in a scratch home and environment."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import Box

# No account needs to exist for it.
ORDINARY_UID = 54321


@pytest.fixture(scope="session")
def scratch():
    # Not /tmp, which is often a tmpfs: the disk and rate limits need a real disk.
    top = Path(tempfile.mkdtemp(prefix="hutch-test.", dir="/var/tmp")).resolve()
    top.chmod(0o755)
    hutch = Path(os.environ.get("HUTCH", "build/hutch"))
    for name in ["hutch", "hutch-broker", "hutch-review"]:
        shutil.copy(hutch.with_name(name), top / name)
        (top / name).chmod(0o755)
    yield top
    subprocess.run(["chmod", "-R", "u+rwX", top], check=False)
    shutil.rmtree(top)


def make_box(scratch, who):
    if who == "root" and os.geteuid() != 0:
        pytest.skip("needs root: run `sudo make test`")
    uid = ORDINARY_UID if who == "user" and os.geteuid() == 0 else os.geteuid()
    box = Box(scratch / "hutch", Path(tempfile.mkdtemp(dir=scratch)), uid)
    yield box
    box.end_processes()


@pytest.fixture(params=["root", "user"])
def box(request, scratch):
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
