"""Compares the HTTP/1.1 parser with Node's, on seeded changes to valid requests."""

import base64
import collections
import os
import random
import re
import subprocess
from pathlib import Path

CASES = 20000
NEXT = b"GET /next HTTP/1.1\r\nHost: b.test\r\n\r\n"
SEEDS = [
    b"GET /a/b?c=d HTTP/1.1\r\nHost: a.test\r\nAccept: */*\r\n\r\n",
    b"POST /a HTTP/1.1\r\nHost: a.test\r\nContent-Length: 5\r\n\r\nhello",
    b"PUT http://a.test/ HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"3\r\nabc\r\nA;x=y\r\n0123456789\r\n0\r\nX-Sum: 1\r\n\r\n",
    b"POST /a HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi",
]
PIECES = [
    *(bytes([byte]) for byte in b'\r\n\t :;,="+-_0159aF%/#\0\x0b\x7f\x80\xff'),
    b"\r\n",
    b"Content-Length: 3\r\n",
    b"Content_Length: 3\r\n",
    b"Transfer-Encoding: chunked\r\n",
    b"Transfer-Encoding: gzip\r\n",
    b"Host: c.test\r\n",
]

# Where Node stops and we go on. None of these bears on where a request ends.
LENIENCIES = {
    "!HPE_CLOSED_CONNECTION": "a request after the last, which is judged like any other",
    "!HPE_INVALID_METHOD": "a method that Node doesn't know",
    "!HPE_INVALID_URL": "a target that is not ASCII, or that the broker goes on to refuse",
    "!HPE_STRICT": "an odd chunk extension, which is not passed on",
    "!HPE_INVALID_CONTENT_LENGTH": "a tab after the length, which is not passed on",
}


def change(noise, seed):
    data = bytearray(seed)
    for _ in range(noise.randint(1, 3)):
        at, piece = noise.randrange(len(data)), noise.choice([b"", *PIECES])
        if len(piece) > 2:
            at = data.find(b"\n", at) + 1
        data[at : at + noise.choice([0, 0, 1, 2]) * (len(piece) < 3)] = piece
    return bytes(data) + NEXT


def verdicts(argv, cases):
    lines = "".join(base64.b64encode(case).decode() + "\n" for case in cases)
    done = subprocess.run(
        argv, input=lines, capture_output=True, text=True, check=True, env={"PATH": os.defpath}
    )
    return [line.split() for line in done.stdout.splitlines()]


def test_no_request_is_framed_otherwise_than_by_node():
    noise = random.Random(1)
    cases = [seed + NEXT for seed in SEEDS] + [
        change(noise, noise.choice(SEEDS)) for _ in range(CASES)
    ]
    program = Path(os.environ.get("HUTCH", "build/hutch")).parent / "tests/verdicts"
    ours = verdicts([program], cases)
    nodes = verdicts(["node", Path(__file__).with_name("verdicts.js")], cases)
    assert ours[: len(SEEDS)] == nodes[: len(SEEDS)] and all(
        len(found) == 2 for found in ours[: len(SEEDS)]
    )

    tally = collections.Counter()
    for case, found, theirs in zip(cases, ours, nodes, strict=True):
        problem = theirs.pop() if theirs and theirs[-1][0] == "!" else None
        if found == theirs:
            tally["the same"] += 1
        elif found == theirs[: len(found)]:
            tally["we are stricter"] += 1
        else:
            assert theirs == found[: len(theirs)] and problem in LENIENCIES, (
                case,
                found,
                theirs,
                problem,
            )
            assert "LENGTH" not in problem or re.search(rb"Length: *\d+ *\t", case), case
            tally[LENIENCIES[problem]] += 1
    print(dict(tally))
    assert tally["the same"] > 0.85 * CASES
