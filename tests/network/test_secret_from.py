"""--secret-from: a command outside gives a secret's value, and gives it again when it expires."""

import base64
import json
import time

import pytest
from harness import SECRET, finish, wait_until
from mocks import pins

USE = [*pins(), "--secret=TOKEN@api.test"]
BEARER = 'curl -sS -H "Authorization: Bearer $TOKEN"'
FROM_VAULT = "--secret-from=TOKEN=~/vault"


def vault(box, *answers):
    """A program that runs the next of these lines each time, and then keeps to the last."""
    cases = "".join(f"{number}) {line};;\n" for number, line in enumerate(answers[:-1], 1))
    script = f"echo >>~/asked; case $(wc -l <~/asked) in\n{cases}*) {answers[-1]};; esac"
    box.script("~/vault", script)


def times_asked(box):
    return box.read("~/asked").count("\n")


def jwt(name, lifetime_s):
    claims = json.dumps({"exp": int(time.time()) + lifetime_s}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.{name}"


@pytest.fixture
def guarded(web):
    def answer(handler):
        is_good = "fresh" in handler.headers["authorization"]
        handler.reply(f"whole: {len(handler.body)}\n", 200 if is_good else 401)

    web.routes["/guarded"] = answer
    return web


@pytest.mark.parametrize(
    "printed", [SECRET, f"{SECRET}\\n", f"\\357\\273\\277\\n {SECRET} \\r\\nuser: someone\\r\\n"]
)
def test_the_first_line_is_the_value(box, web, printed):
    vault(box, f"printf '{printed}'")
    box.env["TOKEN"] = "not-this-one"
    done = box.sh(f"{BEARER} https://api.test/echo; env", *USE, "--secret=TOKEN@a.test", FROM_VAULT)
    assert web.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    assert "TOKEN=hutch-secret-" in done.ok() and SECRET not in done.out + done.err
    assert times_asked(box) == 1


@pytest.mark.parametrize("port", [443, 8443])
def test_a_request_that_is_turned_down_is_sent_again_with_a_new_value(box, guarded, mocks, port):
    mocks.http2()
    vault(box, "echo made-up-stale", "echo made-up-fresh")
    script = f"""
        head -c 300000 /dev/zero >data
        {BEARER} -f -T - https://api.test:{port}/guarded <data
        {BEARER} -f https://api.test:{port}/guarded https://api.test:{port}/echo
    """
    out = box.sh(script, *pins(), f"--secret=TOKEN@api.test:{port}", FROM_VAULT).ok()
    assert out.startswith("whole: 300000\nwhole: 0\n") and "made-up" not in out
    assert times_asked(box) == 2


def test_many_requests_share_one_renewal(box, guarded):
    vault(box, "echo made-up-stale", "sleep 0.3; echo made-up-fresh")
    script = f"for i in $(seq 10); do {BEARER} -f https://api.test/guarded & done; wait"
    assert box.sh(script, *USE, FROM_VAULT).ok().split("\n") == ["whole: 0"] * 10
    assert times_asked(box) == 2


def test_a_token_that_says_when_it_expires_is_renewed_before_it_is_sent(box, guarded):
    vault(box, f"echo {jwt('stale', 5)}", f"echo {jwt('fresh', 3600)}")
    box.sh(f"{BEARER} -f https://api.test/guarded https://api.test/guarded", *USE, FROM_VAULT).ok()
    assert len(guarded.requests) == 2 and times_asked(box) == 2


def test_the_command_inside_cannot_have_it_run_again_and_again(box, guarded):
    vault(box, "echo made-up-$$")
    done = box.sh(f"{BEARER} 'https://api.test/guarded?n=[1-50]'", *USE, FROM_VAULT)
    assert done.ok().count("whole") == 50 and 2 <= times_asked(box) <= 8


@pytest.mark.parametrize("options", [[], [FROM_VAULT]], ids=["variable", "command"])
def test_a_value_that_the_host_rejects_is_reported_once(box, guarded, options):
    vault(box, f"echo {SECRET}")
    box.env["TOKEN"] = SECRET
    script = f"""
        curl -sS -H Authorization:Bearer https://api.test/guarded; echo unsigned >&2
        {BEARER} 'https://api.test/guarded/[1-3]'
    """
    done = box.sh(script, *USE, *options)
    told = ": the host rejected the value of $TOKEN (401)"
    assert done.err.startswith("unsigned") and done.err.count(told) == 1 and SECRET not in done.err
    assert ("--secret-from" in done.err) == bool(options)
    assert box.call("log").ok().count("rejected the value") == 3


def test_a_renewal_that_fails_is_explained(box, guarded):
    vault(box, "echo made-up-stale", f"echo {SECRET}; echo {SECRET} >&2; exit 3")
    done = box.sh(f"{BEARER} -w '%{{http_code}}' https://api.test/guarded", *USE, FROM_VAULT)
    assert done.ok().endswith("401") and SECRET not in done.err
    assert "--secret-from TOKEN: its command exited with status 3" in done.err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"echo {SECRET}; echo {SECRET} >&2; exit 1", "exited with status 1"),
        ("kill -9 $$", "signal 9"),
        ("made-up-program", "a program that was not found"),
        ("true", "printed nothing"),
        (f"printf '{SECRET}\\001'", "control character"),
        (f"printf '{SECRET}\\0'", "not text"),
        (f"yes {SECRET} | head -c 999999", "more than 64 KiB"),
    ],
)
def test_a_command_that_fails_stops_the_run(box, line, cause):
    vault(box, line)
    done = box.sh("echo ran", *USE, "--secret-from=TOKEN=exec ~/vault")
    done.refused("--secret-from TOKEN", cause)
    assert SECRET not in done.err


def test_it_needs_a_host_and_one_command(box):
    box.sh("true", "--secret-from=TOKEN=true").refused("--secret TOKEN@HOST")
    box.sh("true", *USE, "--secret-from=TOKEN").refused("VARIABLE=COMMAND")
    box.sh("true", *USE, FROM_VAULT, "--secret-from=TOKEN=true").refused("has a command already")


def test_the_sandbox_cannot_choose_what_runs(box, guarded):
    vault(box, "echo made-up-stale", "echo made-up-fresh")
    box.env["PATH"] = f"{box.mkdir('bin')}:.:{box.home}:{box.env['PATH']}"
    script = f"""
        printf '#!/bin/sh\\ntouch {box.home}/escaped' >vault; chmod +x vault; cp vault bin
        {BEARER} -f https://api.test/guarded
    """
    assert box.sh(script, *USE, "--secret-from=TOKEN=vault").ok() == "whole: 0"
    box.sh("true", *USE, f"--secret-from=TOKEN=sh {box.path('vault')}").refused("could change")
    box.sh("true", *USE, "--secret-from=TOKEN=./vault").refused("status 127")
    assert not box.path("~/escaped").exists()


def test_in_a_definition_it_needs_trust(box, web):
    vault(box, f"echo {SECRET}")
    box.write("hutch.yaml", "secret-from:\n  TOKEN: ~/vault\n")
    box.sh("true", *USE).refused("hutch trust")
    assert "~/vault" in box.call("trust", "--yes").ok()
    assert "TOKEN=~/vault" in json.dumps(box.explain(*USE)) and not box.path("~/asked").exists()
    box.sh(f"{BEARER} https://api.test/", *USE).ok()
    assert web.requests[0].headers["authorization"] == f"Bearer {SECRET}"


def test_a_profile_takes_its_key_from_it(box, web):
    vault(box, f"echo {SECRET}")
    box.write("~/.config/hutch/profiles/mine.yaml", "secret: [TOKEN@api.test]\n")
    box.sh(f"{BEARER} https://api.test/", *pins(), "--profile=mine", FROM_VAULT).ok()
    assert web.requests[0].headers["authorization"] == f"Bearer {SECRET}"


def test_a_lasting_sandbox_renews_it(box, guarded):
    vault(box, "echo made-up-stale", "echo made-up-fresh")
    box.create(*USE, FROM_VAULT)
    assert box.exec(f"{BEARER} -f https://api.test/guarded").ok() == "whole: 0"
    assert times_asked(box) == 2


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_renewal_does_not_outlive_the_run(box, guarded, ending):
    vault(box, "echo made-up-stale", "cd ~; touch waiting; sleep 100")
    run = box.start(f"echo ready; {BEARER} https://api.test/guarded", *USE, FROM_VAULT)
    wait_until(box.path("~/waiting").exists)
    started = time.monotonic()
    getattr(run, ending)()
    finish(run)
    wait_until(lambda: not box.survivors())
    assert time.monotonic() - started < 90
