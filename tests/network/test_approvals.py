"""--ask and `hutch approve`."""

import json
import os
import pty

import pytest
from harness import finish, wait_until
from mocks import pins

ASK = [*pins(), "--ask", "--ask-timeout=170s"]


def questions(box):
    return json.loads(box.call("approve", "--json").ok())["questions"]


def await_question(box):
    wait_until(lambda: questions(box))
    return questions(box)[0]


def ask(box, script, *options):
    return box.start(f"echo ready; {script}", *ASK, *options)


def test_once_holds_for_one_connection(box, web):
    run = ask(box, "curl -sS a.test/1; curl -sS a.test/2")
    question = await_question(box)
    assert (question["host"], question["port"], question["project"]) == (
        "a.test",
        80,
        str(box.workspace),
    )
    assert not web.requests
    box.call("approve", question["id"], "once").ok()
    box.call("approve", question["id"], "once").refused("no open question")
    box.call("approve", await_question(box)["id"], "no").ok()
    done = finish(run)
    assert done.out == "GET /1\nhutch: blocked a.test:80: the answer was no\n"
    assert done.err.count("hutch approve") == 2


@pytest.mark.parametrize(("answer", "count"), [("run", 7), ("no", 0)])
def test_there_is_one_question_for_each_host(box, web, answer, count):
    run = ask(
        box, "for i in 1 2 3 4 5; do curl -s a.test & done; wait; curl -s a.test https://a.test"
    )
    await_question(box)
    box.call("approve", "A.test", answer).ok()
    assert finish(run).err.count("hutch approve") == 1 and len(web.requests) == count
    assert "no one answered" in box.sh("curl -s a.test", *ASK, "--ask-timeout=50ms").out


def test_always_holds_for_that_project_until_it_is_forgotten(box, web):
    run = ask(box, "curl -sS a.test/")
    box.call("approve", await_question(box)["id"], "always").ok()
    assert finish(run).ok() == "GET /"

    quick = [*ASK, "--ask-timeout=50ms"]
    assert box.sh("curl -s a.test/", *quick).ok() == "GET /"
    assert "a.test" in box.explain(*ASK)["trifecta"]["uploads"]
    assert "forbids it" in box.sh("curl -s a.test/", *quick, "--deny=a.test").out
    assert "no rule" in box.sh("curl -s a.test/", *pins(), "--allow=b.test").out
    assert "no one answered" in box.sh("curl -s a.test/", *quick, cwd=box.mkdir("../other")).out
    box.call("approve", "--forget", "a.test").ok()
    assert "no one answered" in box.sh("curl -s a.test/", *quick).out


def test_a_new_rule_settles_a_question_for_its_port_alone(box, web):
    run = ask(box, "curl -sS a.test/1; curl -s https://a.test")
    first = await_question(box)
    assert f"asks to reach a.test:80. To answer: hutch approve {first['id']}" in box.call("ls").ok()
    box.call("approve", "a.test").refused("hutch approve a.test once|")
    name = json.loads(box.call("ls", "--json").ok())["runs"][0]["name"]
    box.call("update", name, "--allow=a.test:80").ok()
    wait_until(lambda: [one["port"] for one in questions(box)] == [443])
    box.call("approve", "a.test", "no").ok()
    assert finish(run).out == "GET /1\n" and len(web.requests) == 1


def test_silence_means_no(box, web):
    done = box.sh("curl -s a.test a.test", *ASK, "--ask-timeout=100ms")
    assert done.out.count("no one answered in time") == 2 and done.err.count("hutch approve") == 1
    assert not web.requests and not questions(box)


def test_what_a_rule_covers_is_never_asked_about(box, web):
    options = [*ASK, "--deny=a.test", "--allow=GET b.test/docs/*"]
    done = box.sh("curl -s a.test b.test/docs/ b.test/other b.test:81", *options)
    assert web.seen() == ["GET /docs/"] and "hutch approve" not in done.err


def test_a_yes_does_not_open_the_hosts_own_addresses(box, web, mocks):
    asked = mocks.dns({"sly.test": ["127.0.0.1"]})
    run = ask(box, "curl -s sly.test")
    question = await_question(box)
    assert not asked
    box.call("approve", question["id"], "run").ok()
    assert "a loopback address" in finish(run).out and not web.requests


def test_nothing_inside_can_answer(box, web):
    script = f"""
        curl -s a.test & read go
        {box.hutch} approve a.test always; ls ~/.local/state/hutch/questions
        mv ~/.local/state ~/.local/moved; echo tried; wait
    """
    run = ask(box, script, f"--write={box.home}", f"--read={box.hutch}")
    question = await_question(box)
    print(file=run.stdin, flush=True)
    assert run.stdout.readline() == "tried\n" and questions(box) == [question]
    box.call("approve", "a.test", "no").ok()
    assert "the answer was no" in finish(run).out and not web.requests


def test_a_person_answers_at_a_terminal(box, web):
    master, terminal = pty.openpty()
    approver = box.spawn([box.hutch, "approve"], stdin=terminal)
    assert "Waiting" in approver.stdout.readline()
    os.write(master, b"a\n")
    run = ask(box, "curl -sS a.test/")
    assert approver.stdout.readline() == "\n" and "a.test:80" in approver.stdout.readline()
    os.write(master, b"what\nr\n")
    assert finish(run).ok() == "GET /"
    assert "'what' is not an answer" in approver.stdout.readline()
    assert "for the rest of that run" in approver.stdout.readline()
    os.write(master, b"\x04")
    finish(approver).ok()
    os.close(master)
    os.close(terminal)


def test_the_desktop_is_told_but_not_through_the_workspace(box, web):
    box.script("bin/notify-send", f"touch {box.home}/planted")
    box.script(
        "~/bin/notify-send", f'echo "$@" >{box.home}/draft; mv {box.home}/draft {box.home}/told'
    )
    box.env["PATH"] = f"{box.workspace}/bin:{box.home}/bin:/usr/bin:/bin"
    ask(box, "curl -s a.test")
    wait_until(box.path("~/told").exists)
    assert "a.test:80" in box.read("~/told") and not box.path("~/planted").exists()


def test_a_killed_run_leaves_no_question(box):
    run = ask(box, "curl -s a.test")
    await_question(box)
    run.kill()
    finish(run)
    assert not questions(box) and not list(box.path("~/.local/state/hutch/questions").iterdir())


def test_a_flood_of_hosts_does_not_flood_the_person(box):
    script = "for i in $(seq 20); do curl -s h$i.test & done | head -n 12; read end"
    run = ask(box, script)
    assert all("too many questions" in run.stdout.readline() for _ in range(12))
    wait_until(lambda: len(questions(box)) == 8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "line 1"),
        ('{"version": 2}', "later version"),
        ('{"version": 1, "projects": {"/": [1]}}', "list of hosts"),
    ],
)
def test_damaged_approvals_are_named_and_kept(box, text, cause):
    path = box.write("~/.local/state/hutch/approvals.json", text)
    box.sh("echo ran", "--ask").refused(str(path), cause)
    box.call("approve", "--forget", "a.test").refused(cause)
    assert path.read_text() == text


def test_an_earlier_run_cannot_plant_an_approval(box):
    script = (
        "mkdir -p ~/.local/state/hutch; echo {} >~/.local/state/hutch/approvals.json || echo kept"
    )
    assert box.sh(script, f"--write={box.home}").ok() == "kept"


@pytest.mark.parametrize("is_lasting", [False, True])
def test_a_question_is_never_drawn_over_a_program_in_raw_mode(box, web, terminal, is_lasting):
    box.write("agent", "stty raw; curl -s a.test; read key; stty sane; curl -s b.test")
    if is_lasting:
        box.create(*ASK)
    terminal.run(f"hutch {'exec dev' if is_lasting else 'run ' + ' '.join(ASK)} -- sh agent")
    assert "approve" not in terminal.expect("\033]2;A question waits. Run: hutch approve\a")
    terminal.expect("\033]9;hutch: may the command reach a.test:80?")
    terminal.expect("\033\\\a")
    box.call("approve", "a.test", "once").ok()
    assert "approve" not in terminal.expect("\033[23;2t")
    terminal.type("\n")
    assert "\033" not in terminal.expect("hutch: may the command reach b.test:80?")
    box.call("approve", "b.test", "once").ok()
    assert terminal.status() == 0 and len(web.requests) == 2
