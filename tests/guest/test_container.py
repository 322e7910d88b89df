"""hutch in a Docker container, whose image holds only hutch and BusyBox."""

import json

import pytest

IMAGE = """
    mkdir -p /srv/image/usr/bin /srv/image/work /srv/image/home/me /srv/image/etc; cd /srv/image
    mkdir -p -m 1777 tmp; ln -s usr/bin bin; cp /bin/busybox /usr/local/bin/hutch usr/bin
    chroot . /usr/bin/busybox --install -s /usr/bin
    echo made-up-secret >home/me/key; chown -R 1000:1000 work home/me
    tar -c . | docker import - small
"""
ADVICE = [f"--security-opt {name}=unconfined" for name in ["seccomp", "apparmor", "systempaths"]]
PROBE = "sh -c 'echo ran >file; cat file /home/me/key'"


@pytest.fixture(scope="module")
def docker(root):
    root("systemd-run --unit=engine dockerd --bridge=none --iptables=false").ok()
    root("until docker info; do sleep 1; done").ok()
    root(f"set -e; {IMAGE}").ok()
    start = "docker run --rm --network none --user 1000:1000 -e HOME=/home/me -w /work"
    yield lambda command, *options: root(f"{start} {' '.join(options)} small {command}")
    root("systemctl stop engine").ok()


def test_by_default_it_refuses_and_the_advice_works(docker):
    assert docker(PROBE).ok().split() == ["ran", "made-up-secret"]
    docker(f"hutch run -- {PROBE}").refused(*ADVICE, "--isolation landlock")
    assert docker(f"hutch run -- {PROBE}", *ADVICE).out == "ran\n"


def test_the_landlock_tier_needs_no_advice(docker, root):
    done = docker(f"hutch run --isolation landlock -- {PROBE}")
    if json.loads(root("hutch explain --json").ok())["landlock_abi"] < 6:
        done.refused("6.12")
    else:
        assert done.out == "ran\n" and "Permission denied" in done.err, done
