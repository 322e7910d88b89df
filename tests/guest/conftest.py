"""These tests change the machine, so they run only as root in the guest of `make test-guest`."""

import json
import shlex
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE_S, Done


def shell(script):
    done = subprocess.run(
        script, shell=True, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE_S
    )
    return Done(done.returncode, done.stdout.decode(), done.stderr.decode())


class Login:
    """Each command has a session of its own, and the installed hutch."""

    def __init__(self, user):
        self.user = user
        self.folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
        shell(f"chown {user}: {self.folder}").ok()

    def sh(self, script):
        script = shlex.quote(f"cd {self.folder}; {script}")
        return shell(f"runuser --login {self.user} --command {script}")

    def run(self, options, script):
        """Returns what happened, and the record of it."""
        done = self.sh(f"hutch run --result result {options} -- sh -c {shlex.quote(script)}")
        return done, json.loads((self.folder / "result").read_text())


@pytest.fixture(scope="session", autouse=True)
def root():
    if socket.gethostname() != "hutch-test-guest":
        pytest.skip("run `make test-guest`")

    # Otherwise the user's manager would stop and start between the logins.
    shell("loginctl enable-linger tester").ok()
    yield shell
    shell("loginctl disable-linger tester").ok()


@pytest.fixture
def tester():
    return Login("tester")


@pytest.fixture(params=["tester", "root"])
def login(request):
    return Login(request.param)
