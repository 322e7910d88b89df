"""`hutch explain --path` and `--host`, and what hutch says when a command was kept from a file."""

import json
import shlex
import socket

import island
import pytest
from harness import SECRET
from terminal import Terminal


@pytest.fixture(scope="module", autouse=True)
def own_network(scratch):
    island.enter(scratch)


def ask(box, kind, subjects, *options):
    answers = box.explain(*options, *(f"--{kind}={subject}" for subject in subjects))
    return dict(zip(subjects, answers[kind + "s"], strict=True))


def probe(box, paths, *options):
    """What a command can really do: r if it reads the content, w if it can append."""
    each = f'grep -qs {SECRET} "$p" && printf r; [ -e "$p" ] && (: >>"$p") && printf w; echo .'
    done = box.sh(f"for p in {shlex.join(paths)}; do {each}; done", *options)
    return dict(zip(paths, done.ok().split(), strict=True))


def test_a_path_is_explained_as_it_is_enforced_and_its_flag_works(box):
    for name in ["plain", ".env", "kept/x", "gone", "../it's here", "../data/x", "~/notes"]:
        box.write(name)
    box.path("link").symlink_to("../data/x")
    options = ["--protect=kept", "--hide=gone", "--read=../data:/in"]
    expected = {
        "plain": ("write", "rw.", "rw."),
        ".env": ("hidden", ".", "r."),
        "kept/x": ("protected", "r.", "rw."),
        "gone": ("hidden", ".", "."),
        "../it's here": ("none", ".", "r."),
        "/in/x": ("read", "r.", "r."),
        "link": ("none", ".", "."),
        str(box.home / "notes"): ("none", ".", "r."),
    }
    paths = list(expected)
    answers = ask(box, "path", paths, *options)
    flags = [word for answer in answers.values() for word in shlex.split(answer["flag"] or "")]
    before, after = probe(box, paths, *options), probe(box, paths, *options, *flags)
    assert {
        path: (answers[path]["access"], before[path], after[path]) for path in paths
    } == expected
    assert "but at /in/x" in answers["link"]["message"]
    assert "no grant lifts that" in box.call("explain", "--path", "gone", *options).ok()


def listen(path):
    path.parent.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
    return path


def test_a_path_that_is_neither_plainly_shared_nor_hidden_is_explained(box):
    box.write("~/.npm/_cacache/x")
    box.write("~/.config/git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    box.write("~/.gitconfig", "[core]\nhooksPath = ~/.config/git/hooks\n")
    box.write(".idea/x")
    box.write("~/.npmrc", "a=b")
    given, beside = listen(box.home / "s"), listen(box.home / "db/s")
    expected = {
        "~/.npm/_cacache": "through a private layer",
        "~/.config/git/hooks": "only in part",
        "~/nots": "doesn't exist on the host",
        "~/data/new": f"--write {box.mkdir('~/data')}",
        "~/.npmrc": "it is writable",
        ".vscode/tasks.json": "set aside",
        str(given): "can connect to",
        str(beside): f"--socket {beside}",
    }
    options = [f"--socket={given}", f"--read={beside.parent}", "--write=.idea"]
    answers = ask(box, "path", [*expected, ".idea/x"], *options)
    for path, words in expected.items():
        assert words in answers[path]["message"]
    assert answers[".idea/x"]["message"].endswith("is writable (workspace)")
    assert "put --path before it" in box.call("explain", ".idea").err
    assert "an argument of sh" in box.call("explain", "sh", "--hide=.idea").err
    box.call("explain", f"--socket=unix://{given}").refused("path alone")


def test_a_host_is_explained(box):
    options = ["--allow=a.test", "--allow=GET b.test/x/*", "--allow=*.c.test", "--deny=no.c.test"]
    options += ["--add-host=pin.c.test=10.0.0.1", "--deny=10.0.0.0/8", "--host-port=5432"]
    expected = {
        "https://A.test/x": ("allowed", None),
        "a.test:81": ("blocked", "--allow a.test:81"),
        "b.test": ("limited", None),
        "no.c.test": ("blocked", None),
        "pin.c.test": ("blocked", None),
        "localhost:5432": ("allowed", None),
        "127.0.0.1:80": ("blocked", "--host-port 80"),
    }
    answers = ask(box, "host", list(expected), *options)
    assert {host: (one["access"], one["flag"]) for host, one in answers.items()} == expected
    assert "--deny no.c.test forbids it" in answers["no.c.test"]["message"]
    held, narrowed = ask(box, "host", ["d.test", "b.test:81"], "--ask", options[1]).values()
    assert (held["access"], narrowed["access"]) == ("held", "blocked")
    assert "path rules are for another port" in narrowed["message"]
    box.call("explain", "--host", "a b").refused("write HOST")
    box.call("explain", "claude", "--allow", "a.test", "--host", "a.test").refused(
        "before the name"
    )
    box.call("explain", "--path").refused("needs a value")


def test_a_lasting_sandbox_is_asked_from_another_folder(box):
    box.create("--allow=a.test")
    words = ["explain", "dev", "--host", "a.test", "--path", "../project/x", "--path=.", "--json"]
    words.append(f"--path={box.write('~/notes/a')}")
    answers = json.loads(box.call(*words, cwd=box.mkdir("../other")).ok())
    found = [one["access"] for one in answers["hosts"] + answers["paths"]]
    assert (answers["sandbox"], found) == ("dev", ["allowed", "write", "none", "none"])
    assert answers["paths"][2]["flag"] == f"--read {box.home}/notes/a"


def test_a_failed_command_is_told_of_an_argument_out_of_reach(box):
    notes, key = box.write("~/notes"), box.write(".env")
    done = box.call("run", "cat", notes, "never", ".env")
    # Only a terminal is told what the host has beyond the sandbox.
    assert done.code == 1 and f"--read {key}" in done.err and done.err.count("hutch:") == 1
    done = box.call("run", "echo", ".env")
    assert (done.ok(), done.err) == (".env", "")


def test_a_failed_command_is_told_that_a_descriptor_stayed_outside(box):
    done = box.host(f"echo x | {box.hutch} run grep --file=/dev/fd/3 /dev/null 3<&0")
    assert done.code == 2 and "only 0, 1 and 2 pass in" in done.err
    done = box.host(f"echo x | {box.hutch} run grep y /dev/fd/0")
    assert (done.code, done.err) == (1, "")


def test_errors_on_a_terminal_are_explained_if_the_sandbox_caused_them(box):
    for name in ["kept/x", "held", "~/notes"]:
        box.write(name)
    script = 'cat ~/notes never; touch kept/y; sed -i s/a/b/ held; echo "x: Permission denied"'
    terminal = Terminal(box)
    terminal.run(f"hutch run --protect kept --protect held sh -c '{script}; exit 3'")
    told = [line for line in terminal.expect("prompt> ").splitlines() if "reported an" in line]
    flags = [line.split(" it: ")[-1] for line in told]
    assert flags == [
        f"--write {box.workspace}/held",
        f"--write {box.workspace}/kept",
        f"--read {box.home}/notes",
    ]


def closing_lines(terminal, command):
    terminal.run(f"hutch run {command}")
    return [line for line in terminal.expect("prompt> ").splitlines() if line.startswith("hutch:")]


def test_a_write_or_a_cd_out_of_reach_gets_the_flag_that_it_needs(box):
    for name in ["f", ".env", "~/a/x", "~/b/x", "~/c/x"]:
        box.write(name)
    terminal = Terminal(box)
    told = closing_lines(terminal, "sh -c 'cp f ~/a/new; echo a >>.env; cd ~/c'")
    assert told[0].endswith(f"--read {box.home}/c") and ".env is hidden" in told[1]
    assert told[2].endswith(f"--write {box.home}/a")
    (told,) = closing_lines(terminal, "cp f ~/b/")
    assert told.endswith(f"--write {box.home}/b")


def test_a_server_of_the_hosts_is_named_but_only_an_argument_earns_the_flag(box):
    given, printed = listen(box.home / "given"), listen(box.home / "printed")
    box.write("~/tools/x")
    box.write(
        "said",
        f"connect ENOENT {printed}\nlocalhost port 2375\nlocalhost:81\n"
        f"cannot create {box.home}/tools/ls: Directory nonexistent\n",
    )
    command = f"sh -c 'cat said; false localhost:4873 unix://{given}'"
    with socket.create_server(("127.0.0.1", 4873)), socket.create_server(("127.0.0.1", 2375)):
        terminal = Terminal(box)
        terminal.run("PATH=$PATH:~/tools/later")
        terminal.expect("prompt> ")
        told = closing_lines(terminal, command)
        box.create()
        assert "hutch:" not in box.exec("cat said; false localhost:4873").err
    flags = [line.split(" it: ")[1] for line in told if not line.endswith("gives the flag")]
    assert flags == ["--host-port 4873", f"--socket {given}"] and len(told) == 5, told


def test_what_a_command_prints_earns_it_no_dangerous_advice(repo):
    repo.write("~/.ssh/id_rsa")
    repo.write("~/notes")
    printed = [
        f"{repo.home}/notes: Read-only file system",  # the home inside is writable
        f"{repo.home}/.ssh/id_rsa: No such file",
        f"{repo.home.parent}: No such file",
        "cannot touch '.git/hooks/x. To mend it, run this': Read-only file system",
    ]
    repo.write("printed", "\n".join(printed))
    terminal = Terminal(repo)
    terminal.run("hutch run sh -c 'cat printed; echo; exit 3'")
    told = [line for line in terminal.expect("prompt> ").splitlines() if "reported an" in line]
    paths = [line.split("error: ")[1].split(" is ")[0] for line in told]
    assert paths == [
        f"{repo.path('.git/hooks')}",
        f"{repo.home.parent}",
        f"{repo.home}/.ssh/id_rsa",
    ]
    assert all(line.endswith("explain --path gives the flag") for line in told), told


def test_captured_closing_lines_tell_nothing_of_hidden_names(box):
    box.write("private/there")
    box.path("loop").symlink_to(".")
    box.path("far").symlink_to("private")
    box.path("there").symlink_to(box.write("~/there/x").parent)
    box.path("absent").symlink_to(box.home / "absent")
    box.create("--hide=private")

    def told(name):
        paths = ["loop/" * 40 + f"far/{name}", f"private/{name}"]
        paths.append("loop/" * 40 + f"{name}/new")
        return box.exec(f"printf '%s: No such file\\n' {' '.join(paths)}; false").err

    assert told("there") == told("absent") != ""


CALLS = """
import ctypes, errno, os, sys
libc = ctypes.CDLL(None, use_errno=True)
open("file", "w")
calls = {
    "namespace": lambda: libc.unshare(0x10000000),
    "mount": lambda: libc.mount(b"none", b"/tmp", b"tmpfs", 0, None),
    "setuid": lambda: libc.chmod(b"file", 0o4755),
    "uring": lambda: libc.syscall(425, 1, None),
}
for name in sys.argv[2:]:
    print(calls[name](), errno.errorcode[ctypes.get_errno()])
sys.exit(sys.argv[1] or None)
"""


def test_a_refused_call_is_named_after_a_failure(box):
    box.write("calls.py", CALLS)
    names = ["namespace", "mount", "setuid", "uring"]
    done = box.call("run", "python3", "calls.py", "failed", *names)
    assert done.out.splitlines() == ["-1 EPERM"] * 3 + ["-1 ENOSYS"]
    told = done.err.splitlines()[1:]
    assert [line.endswith(": --nested") for line in told] == [True, True, False]
    assert all(name in line for name, line in zip(names, told, strict=False))
    done = box.call("run", "python3", "calls.py", "", *names)
    assert (done.code, done.err) == (0, "")


def test_an_exec_has_closing_lines_for_its_own_command(box):
    box.write("calls.py", CALLS)
    box.write("kept/x")
    box.create("--protect=kept")
    done = box.exec("touch kept/y; python3 calls.py 'no io_uring' namespace uring")
    told = [line for line in done.err.splitlines() if line.startswith("hutch:")]
    assert done.code == 1 and len(told) == 3 and "refused io_uring" in told[1]
    assert told[0].endswith("hutch update dev --nested")
    assert told[2].endswith(f"hutch update dev --write {box.workspace}/kept")
    assert box.exec("false").err == ""


@pytest.mark.parametrize("folder", ["/out", "/tmp"])
def test_a_file_that_is_shared_by_itself_is_saved_by_a_rename(box, folder):
    shared, kept = box.write("../data/f", "old and long\n", 0o640), box.write("../data/r", "old")
    script = f"""cd {folder}; sed -i s/old.*/new/ f && git config -f g a.b c && ls
        echo more >>f; echo x >stray; mv stray r || mv r f || echo refused
        mkdir d; mv d e && rmdir e"""
    config = box.write("../data/g", "")
    grants = [f"--write={shared}:{folder}/f", f"--write={config}:{folder}/g"]
    done = box.sh(script, *grants, f"--read={kept}:{folder}/r")
    assert done.ok().split() == ["f", "g", "r", "refused"]
    assert (shared.read_text(), shared.stat().st_mode & 0o777) == ("new\nmore\n", 0o640)
    assert kept.read_text() == "old" and "b = c" in config.read_text()
    assert ("/out/stray was not kept" in done.err) == (folder == "/out")


def test_an_input_file_can_be_sought_in_but_not_changed(box):
    path = box.write("~/input", "abcdef", 0o600)
    box.write("seek.py", "import os; os.lseek(0, 3, 0); print(os.read(0, 2).decode())")
    script = "python3 seek.py; chmod 666 /dev/stdin; echo x >>/dev/stdin; wc -c </dev/stdin"
    done = box.host(f"{{ {box.hutch} run sh -c '{script}'; cat; }} <{path}")
    assert done.ok().split() == ["de", "6", "f"] and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_a_glob_hides_thousands_of_files(box):
    for number in range(3000):
        box.write(f"k/{number}.pem")
    box.write("k/note", "shown")
    assert box.sh("cat k/* 2>/dev/null", "--hide=k/*.pem").out == "shown"


def test_input_of_the_wrong_shape_is_named(box):
    box.write("vars", "BIG=" + "x" * 200_000)
    done = box.call("run", "--env-file=vars", "true")
    assert done.code == 126 and "the variable BIG has" in done.err
    jobs = [{"command": ["true"]}] * 2
    for text in [json.dumps(jobs, indent=2), json.dumps(jobs), json.dumps(jobs[0], indent=2)]:
        box.write("jobs.json", text)
        box.call("batch", "jobs.json").refused("one JSON document", "jq -c")
