"""The command line: exit statuses, refusals, the result, explain and doctor."""

import json
import os
from pathlib import Path

import pytest
from harness import SECRET, finish

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_data_job_runs_with_no_workspace(box):
    for name in ["data.csv", "job.py"]:
        box.write(name, (EXAMPLES / name).read_text())
    box.mkdir("out")
    line = (
        "run --no-workspace --read data.csv:/in/data.csv --read job.py:/in/job.py --write out:/out "
        "--memory 512M --timeout 60s -- python3 /in/job.py"
    )
    box.call(*line.split()).ok()
    assert json.loads(box.read("out/totals.json")) == {"north": 165, "south": 80, "west": 200}
    assert box.path("out/totals.json").stat().st_uid == box.uid


def test_make_test_builds_and_runs_a_c_project(box):
    box.write("main.c", '#include <stdio.h>\nint main(void) { return puts("passed") < 0; }\n')
    box.write("Makefile", "test: main\n\t@./main\n")
    done = box.call("run", "--", "make", "-s", "test")
    assert (done.ok(), done.err) == ("passed", "")


@pytest.mark.parametrize(
    ("script", "code", "outcome"),
    [("exit 0", 0, "exited"), ("exit 125", 125, "exited"), ("kill -SEGV $$", 139, "signaled")],
)
def test_the_status_is_the_commands_own(box, script, code, outcome):
    done, result = box.recorded("sh", "-c", script)
    assert (done.code, result["exit_code"], result["outcome"]) == (code, code, outcome)
    assert result["started"] and result["version"] == 1 and result["denials"] == []
    assert {"seccomp", "network-namespace", "no-capabilities"} <= set(result["layers"])
    assert result["peak_memory_bytes"] > 0


def test_commands_that_cannot_run(box):
    box.write("plain", "x")
    box.write("orphan", "#!/no/such/shell\n", 0o755)
    outside = box.script("../outside", "true")
    for command, code, part in [
        ("no-such-command", 127, "not found"),
        ("ls -l", 127, "sh -c"),
        ("./plain", 126, "Permission denied"),
        ("./orphan", 127, "interpreter"),
        (outside, 127, f"--read {outside}"),
    ]:
        done, result = box.recorded(command)
        assert (done.code, result["started"]) == (code, False)
        assert part in done.err


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ("--memroy 1G", "Did you mean --memory?"),
        ("--memory 12Q", "not a size"),
        ("--timeout soon", "not a duration"),
        ("--privileged", "unknown option"),
        ("--read missing", "No such file"),
        ("--write missing:/out", "Create it first"),
        ("--read .:relative", "absolute"),
        ("--hide missing", "no such file"),
        ("--workspace missing", "No such file"),
        ("--env-file missing", "No such file"),
        ("--read /proc", "kernel"),
        ("--read /dev/null", "not a file or a folder"),
        ("--read .:/proc/x", "choose another DEST"),
        ("--read .:/usr/new-folder", "creates nothing"),
        ("--read .:/x --read /usr:/x", "can't both"),
        ("--hide .", "holds the workspace"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(box, options, part):
    path = box.top / "result.json"
    box.call("run", "--result", path, *options.split(), "--", "touch", "ran").refused(part)
    result = json.loads(path.read_text())
    assert (result["started"], result["outcome"], result["exit_code"]) == (False, "error", 125)
    assert list(box.workspace.iterdir()) == []


def test_help_and_mistyped_subcommands(box):
    assert "hutch explain" in box.call("--help").ok()
    assert "--cpu-time TIME" in box.call("run", "--help").ok()
    box.call("rnu").refused("Did you mean 'hutch run'?")
    box.call("run").refused("no command")
    assert box.call("run", "echo", "--help", "--pids").ok() == "--help --pids"


def test_names_cannot_drive_the_terminal(box):
    done = box.call("run", "--read", "\x1b[2Jgone", "true")
    done.refused("\\x1b[2Jgone")
    assert "\x1b" not in done.err


def test_the_command_cannot_forge_or_redirect_the_result(box):
    victim = box.write("~/victim", "kept")
    box.mkdir("logs")
    script = f"echo x >logs/r; rm logs/r; mv logs old; ln -sf {victim} logs/r; exit 3"
    assert box.sh(script, "--result", "logs/r").code == 3
    assert json.loads(box.read("logs/r"))["exit_code"] == 3

    box.sh(f"ln -s {victim} planted").ok()
    box.sh("true", "--result", "planted").refused("link")
    assert victim.read_text() == "kept"


def test_the_result_can_go_to_a_descriptor(box):
    assert json.loads(box.sh("true", "--result", "/dev/stderr").err)["outcome"] == "exited"


def test_explain_gives_each_grant_its_origin(repo):
    repo.write(".env")
    data = repo.write("../data")
    options = ["--read", f"{data}:/in/data", "--env", f"TOKEN={SECRET}", "--timeout", "90s"]
    plan = repo.explain(*options)
    paths = {entry["path"]: (entry["access"], entry["origin"]) for entry in plan["paths"]}
    assert paths["/in/data"] == ("read", "--read")
    assert paths[str(repo.workspace)] == ("write", "workspace")
    assert paths[str(repo.path(".env"))] == ("hidden", ".env file")
    assert paths[str(repo.path(".git/hooks"))] == ("protected", "git hooks")
    assert plan["limits"]["timeout"]["value"] == "90s"
    assert any("socket" in gap for gap in plan["gaps"]) == (plan["landlock_abi"] < 9)

    text = repo.call("explain", *options).ok()
    assert f"/in/data, from {data}" in text and "TOKEN" in text and SECRET not in text


def test_doctor_passes_here(box):
    report = json.loads(box.call("doctor", "--json").ok())
    checks = {check["name"]: check for check in report["checks"]}
    assert report["ok"] and checks["sandbox"]["status"] == checks["seccomp"]["status"] == "ok"
    assert all(check["fix"] for check in checks.values() if check["status"] != "ok")


def test_without_user_namespaces_nothing_runs_and_the_fix_is_named(box):
    if box.uid == 0:
        pytest.skip("root can't give up its rights in a namespace that maps it alone")
    # The limit is set in a namespace of the test's own, and goes with it.
    forbid = "unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces && exec %s'"
    box.host(forbid % f"{box.hutch} run touch ran").refused("user.max_user_namespaces")
    assert not box.path("ran").exists()
    done = box.host(forbid % f"{box.hutch} doctor")
    assert done.code == 1 and "user.max_user_namespaces" in done.out


@pytest.mark.parametrize(
    "call",
    [
        "seccomp",
        "landlock_restrict_self",
        "capset",
        "pivot_root",
        "mount_setattr",
        "move_mount",
        "setns",
        "unshare",
        "close_range",
        "setsid",
    ],
)
def test_a_step_that_fails_stops_the_run(box, call):
    if call.startswith("landlock") and box.explain()["landlock_abi"] == 0:
        pytest.skip("this kernel has no Landlock")
    box.env["ASAN_OPTIONS"] = "detect_leaks=0"  # the leak checker can't run under a tracer
    tracer = ["strace", "-fo", os.devnull, "-e", f"inject={call}:error=EIO"]
    finish(box.spawn([*tracer, box.hutch, "run", "touch", "ran"])).refused("Input/output error")
    assert not box.path("ran").exists()


def test_an_apparmor_profile_that_cannot_be_applied_is_refused(box):
    box.call("run", "--apparmor=no-such-profile", "echo", "ran").refused("--apparmor")
