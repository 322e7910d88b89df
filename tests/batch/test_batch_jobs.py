"""What a line may say, and what comes back for it."""

import json
import resource

import pytest
from batches import HELD, by_id, journals, parse, run, start, write_jobs
from harness import SECRET, finish, wait_until


def test_each_line_gets_a_sandbox_and_a_result(box):
    key = box.write("~/.ssh/key")
    jobs = [
        {"id": "line", "command": "echo out; echo err >&2; touch /tmp/mark; exit 3"},
        {"id": 7, "command": ["echo", "$HOME", 1.5]},
        {"command": "test ! -e /tmp/mark"},
        {"id": "input", "command": "wc -c", "stdin": "é\0" * 100_000},
        {"id": "nosy", "command": ["cat", str(key)]},
        {"id": "granted", "command": ["cat", str(key)], "read": str(key)},
        {"id": "slow", "command": "sleep 60", "timeout": 0.05},
        {"id": "missing", "command": ["no-such-program"]},
    ]
    results = run(box, jobs, "-j1", code=1)
    assert {name: (one["outcome"], one["exit_code"]) for name, one in results.items()} == {
        "line": ("exited", 3),
        7: ("exited", 0),
        "line-3": ("exited", 0),
        "input": ("exited", 0),
        "nosy": ("exited", 1),
        "granted": ("exited", 0),
        "slow": ("timeout", 124),
        "missing": ("error", 127),
    }
    assert [(one["version"], one["line"]) for one in results.values()] == [
        (1, line) for line in range(1, 9)
    ]
    assert (results["line"]["stdout"], results["line"]["stderr"]) == ("out\n", "err\n")
    assert results[7]["stdout"] == "$HOME 1.5\n"
    assert results["input"]["stdout"] == "300000\n"
    assert (results["nosy"]["stdout"], results["granted"]["stdout"]) == ("", SECRET)
    assert journals(box) == []


def test_flags_are_defaults_and_a_job_overrides_them(box):
    box.write("private")
    show = "echo $A $B $PASSED; test -e jobs.jsonl && echo project; cat private 2>&-; true"
    jobs = [
        {"id": "plain", "command": show, "memory": None},
        {"id": "mapping", "command": show, "env": {"A": 2, "B": True, "PASSED": None}},
        {"id": "list", "command": show, "env": ["B=x"], "no-workspace": False},
        {"id": "config", "command": show, "no-workspace": False, "config": "none"},
    ]
    box.write("hutch.yaml", f"hide: [{box.path('private')}]\n")
    env = {**box.env, "PASSED": "mine"}
    results = run(box, jobs, "--env", "A=1", "--no-workspace", "--jobs=3", env=env)
    assert {name: one["stdout"] for name, one in results.items()} == {
        "plain": "1\n",
        "mapping": "2 true mine\n",
        "list": "1 x\nproject\n",
        "config": "1\nproject\n" + SECRET,
    }


BAD_LINES = [
    (f'{{"command": {SECRET}}}', "not JSON at column"),
    ('[{"command": "true"}]', "one JSON object on each line"),
    ('{"command": "a", "command": "b"}', "duplicate"),
    ({"id": "x"}, 'needs a "command"'),
    ({"command": []}, 'needs a "command"'),
    ({"command": [["a"]]}, "command: expected a string"),
    ({"command": "a\0b"}, "\\u0000"),
    ({"id": 1.5, "command": "true"}, "id: expected"),
    ({"id": "first", "command": "touch ran"}, "line 1 has this id"),
    ({"command": "touch ran", "cpu_time": 1}, 'Did you mean "cpu-time"'),
    ({"comand": "true"}, 'Did you mean "command"'),
    ({"command": "touch ran", "memory": "lots"}, "--memory"),
    ({"command": "touch ran", "memory": ["1G"]}, "memory: expected"),
    ({"command": "touch ran", "cow": "yes"}, "true or false"),
    ({"command": "touch ran", "hide": True}, "no switch"),
    ({"command": "touch ran", "hide": ""}, "empty"),
    ({"command": "touch ran", "result": "file"}, "no --result"),
    ({"command": "true", "stdin": 1}, "stdin: expected"),
    ({"command": ["true"] * 5000}, "4096"),
    ({"command": "true " + "x" * 200_000}, "too long"),
    ({"command": "true", "stdin": "x" * 5_000_000}, "longer than 4 MiB"),
]


def test_a_bad_line_gets_an_error_with_its_number_and_the_rest_run(box):
    first, last = ({"id": name, "command": "true"} for name in ["first", "last"])
    write_jobs(box, first, "", *(line for line, _ in BAD_LINES), last)
    done = box.call("batch", "jobs.jsonl", "-j", "1")
    first, *bad, last = parse(done.out)
    assert (done.code, first["exit_code"], last["exit_code"]) == (1, 0, 0)
    for number, (result, (_, cause)) in enumerate(zip(bad, BAD_LINES, strict=True), 3):
        assert (result["line"], result["outcome"], result["exit_code"]) == (number, "error", 125)
        assert result["message"].startswith(f"line {number}: ") and cause in result["message"]
        assert not result["started"] and result["message"] in done.err
    assert not box.path("ran").exists() and "made" not in done.out
    assert f"23 of 23 jobs done, {len(BAD_LINES)} failed" in done.err


def test_standard_input_with_a_bom_crlf_and_no_last_newline(box):
    text = '\ufeff{"id": "a", "command": "cat"}\r\n \r\n{"command": "echo é"}'
    results = by_id(finish(box.spawn([box.hutch, "batch", "-"]), text).ok())
    assert {name: one["stdout"] for name, one in results.items()} == {"a": "", "line-3": "é\n"}


def test_output_is_capped_and_is_valid_text(box):
    command = r"printf 'start\377'; head -c 3000000 /dev/zero | tr '\0' x; printf end"
    result = run(box, [{"id": 1, "command": command}], "--max-output", "1K")[1]
    assert result["stdout"].startswith("start\ufffdx") and result["stdout"].endswith("xend")
    assert result["stdout_omitted"] == 3_000_009 - 1024 and len(result["stdout"]) < 1100
    assert result["stderr_omitted"] == 0


def test_so_many_run_at_a_time_and_results_come_as_they_end(box):
    held = [{"id": number, "command": f"touch on-{number}; {HELD}"} for number in range(4)]
    write_jobs(box, held[0], {"id": "quick", "command": "true"}, *held[1:])
    process = start(box, "--jobs", "3")
    assert json.loads(process.stdout.readline())["id"] == "quick"
    wait_until(lambda: len(list(box.workspace.glob("on-*"))) >= 3)
    assert not box.path("on-3").exists()
    box.write("go")
    assert set(by_id(finish(process).ok())) == {0, 1, 2, 3}


def test_no_job_can_change_the_jobs_or_the_results(box):
    probe = "for f in jobs.jsonl out.jsonl other; do (echo >>$f) 2>&- && echo $f; done; true"
    write_jobs(box, {"id": 1, "command": probe})
    box.host(f"{box.hutch} batch jobs.jsonl >out.jsonl").ok()
    assert by_id(box.read("out.jsonl"))[1]["stdout"] == "other\n"
    assert box.sh(probe).ok().split() == ["jobs.jsonl", "out.jsonl", "other"]


def test_the_jobs_are_read_before_any_runs(box):
    forged = json.dumps({"id": "forged", "command": "true"})
    jobs = [{"id": 1, "command": f"echo '{forged}' >>jobs.jsonl", "isolation": "landlock"}]
    assert set(run(box, [*jobs, "\n" * 10_000], "-j1")) == {1}
    assert forged in box.read("jobs.jsonl")


def test_a_batch_that_cannot_start_says_why(box):
    write_jobs(box, *[{"command": "touch ran"}] * 20)
    box.path("wide.jsonl").write_text('{"command": "true"}\n', encoding="utf-16")
    box.path("wide.jsonl").chmod(0o644)
    for words, cause in [
        ([], "name a file"),
        (["nothing.jsonl"], "nothing.jsonl"),
        (["."], "directory"),
        (["wide.jsonl"], "UTF-16"),
        (["jobs.jsonl", "more"], "second"),
        (["jobs.jsonl", "--jobs", "0"], "--jobs"),
        (["jobs.jsonl", "--jobs", "2000"], "1024"),
        (["jobs.jsonl", "--memory", "lots"], "--memory"),
        (["jobs.jsonl", "--memroy", "1G"], "Did you mean --memory"),
        (["jobs.jsonl", "--result", "file"], "no --result"),
        (["jobs.jsonl", "--on", "mars"], "nomad"),
    ]:
        box.call("batch", *words).refused(cause)
    box.host(f"{box.hutch} batch jobs.jsonl >>jobs.jsonl").refused("file of jobs")
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    box.call("batch", "jobs.jsonl", "-j20", **few).refused("Lower --jobs")
    assert not box.path("ran").exists() and journals(box) == []


@pytest.mark.parametrize("words", [["batch", "x", "--help"], ["help", "batch"]])
def test_help(box, words):
    assert "--max-output" in box.call(*words).ok()


def test_an_empty_file_is_an_empty_batch(box):
    assert run(box, []) == {}


def test_a_terminal_gets_a_bar_and_ctrl_c_stops_the_batch(box, terminal):
    write_jobs(box, {"command": "true"}, {"command": HELD})
    terminal.run("hutch batch jobs.jsonl >out.jsonl")
    terminal.expect("[==========          ] 1 of 2 jobs done, 0 failed")
    terminal.type("\x03")
    terminal.expect("run the same command again")
    assert terminal.status() == 130
    assert set(by_id(box.read("out.jsonl"))) == {"line-1"}


def test_an_amount_of_nothing_is_refused_with_the_range(box):
    for option in ["--jobs=0", "--max-output=0", "--jobs=none"]:
        box.call("batch", "jobs.jsonl", option).refused("from 1 to")
