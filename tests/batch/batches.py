"""Writes jobs, and reads their results."""

import json

# Waits for the test to make the file "go".
HELD = "touch held; while [ ! -e go ]; do sleep 0.01; done"


def write_jobs(box, *jobs):
    lines = [job if isinstance(job, str) else json.dumps(job) for job in jobs]
    return box.write("jobs.jsonl", "".join(line + "\n" for line in lines))


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def by_id(text):
    results = parse(text)
    found = {result["id"]: result for result in results}
    assert len(found) == len(results), text
    return found


def run(box, jobs, *options, code=0, **how):
    write_jobs(box, *jobs)
    done = box.call("batch", "jobs.jsonl", *options, **how)
    assert done.code == code, done
    return by_id(done.out)


def start(box, *options, **how):
    return box.spawn([box.hutch, "batch", "jobs.jsonl", *options], **how)


def journals(box):
    return list(box.home.glob(".local/state/hutch/batches/*"))
