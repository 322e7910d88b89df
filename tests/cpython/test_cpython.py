"""CPython's own tests must end the same way bare, under `hutch run`, and under --cow."""

import collections
import os
import subprocess
import warnings

import pytest
from cpython_differences import complaint, is_same, kind, unused_patterns
from cpython_runs import POWERLESS_ROOT, enter_island, new_box, run_ways, spawn_as_powerless_root
from harness import finish

pytestmark = pytest.mark.slow

MODULES = [
    "test_os",
    "test_posix",
    "test_subprocess",
    "test_signal",
    "test_socket",
    "test_pty",
    "test_openpty",
    "test_shutil",
    "test_asyncio",
    "test_multiprocessing_fork",
    "test_multiprocessing_forkserver",
    "test_multiprocessing_spawn",
    "test_multiprocessing_main_handling",
]
SANDBOXES = ["run", "cow"]
RETRIES = 2


@pytest.fixture(scope="module", autouse=True)
def own_network(scratch):
    # Anyone else's network namespace comes with a user namespace, in which no run would be bare.
    if os.geteuid() != 0:
        pytest.skip("needs root: run `sudo make test-slow`")

    # Importing one would write to the current folder.
    probe = "import importlib.util; exit(not importlib.util.find_spec('test.test_os'))"
    if subprocess.run(["/usr/bin/python3", "-c", probe], env={}, check=False).returncode != 0:
        pytest.skip("needs CPython's tests, such as Debian's libpython3.11-testsuite")
    enter_island(scratch)


def describe(runs, way, name):
    return "".join(
        f"\n  {each}: {kind(outcomes)} {''.join(outcomes.values())}"
        for each in ["bare", way]
        for outcomes in [runs[each].get(name, {})]
    )


def complaints(who, runs, way):
    bare, inside = runs["bare"], runs[way]
    return {
        name: f"{name} {text}{describe(runs, way, name)}"
        for name in sorted({*bare, *inside})
        if (text := complaint(who, name, bare.get(name, {}), inside.get(name, {})))
    }


def lasting_complaints(scratch, who, module, runs, way):
    """Runs just those cases again. One that then fails or is missing bare has shown nothing."""
    left = complaints(who, runs, way)
    for _ in range(RETRIES):
        if not left:
            break
        again = run_ways(scratch, who, ["bare", way], module, list(left))
        for name in (left.keys() & again["bare"].keys()) - complaints(who, again, way).keys():
            bare = again["bare"][name]
            if kind(bare) == "pass" or is_same(bare, runs["bare"].get(name, {})):
                warnings.warn(f"only sometimes: {left.pop(name)}", stacklevel=1)
    return list(left.values())


def print_counts(who, module, runs):
    for way, cases in runs.items():
        counts = collections.Counter(map(kind, cases.values()))
        counts["differ"] = sum(
            not is_same(outcomes, cases.get(name, {})) for name, outcomes in runs["bare"].items()
        )
        print(who, module, way, dict(sorted(counts.items())))


@pytest.mark.parametrize("module", MODULES)
@pytest.mark.parametrize("who", ["root", "user"])
def test_every_case_ends_as_it_does_bare(scratch, who, module):
    runs = run_ways(scratch, who, ["bare", *SANDBOXES], module)
    print_counts(who, module, runs)

    # A module that is broken everywhere would agree with itself.
    kinds = [kind(outcomes) for outcomes in runs["bare"].values()]
    assert kinds.count("pass") > len(kinds) / 2
    assert unused_patterns(who, module, runs["bare"]) == []

    left = [
        text for way in SANDBOXES for text in lasting_complaints(scratch, who, module, runs, way)
    ]
    assert not left, "\n".join(left)


def test_bare_root_has_no_power_over_the_host(scratch):
    box = new_box(scratch, "root", "bare")
    script = """
        id -u; touch file; readlink /proc/self/ns/uts
        for path in /etc /proc/sys/vm/swappiness; do test ! -w $path || echo $path; done
    """
    uid, names, *writable = finish(spawn_as_powerless_root(box, ["sh", "-c", script])).ok().split()
    assert (uid, writable) == ("0", [])
    assert names != os.readlink("/proc/self/ns/uts")
    assert box.path("file").stat().st_uid == POWERLESS_ROOT
