"""What the tests of each way to install hutch have in common."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from harness import SECRET

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HUTCH", "build/hutch")).resolve().parent
PLAIN_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

# The job of the README, and then each helper program that needs no engine.
JOBS = f"""
    set -e
    mkdir out
    hutch run --no-workspace --read data.csv:/in/data.csv --read job.py:/in/job.py \\
        --write out:/out --memory 512M --timeout 60s -- python3 /in/job.py
    cat out/totals.json
    echo {SECRET} >~/key
    hutch run -- sh -c 'cat ~/key 2>/dev/null || echo hidden'
    hutch run --allow a.test -- echo brokered
    hutch run --cow --name fix -- touch made
    hutch apply fix >/dev/null
    ls made
    hutch image ls --json >/dev/null
    hutch mcp </dev/null
    echo '{{"command": "true"}}' | hutch batch - >/dev/null
    hutch serve --listen nowhere 2>&1 | grep -o 'write an address'
    hutch create dev >/dev/null
    printf 'GET /health HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n' |
        hutch exec dev -- /run/hutch/envd | grep -o 'HTTP/1.1 204'
    hutch rm --force dev >/dev/null
"""


def check_jobs(shell):
    """`shell` runs a script in an empty folder, with the installed hutch on its PATH."""
    for name in ["data.csv", "job.py"]:
        shell(f"printf %s {shlex.quote((TOP / 'examples' / name).read_text())} >{name}").ok()
    totals, *rest = shell(JOBS).ok().splitlines()
    assert json.loads(totals) == {"north": 165, "south": 80, "west": 200}
    assert rest == ["hidden", "brokered", "made", "write an address", "HTTP/1.1 204"]


def output_of(*argv, **how):
    return subprocess.check_output(argv, **{"text": True, "env": PLAIN_ENV, **how})


def make(*words, **how):
    """Takes the build under test as it is."""
    argv = ["make", "-s", "-C", TOP, "-o", "all", f"BUILD={BUILD}", *words]
    return subprocess.run(argv, text=True, capture_output=True, **{"env": PLAIN_ENV, **how})


def make_ok(*words, **how):
    done = make(*words, **how)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def table_flags():
    """From the source, and so by another way than the generator's."""
    names = re.findall(r'^\t\{ "([a-z-]+)",', (TOP / "src/policy/options.c").read_text(), re.M)
    assert {"workspace", "memory", "profile"} <= set(names)
    return [f"--{name}" for name in names]


def subcommands():
    names = set(re.findall(r'\t\{ "([a-z]+)", ', (TOP / "src/front/cli/main.c").read_text()))
    assert {"run", "fork", "batch"} <= names
    return sorted(names - {"help", "version"})
