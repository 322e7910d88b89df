"""HUTCH_DEBUG=1"""

import re

STEP = re.compile(r"hutch: debug: +(\d+\.\d+) ms  (supervisor|plan|init) +(\S.*)")


def test_each_step_of_a_launch_is_logged_with_its_time(box):
    assert "debug" not in box.sh("true").err
    box.env["HUTCH_DEBUG"] = "1"
    run = box.sh("echo ran")
    assert run.out == "ran\n"
    steps = [STEP.fullmatch(line).groups() for line in run.err.splitlines() if "debug" in line]
    names = {(process, name) for _, process, name in steps}
    assert {("plan", "survey"), ("init", "seccomp"), ("supervisor", "command released")} <= names
    times = [float(time) for time, process, _ in steps if process != "init"]
    assert times == sorted(times) and times[0] < times[-1]


def test_the_log_holds_nothing_of_the_users(box):
    box.write("settings", "FROM_FILE=made-up-1\n")
    box.env |= {"HUTCH_DEBUG": "1", "TOKEN": "made-up-2"}
    options = "--env-file=settings --env=GIVEN=made-up-3 --env=TOKEN --file=/made-up-4=made-up-5"
    run = box.sh("true made-up-6", *options.split())
    assert run.code == 0 and "init       ready" in run.err
    assert "made-up" not in run.err
