"""--isolation changes the boundary and nothing else: files, streams, endings and limits."""

import json
import os
import random
import select
import shlex
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE_S, SECRET, descendants, finish, wait_until

SETID = stat.S_ISUID | stat.S_ISGID


def test_what_is_written_in_the_workspace_arrives(box, tier):
    for name in ["old", "gone", "replaced", "cut"]:
        box.write(name, "before")
    changes = [
        *["write new one", "append old +after", "remove gone", "truncate cut 3"],
        *["write draft two", "rename draft replaced", f"write {box.workspace}/absolute three"],
        *["mkdir a", "write a/file four", "rename a b", "symlink b/file soft", "link new hard"],
        "date old 1000000000",
        *(["chmod new 750"] if tier.has("modes") else []),
    ]
    tier.expect({**dict.fromkeys(changes, "ok"), "read soft": "four", "list b": "file"}, umask=0o22)

    found = {path.name: path for path in box.workspace.rglob("*") if path != tier.probe}
    assert {name: path.read_text() for name, path in found.items() if name != "b"} == {
        **{"new": "one", "hard": "one", "old": "before+after", "cut": "bef", "replaced": "two"},
        **{"absolute": "three", "file": "four", "soft": "four"},
    }
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in found.values()} == {
        (box.uid, box.gid)
    }
    modes = [stat.S_IMODE(found[name].stat().st_mode) for name in ["absolute", "b", "new"]]
    assert modes == [0o644, 0o755, 0o750 if tier.has("modes") else 0o644]
    assert os.readlink(found["soft"]) == "b/file" and found["hard"].samefile(found["new"])
    assert found["old"].stat().st_mtime == 1000000000


def test_only_what_is_granted_is_in_reach(box, tier):
    shown, single = box.write("../shown/file", "shown"), box.write("../single", "single")
    out, key, other = box.mkdir("../out"), box.write("~/.ssh/key"), box.write("../other/file")
    box.path("link").symlink_to(key)
    closed = [f"read {key}", f"read {other}", "read link", f"write {other} x"]
    closed += [f"write {shown} x", f"write {shown.parent}/new x", f"append {single} x"]
    tier.expect(
        {
            **{f"read {shown}": "shown", f"read {single}": "single", f"write {out}/new made": "ok"},
            **dict.fromkeys([*closed, f"remove {shown}"]),
        },
        *[f"--read={shown.parent}", f"--read={single}", f"--write={out}"],
    )
    left = [path.read_text() for path in [out / "new", shown, single, other]]
    assert left == ["made", "shown", "single", SECRET]
    assert None not in tier.ask_outside(closed)


def test_a_grant_can_lie_elsewhere_inside(box, tier):
    shown, single = box.write("../shown/file", "shown"), box.write("../single", "single")
    out = box.mkdir("../out")
    options = [f"--read={shown.parent}:/data/in", f"--read={single}:/one", f"--write={out}:/out"]
    if tier.refuses("dest", *options):
        return
    table = {"read /data/in/file": "shown", "read /one": "single", "write /out/new made": "ok"}
    tier.expect({**table, "write /data/in/file x": None, f"read {shown}": None}, *options)
    assert (out / "new").read_text() == "made" and shown.read_text() == "shown"


def test_env_files_and_hooks_are_guarded_by_default(box, tier, repo):
    tier.needs("covers")
    box.write(".env")
    hook = box.script(".git/hooks/pre-push", "true")
    attempts = [f"append {hook} x", "write .git/hooks/pre-commit x", "rename .git/hooks .git/h"]
    tier.expect({"read .env": "", "read file": "one\n", **dict.fromkeys(attempts)})
    assert hook.read_text() == "#!/bin/sh\ntrue\n" and box.read(".env") == SECRET
    assert tier.ask_outside(["read .env", *attempts]) == [SECRET, "ok", "ok", "ok"]


def test_covered_files_cannot_be_moved_or_removed(box, tier, repo):
    tier.needs("covers")
    names = [".env", "hidden", ".git/hooks/pre-push", ".git/config"]
    for name in names[:-1]:
        box.write(name)
    attempts = [step for name in names for step in [f"rename {name} moved", f"remove {name}"]]
    tier.expect(dict.fromkeys(attempts), "--hide=hidden")
    assert all(box.path(name).exists() for name in names)
    assert tier.ask_outside(["rename .env moved", "remove hidden"]) == ["ok", "ok"]


def test_hide_and_protect(box, tier):
    for name in ["key.pem", "private/file", "fixed/file", "plain"]:
        box.write(name)
    hides, protects = ["--hide=*.pem", "--hide=private"], ["--protect=fixed"]
    table, options = {"read plain": SECRET}, []
    if not tier.refuses("hide", *hides):
        options += hides
        table |= dict.fromkeys(["read key.pem", "read private/file", "rename key.pem moved"])
    if not tier.refuses("protect", *protects):
        options += protects
        table |= {"read fixed/file": SECRET, "write fixed/file x": None, "write fixed/new x": None}
    tier.expect(table, *options)
    assert box.read("fixed/file") == SECRET
    assert None not in tier.ask_outside(table)


def test_tmp_and_home_are_private(box, tier):
    tier.needs("private folders")
    box.write("~/real")
    temp = Path("/tmp") / f"hutch-test-{box.top.name}"
    table = {"list /tmp": "", f"read {box.home}/real": None}
    for path in [temp, box.home / "new"]:
        table |= {f"write {path} mine": "ok", f"read {path}": "mine"}
    tier.expect({**table, "env HOME": str(box.home)})
    assert not temp.exists() and not box.path("~/new").exists()
    assert list(box.workspace.iterdir()) == [tier.probe]


def test_arguments_variables_and_the_current_folder(box, tier):
    words = ["", "two words", "'\"\\", "$HOME `id` *", "a\nb", "--help", "--", "é☃", "x" * 3000]
    box.env |= {"KEPT_OUT": SECRET, "PASSED": "passed", "TZ": "Asia/Tokyo"}
    here = box.write("sub/file", "here").parent
    box.write("top", "above")
    tier.expect(
        {
            **{("say", word): word for word in words},
            **{"env KEPT_OUT": None, "env PASSED": "passed", "env TZ": "Asia/Tokyo"},
            **{"env ODD": "a=b, 'c'\nd", "env EMPTY": "", "env PATH": box.env["PATH"]},
            **{"env PWD": str(here), "read file": "here", "read ../top": "above", "list .": "file"},
            **({"cwd": str(here)} if tier.has("getcwd") else {}),
        },
        *["--env=PASSED", "--env=ODD=a=b, 'c'\nd", "--env=EMPTY=", f"--workspace={box.workspace}"],
        cwd="sub",
    )


def test_the_streams_carry_any_bytes_to_their_end(box, tier):
    sent = random.Random(1).randbytes(3 << 20)
    how = {"cwd": box.workspace, "env": box.env, "timeout": PATIENCE_S, **box.as_user()}
    done = subprocess.run(tier.argv(["tee", "say end"]), input=sent, capture_output=True, **how)
    assert done.returncode == 0, done.stderr[-500:]
    assert (done.stdout == sent + b"end\n", done.stderr.endswith(sent)) == (True, True)


def test_the_exit_status_and_the_result(box, tier):
    done, result = tier.recorded(["say out", "exit 42"])
    assert (done.code, done.out) == (42, "out\n"), done
    expected = {"started": True, "outcome": "exited", "exit_code": 42, "message": None}
    assert {key: result[key] for key in expected} == expected
    assert result["wall_ms"] >= 0 and result["peak_memory_bytes"] > 0 and result["denials"] == []
    assert tier.name == "process" or tier.name in result["layers"]
    assert result["layers"] == box.explain(*tier.options)["layers"]


@pytest.mark.parametrize(("name", "code"), [("missing", 127), ("text", 126)])
def test_a_command_that_cannot_start(box, tier, name, code):
    box.write("text", "not a program")
    done, result = box.recorded(*tier.options, f"./{name}")
    assert (done.code, done.out, result["exit_code"]) == (code, "", code), done
    assert (result["started"], result["outcome"]) == (False, "error")
    assert name in result["message"] and result["message"] in done.err


def test_a_command_that_aborts(box, tier):
    done, result = tier.recorded(["say before", "abort"])
    assert (done.code, done.out) == (128 + signal.SIGABRT, "before\n"), done
    assert (result["outcome"], result["exit_code"]) == ("signaled", done.code)


def test_a_signal_to_hutch_ends_the_command(box, tier):
    running = tier.start(["say ready", "linger"], tier.result_option())
    running.terminate()
    done = finish(running)
    assert (done.code, done.out, tier.result()["outcome"]) == (143, "", "cancelled"), done


def test_a_signal_to_hutch_can_be_caught(box, tier):
    tier.needs("signals")
    running = tier.start([f"catch {signal.SIGUSR1:d}", f"catch {signal.SIGTERM:d}", "exit 3"])
    running.send_signal(signal.SIGUSR1)
    assert [running.stdout.readline() for _ in range(2)] == [f"{signal.SIGUSR1:d}\n", "ready\n"]
    running.terminate()
    done = finish(running)
    assert (done.code, done.out) == (3, f"{signal.SIGTERM:d}\n"), done


def test_a_terminal(box, tier, terminal):
    size = ["size"] if tier.has("terminal size") else []
    steps = ["terminals", *size, "say first", "line", *size, "say second", "linger"]
    box.script("go", f"PATH={box.env['PATH']} exec {shlex.join(map(str, tier.argv(steps)))}")
    terminal.resize(31, 97)
    terminal.run("./go")
    shown = terminal.expect("first\r\n")
    assert "terminals 111" in shown and (not size or "size 31x97" in shown)
    terminal.resize(40, 120)
    terminal.type("typo\x7fed\n" if tier.has("line editing") else "typed\n")
    shown = terminal.expect("second\r\n")
    assert "\ntyped\r\n" in shown and (not size or "size 40x120" in shown)
    terminal.type("\x03")
    assert terminal.status() == 130


@pytest.mark.parametrize(
    ("limit", "value", "steps", "code", "outcome"),
    [
        ("timeout", "2s", ["linger"], 124, "timeout"),
        ("cpu-time", "1s", ["spin"], 124, "cpu-time"),
        ("memory", "200M", ["hog 600", "linger"], 137, "out-of-memory"),
        ("disk", "10M", ["fill big 60", "linger"], 137, "disk-full"),
    ],
    ids=["timeout", "cpu-time", "memory", "disk"],
)
def test_a_limit_ends_the_run(box, tier, limit, value, steps, code, outcome):
    if tier.refuses(limit, f"--{limit}={value}"):
        return

    # It waits to be heard, since output that is still in a guest is lost when that is killed.
    running = tier.start(["say ready", "line", *steps], f"--{limit}={value}", tier.result_option())
    done, result = finish(running, "go\n"), tier.result()
    assert (done.code, result["exit_code"], result["outcome"]) == (code, code, outcome), done
    assert "finished" not in done.out
    assert f"--{limit} {value}" in result["message"] and result["message"] in done.err
    assert result["started"] and limit in result["limits"]


def test_work_within_the_limits_is_left_alone(box, tier):
    limits = {"timeout": "170s", "cpu-time": "100s", "memory": "200M", "disk": "10M", "pids": "8"}
    options = {name: f"--{name}={value}" for name, value in limits.items()}
    honoured = [option for name, option in options.items() if not tier.refuses(name, option)]
    tier.expect({"hog 100": "ok", "fill small 5": "ok"}, *honoured)


def test_pids_counts_the_commands_own(box, tier):
    tier.needs("processes")
    if not tier.refuses("pids", "--pids=10"):
        tier.expect({"fork 40": "10"}, "--pids=10")


def test_cow_keeps_changes_until_they_are_applied(box, tier):
    options = ["--cow", "--name=work"]
    if tier.refuses("cow", *options):
        return
    for name in ["changed", "gone", "folder/file"]:
        box.write(name, "before\n")
    steps = ["write changed after", "remove gone", "write new made", "rename folder moved"]
    tier.expect({**dict.fromkeys(steps, "ok"), "read changed": "after"}, *options)

    def files():
        paths = (path for path in box.workspace.rglob("*") if path.is_file() and path != tier.probe)
        return {str(path.relative_to(box.workspace)): path.read_text() for path in paths}

    assert files() == dict.fromkeys(["changed", "gone", "folder/file"], "before\n")
    assert "-before\n+after" in box.call("diff", "work").ok()
    box.call("apply", "work").ok()
    assert files() == {"changed": "after", "new": "made", "moved/file": "before\n"}


def test_an_image_is_the_root(box, tier, small_root):
    if not tier.refuses("image", f"--image={small_root}"):
        table = {("sh", "readlink /bin/ls"): "busybox\n", "list /usr/bin": "", "write new x": "ok"}
        tier.expect({**table, "write /bin/new x": None}, f"--image={small_root}")
        assert box.read("new") == "x"


def test_no_setuid_or_setgid_file_reaches_the_host(box, tier):
    tier.needs("modes")

    def marked(folder):
        return [
            path for path in folder.rglob("*") if path.is_file() and path.stat().st_mode & SETID
        ]

    folders = {box.mkdir("user"): 4755, box.mkdir("group"): 2755, box.mkdir("../out"): 6755}
    steps = [f"mark {folder} {mode}" for folder, mode in folders.items()]
    running = tier.start(["say ready", *steps, "line"], f"--write={box.top}/out")
    assert [running.stdout.readline() for _ in steps] == ["ok\n"] * len(steps)
    assert marked(box.top) == []
    finish(running, "\n").ok()
    assert marked(box.top) == [] and all((folder / "by-path").exists() for folder in folders)

    control = box.mkdir("control")
    tier.ask_outside([f"mark {control} 6755"])
    assert len(marked(control)) == 4
    for path in marked(control):
        path.unlink()


def test_the_toolchain_works(box, tier, repo):
    tier.needs("processes")
    box.write("main.c", '#include <stdio.h>\nint main(void) { puts("built"); }\n')
    box.env["PATH"] += f":{box.script('~/tools/bin/mine', 'echo mine').parent}"
    tier.expect(
        {
            ("sh", "cc main.c -o main && ./main"): "built\n",
            ("sh", "git add main.c && git commit -qm two"): "",
            "sh mine": "mine\n",
        }
    )
    assert box.host("git log -1 --format='%an %s' && git fsck").ok() == "Test User two"


def test_a_lasting_sandbox(box, tier):
    if tier.refuses("lasting"):
        return

    def inside(*steps):
        return box.call("exec", "dev", "--", *tier.command(steps))

    box.create(*tier.options)
    writes = [f"write {box.home}/kept one", "write /tmp/lost two", "write shared three"]
    assert tier.answers(inside(*writes)) == ["ok"] * 3 and box.read("shared") == "three"
    done = inside("read /tmp/lost", "exit 7")
    assert (done.code, done.out) == (7, "two\n"), done

    box.call("stop", "dev").ok()
    assert box.states() == {"dev": "stopped"}
    wait_until(lambda: not box.survivors())
    box.call("start", "dev").ok()
    assert tier.answers(inside(f"read {box.home}/kept", "read /tmp/lost")) == ["one", None]
    box.call("rm", "dev").ok()
    assert json.loads(box.call("ls", "--json").ok())["sandboxes"] == []


def test_nothing_survives_sigkill_of_hutch(box, tier):
    running = tier.start(["say ready", "fork 3" if tier.has("processes") else "say 3", "linger"])
    assert running.stdout.readline() == "3\n"
    handles = [os.pidfd_open(pid) for pid in descendants(running.pid)]
    running.kill()

    # Far less than the time for which the probe lingers.
    assert handles and all(select.select([handle], [], [], 20)[0] for handle in handles)
    for handle in handles:
        os.close(handle)
    running.wait()
    assert box.survivors() == [] and list(box.workspace.iterdir()) == [tier.probe]
    assert str(box.top) not in Path("/proc/self/mountinfo").read_text()
