"""The installed unit of `hutch serve`, under an ordinary user's own systemd."""

from urllib.parse import urlsplit

import pytest
from harness import wait_until
from serving import Server

HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1"
SETTINGS = "OPTIONS=--memory 64M --spares 0 --image /srv/small"
IMAGE = """
    mkdir -p /srv/small/bin /srv/small/etc; cd /srv/small; cp /bin/busybox bin
    chroot . /bin/busybox --install -s /bin; echo root:x:0:0::/root:/bin/sh >etc/passwd
"""


class Service(Server):
    def __init__(self, login):
        self.login, self.url = login, urlsplit("http://127.0.0.1:49982")
        login.sh(f"mkdir -p ~/.config/hutch; echo {SETTINGS} >~/.config/hutch/serve.env").ok()
        self.control("enable --now")
        wait_until(self.is_up)
        self.key = login.sh("cat ~/.local/state/hutch/serve/local/key").ok()

    def control(self, words):
        return self.login.sh(f"systemctl --user {words} hutch-serve").ok()

    def is_up(self):
        try:
            return self.fetch("GET", "/health").status == 200
        except ConnectionError:
            return False


@pytest.fixture
def service(tester, root):
    root(f"set -e; {IMAGE}").ok()
    started = Service(tester)
    yield started
    started.control("disable --now")


def test_sandboxes_have_cgroups_and_outlive_the_service(service, tester, root):
    sandbox = service.create(timeout=3600)
    assert sandbox.run("cat /sys/fs/cgroup/memory.max").ok() == str(64 << 20)
    assert sandbox.run(f"{HOG}; echo $?").ok() == "137"
    pid = sandbox.background("echo ready; sleep 3600")

    for words in ["restart", "kill --kill-who=main --signal=KILL", "kill --signal=KILL"]:
        before = service.control("show --value --property=MainPID")
        service.control(words)
        wait_until(
            lambda old=before: service.control("show --value --property=MainPID") not in (old, "0")
        )
        wait_until(service.is_up)
        listed = sandbox.envd("POST", "/process.Process/List", {}).json()["processes"]
        assert [one["pid"] for one in listed] == [pid], words

    sandbox.api("POST", "/timeout", {"timeout": 30}).json(204)
    service.control("stop")
    assert sandbox.name in tester.sh("hutch ls --json").ok()
    wait_until(lambda: sandbox.name not in tester.sh("hutch ls --json").ok())

    journal = root("journalctl --sync; journalctl --all").ok()
    assert "hutch-serve.service" in journal and service.key not in journal
