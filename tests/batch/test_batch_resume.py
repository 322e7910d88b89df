"""A batch that is cut off loses no result, and repeats no finished job."""

import json
import signal
from pathlib import Path

import pytest
from batches import HELD, by_id, journals, parse, start, write_jobs
from harness import finish, wait_until

JOBS = [
    {"id": "a", "command": "echo a >>runs; echo A"},
    "not json",
    {"id": "b", "command": "echo b >>runs; exit 4"},
    {"id": "held", "command": HELD},
    {"id": "c", "command": "echo c >>runs"},
]
IDS = {"a", None, "b", "held", "c"}


def cut_off(box, number=signal.SIGKILL, **how):
    write_jobs(box, *JOBS)
    process = start(box, "-j1", **how)
    wait_until(box.path("held").exists)
    process.send_signal(number)
    done = finish(process)
    wait_until(lambda: not box.survivors())
    box.write("go")
    return done


def runs(box):
    return "".join(sorted(box.read("runs").split()))


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_the_same_command_resumes(box, number, code):
    first = cut_off(box, number)
    assert first.code == code and set(by_id(first.out)) == {"a", None, "b"}
    second = box.call("batch", "jobs.jsonl")
    assert second.code == 1 and "resuming: 2 jobs" in second.err
    assert second.out.startswith(first.out) and set(by_id(second.out)) == IDS
    assert by_id(second.out)["held"]["outcome"] == "exited"
    assert runs(box) == "abc" and journals(box) == []

    assert "resuming" not in box.call("batch", "jobs.jsonl").err
    assert runs(box) == "aabbcc"


def test_appending_gives_each_result_once_even_after_a_torn_line(box):
    path = box.write("out.jsonl", "")
    with path.open("a") as out:
        cut_off(box, stdout=out)
        out.truncate(path.stat().st_size - 20)
        assert finish(start(box, stdout=out)).code == 1
    assert set(by_id(path.read_text())) == IDS and runs(box) == "abc"


def test_a_torn_journal_costs_only_the_torn_result(box):
    cut_off(box)
    (journal,) = journals(box)
    journal.write_bytes(journal.read_bytes()[:-20])
    assert set(by_id(box.call("batch", "jobs.jsonl").out)) == IDS and runs(box) == "abbc"


def test_a_journal_of_another_version_is_kept_until_fresh(box):
    cut_off(box)
    (journal,) = journals(box)
    journal.write_text(journal.read_text().replace("hutch-batch 1", "hutch-batch 2"))
    box.call("batch", "jobs.jsonl").refused("--fresh")
    assert set(by_id(box.call("batch", "jobs.jsonl", "--fresh").out)) == IDS
    assert runs(box) == "aabbc"


def test_only_edited_lines_run_again(box):
    cut_off(box)
    write_jobs(box, {"id": "b", "command": "echo b >>runs"}, JOBS[0])
    results = by_id(box.call("batch", "jobs.jsonl").ok())
    assert (results["a"]["line"], results["a"]["stdout"], runs(box)) == (2, "A\n", "abb")


@pytest.mark.parametrize(("option", "left"), [("--fresh", 0), ("--env=A=1", 1)])
def test_fresh_or_other_options_start_again(box, option, left):
    cut_off(box)
    assert set(by_id(box.call("batch", "jobs.jsonl", option).out)) == IDS
    assert runs(box) == "aabbc" and len(journals(box)) == left


def test_one_batch_does_not_run_twice_at_once(box):
    write_jobs(box, {"id": 1, "command": HELD})
    process = start(box)
    wait_until(box.path("held").exists)
    box.call("batch", "jobs.jsonl", "--fresh").refused("running already")
    box.write("go")
    assert set(by_id(finish(process).ok())) == {1}


def test_a_result_that_cannot_be_printed_is_kept(box):
    text = json.dumps(JOBS[0])
    with Path("/dev/full").open("w") as full:
        done = finish(box.spawn([box.hutch, "batch", "-"], stdout=full), text)
    assert done.code == 125 and "standard output" in done.err
    (result,) = parse(finish(box.spawn([box.hutch, "batch", "-"]), text).ok())
    assert result["stdout"] == "A\n" and runs(box) == "a"


def test_a_signal_ends_the_wait_for_a_stalled_reader(box):
    write_jobs(box, {"id": 1, "command": "yes | head -c 500000"})
    process = start(box, "--max-output=1M")
    assert process.stdout.read(1) == "{"
    process.terminate()
    assert process.wait(60) == 143
    again = box.call("batch", "jobs.jsonl", "--max-output=1M")
    assert "resuming: 1 job" in again.err and len(by_id(again.ok())[1]["stdout"]) == 500_000
