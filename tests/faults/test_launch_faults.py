"""Whatever fails in a launch, the command has every layer or never runs, and nothing is left."""

import pytest
from launches import SCENARIOS, Launches
from tracing import DESCRIPTOR_LIMITS, matching
from trials import params

# No sample should pass over these: each is tempting to ignore, or to take for a file's absence.
TREACHEROUS = {
    "guards": r"getcwd:1 |project/(\.envrc|nested/\.git|\.git/(config|hooks|index|modules))$",
    "lasting": r"0\.1:recvmsg|0\.2:write|(0\.1\.1|0\.1\.1\.1\.1):sendmsg",
    "landlock": r":flock:1 |:prctl:5 |openat2.* /proc$",
}


@pytest.fixture(params=params(SCENARIOS, also_sanitized=["guards", "layer", "lasting"]))
def launches(request, box, ledger, tools, small_root):
    if request.param == "landlock" and box.explain()["landlock_abi"] < 6:
        pytest.skip("this kernel's Landlock is too old for that tier")
    return Launches(box, ledger, tools, small_root, request.param)


def test_a_launch_meets_a_fault(box, launches, trials):
    assert launches.attempt(DESCRIPTOR_LIMITS[0]) == "never ran"
    assert launches.attempt(DESCRIPTOR_LIMITS[-1]) == "confined"
    cases = [
        *trials.choose(launches.failures, 10),
        *trials.choose(launches.kills, 4),
        *trials.choose(DESCRIPTOR_LIMITS[1:-1], 2),
    ]
    if launches.scenario in TREACHEROUS and trials.has_fixed_cases:
        cases += matching(launches.failures, TREACHEROUS[launches.scenario])
    trials.run(cases, launches.attempt)
