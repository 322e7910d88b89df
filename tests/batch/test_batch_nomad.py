"""Batches on real Nomad: a server and two clients, which can't see the files of the batch."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import island
import pytest
from batches import by_id, journals, run, start, write_jobs
from cluster import Cluster
from harness import SECRET, Box, finish, wait_until

pytestmark = pytest.mark.slow
NOMAD = "--on=nomad"
UID = 54321


@pytest.fixture(scope="module")
def cluster(scratch, fixtures):
    programs = fixtures / "nomad/env/bin"
    if os.geteuid() != 0 or not programs.is_dir():
        pytest.skip("needs root, and `scripts/fixtures nomad`")
    island.enter(scratch)
    for name in ["cluster", "user"]:
        (scratch / name).mkdir(0o755)
    cluster = Cluster(scratch / "cluster", f"{scratch}:{programs}:/usr/bin:/bin", scratch / "user")
    try:
        cluster.start_server()
        cluster.start_client()
        cluster.start_client()
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def box(cluster, scratch):
    box = Box(scratch / "hutch", Path(tempfile.mkdtemp(dir=cluster.hidden)), UID)
    box.env |= cluster.env
    yield box
    box.end_processes()
    assert cluster.call("jobs") == []


def test_inputs_and_results_travel(box):
    box.host("git init -q && git remote add origin https://me:made-up-secret@example.org/x").ok()
    box.host("head -c 20000000 /dev/urandom >big; mkdir ../out sub; ln -s big link").ok()
    box.write("~/data.csv", "1,2\n")
    box.write("vars", "FROM_FILE=file\n")
    box.write("sub/old", "old\n")
    for name in [".env", "private", "~/.ssh/key"]:
        box.write(name)
    look = f"cat .env private .git/config {box.path('~/.ssh/key')} out.jsonl jobs.jsonl; true"
    grants = {"no-workspace": True, "read": "~/data.csv:/in/data", "write": "../out:/out"}
    jobs = [
        {"id": "sum", "command": "md5sum link; cat; echo err >&2; exit 3", "stdin": "é"},
        {"id": "grants", "command": "cp /in/data /out/copy; ! touch /in/data", **grants},
        {"id": "edit", "command": "echo new >>sub/old; mv sub moved; mkdir empty"},
        {"id": "nosy", "command": look, "hide": "private"},
        {"id": "protected", "command": "echo >vars", "protect": "vars"},
        {"id": "slow", "command": "sleep 60", "timeout": 0.1, "no-workspace": True},
        {
            "id": "env",
            "command": "echo $MINE $FROM_FILE $SET $OF_THE_NODE $NOMAD_TOKEN",
            "env": ["MINE", "SET=set", "OF_THE_NODE"],
            "env-file": "vars",
        },
    ]
    results = run(box, jobs, NOMAD, code=1, env={**box.env, "MINE": "mine"})
    assert {name: one["exit_code"] for name, one in results.items()} == {
        **dict.fromkeys(["grants", "edit", "nosy", "env"], 0),
        **{"sum": 3, "protected": 2, "slow": 124},
    }, results
    assert results["sum"]["stdout"] == box.host("md5sum link").out + "é"
    assert results["sum"]["stderr"] == "err\n" and results["sum"]["node"].startswith("node-")
    assert results["env"]["stdout"] == "mine file set\n"
    assert "example.org" in results["nosy"]["stdout"] and SECRET not in results["nosy"]["stdout"]
    assert box.read("../out/copy") == "1,2\n" and box.read("moved/old") == "old\nnew\n"
    assert box.path("empty").is_dir() and box.read(".env") == SECRET
    assert journals(box) == []


def test_files_come_back_whatever_their_mode_or_kind(box):
    box.write("fixed", "old", 0o444)
    box.write("grown", "old")
    box.write("~/single", "old\n")
    commands = [
        "rm -f fixed; echo new >fixed",
        "rm grown; mkdir grown; echo new >grown/file",
        "mkdir -m 700 own; echo new >own/file",
        "mkdir locked; echo new >locked/file; chmod 0 locked/file locked",
        *["mkdir -p cache; echo new >cache/file; chmod a-w cache/file cache"] * 2,
    ]
    single = {"command": "echo new >>/single", "write": "~/single:/single"}
    run(box, [*({"command": one} for one in commands), single], NOMAD)
    for name in ["fixed", "grown/file", "own/file", "locked/file", "cache/file"]:
        assert box.read(name) == "new\n"
    assert box.read("~/single") == "old\nnew\n"
    assert [box.path(name).stat().st_mode & 0o777 for name in ["own", "fixed"]] == [0o700, 0o644]


def test_the_file_of_jobs_travels_only_if_it_is_named(box):
    box.write("data", "")
    jobs = [
        {"id": "moved", "command": "ls /in", "read": ".:/in"},
        {"id": "named", "command": "ls /in", "read": "jobs.jsonl:/in/jobs"},
    ]
    results = run(box, jobs, NOMAD, "--no-workspace")
    assert (results["moved"]["stdout"], results["named"]["stdout"]) == ("data\n", "jobs\n")


def test_brackets_in_a_path_are_no_pattern(box):
    box.write("[a]/jobs.jsonl", '{"id": 1, "command": "true"}\n')
    assert by_id(box.call("batch", "jobs.jsonl", NOMAD, cwd="[a]").ok())[1]["stderr"] == ""


def test_a_job_is_told_of_the_memory_that_it_really_has(box):
    result = run(box, [{"id": 1, "command": "head -c 700M /dev/zero | tail"}], NOMAD, code=1)[1]
    assert result["outcome"] == "out-of-memory" and "--memory 512M" in result["message"], result


def test_a_variable_of_the_job_does_not_steer_the_nodes_hutch(box, cluster):
    job = {"id": 1, "command": "echo $XDG_STATE_HOME", "env": "XDG_STATE_HOME"}
    state = box.mkdir("~/state")
    result = run(box, [job], NOMAD, env={**box.env, "XDG_STATE_HOME": str(state)})[1]
    assert result["stdout"] == f"{state}\n"
    for agent in cluster.agents.values():
        assert not Path(f"/proc/{agent.process.pid}/root{state}").exists()


def test_a_refusal_is_a_result_that_a_resumed_batch_keeps(box):
    write_jobs(box, {"id": 1, "command": "true", "read": "late"}, {"id": 2, "command": "sleep 1"})
    with box.write("../results", "").open("a") as results:
        process = start(box, NOMAD, stdout=results)
        wait_until(lambda: box.read("../results"))
        process.kill()
        process.wait()
        box.write("late")
        assert start(box, NOMAD, stdout=results).wait(60) == 1
    assert [one["exit_code"] for one in by_id(box.read("../results")).values()] == [125, 0]


def test_what_comes_back_reaches_no_more_than_the_job_could(box):
    box.write("private")
    jobs = [{"id": 1, "command": "echo fine >a; echo forged >private", "hide": "private"}]
    result = run(box, jobs, NOMAD, code=1)[1]
    assert result["outcome"] == "error" and "cannot put back" in result["message"], result
    assert (box.read("a"), box.read("private")) == ("fine\n", SECRET)


def test_no_secret_is_in_the_spec_or_on_a_disk(box, cluster):
    command = "echo $KEY; touch started; sleep 3"
    write_jobs(box, {"id": 1, "command": command, "secret": "KEY@api.example.org", "memory": "64M"})
    process = start(box, NOMAD, env={**box.env, "KEY": SECRET})
    wait_until(lambda: sum(map(cluster.commands_on, cluster.agents)))
    (job,) = cluster.call("jobs")
    spec = json.dumps(cluster.call(f"job/{job['ID']}"))
    assert '"MemoryMB": 128' in spec and SECRET not in spec and command not in spec
    search = ["grep", "-rlF", "--devices=skip", SECRET, cluster.top]
    assert subprocess.run(search, capture_output=True, check=False).stdout == b""
    placeholder = by_id(finish(process).ok())[1]["stdout"].strip()
    assert placeholder and SECRET not in placeholder


def test_a_node_keeps_no_checkpoint_of_a_job(box, cluster):
    box.write("data")
    box.write("../out/data")
    grant = {"no-workspace": True, "write": "../out:/out"}
    jobs = [{"command": "echo >>data"}, {"command": "echo >>/out/data", **grant}]
    run(box, jobs, NOMAD)
    assert box.read("data") == box.read("../out/data") == SECRET + "\n"
    stores = list(cluster.top.glob("node-*/.local/state/hutch/workspaces"))
    assert stores and [one for top in stores for one in top.glob("[!.]*")] == []


def test_what_needs_this_machine_is_refused(box):
    options = [{"cow": True}, {"publish": 80}, {"keep": "/x"}, {"image": "./root"}, {"ask": True}]
    jobs = [{"command": "true", **option} for option in options]
    missing = {"id": "missing", "command": "true", "read": "nothing"}
    results = run(box, [*jobs, missing, {"id": "good", "command": "true"}], NOMAD, code=1)
    assert results.pop("good")["exit_code"] == 0 and "nothing" in results.pop("missing")["message"]
    assert ["needs this machine" in one["message"] for one in results.values()] == [True] * 5


def test_a_cluster_that_refuses_or_is_not_there(box):
    write_jobs(box, {"command": "true"})
    for change, cause in [
        ({"NOMAD_TOKEN": ""}, "403"),
        ({"NOMAD_CACERT": ""}, "certificate"),
        ({"NOMAD_ADDR": "http://127.0.0.1:1"}, "cannot reach Nomad"),
        ({"NOMAD_ADDR": "nomad"}, "must begin with"),
    ]:
        box.call("batch", "jobs.jsonl", NOMAD, env=box.env | change).refused(cause)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_resumed_batch_collects_what_went_on_without_it(box, cluster, number):
    write_jobs(box, {"id": 1, "command": "touch started; sleep 3; cat version"})
    box.write("version", "first")
    process = start(box, NOMAD)
    wait_until(lambda: sum(map(cluster.commands_on, cluster.agents)) and cluster.call("jobs"))
    process.send_signal(number)
    finish(process)
    assert len(cluster.call("jobs")) == (number == signal.SIGKILL)
    box.write("version", "second")
    result = by_id(box.call("batch", "jobs.jsonl", NOMAD).ok())[1]
    assert result["stdout"] == ("first" if number == signal.SIGKILL else "second")


def test_a_job_outlasts_the_drain_of_one_node_after_another(box, cluster):
    write_jobs(box, {"id": 1, "command": "touch started; sleep 3; echo done"})
    process = start(box, NOMAD)
    nodes = {node["Name"]: node["ID"] for node in cluster.call("nodes")}
    for _ in range(2):
        before = {name: cluster.commands_on(name) for name in nodes}

        def busy(before=before):
            return [name for name in nodes if cluster.commands_on(name) > before[name]]

        wait_until(busy)
        node = nodes[busy()[0]]
        cluster.call(f"node/{node}/drain", {"DrainSpec": {"Deadline": -1}})
        wait_until(lambda node=node: not cluster.call(f"node/{node}")["Drain"])
        cluster.call(f"node/{node}/eligibility", {"Eligibility": "eligible"})
    assert by_id(finish(process).ok())[1]["stdout"] == "done\n"


def test_each_job_has_one_result_though_a_client_is_killed(box, cluster):
    command = "touch started; sleep 2; rm started; echo {0} | tee done-{0}"
    write_jobs(box, *({"id": n, "command": command.format(n)} for n in range(24)))
    process = start(box, NOMAD, "--jobs=8")
    early = "".join(process.stdout.readline() for _ in range(8))
    doomed, spared = cluster.ready_nodes()
    assert {one["node"] for one in by_id(early).values()} == {doomed, spared}
    wait_until(lambda: cluster.commands_on(doomed))
    cluster.agents[doomed].kill()

    results = by_id(early + process.stdout.read())
    assert finish(process).code == 0
    assert {n: one["stdout"] for n, one in results.items()} == {n: f"{n}\n" for n in range(24)}
    assert all(box.read(f"done-{n}") == f"{n}\n" for n in range(24))
    assert cluster.ready_nodes() == [spared]
