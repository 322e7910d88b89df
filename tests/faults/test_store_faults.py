"""Whatever fails, each sandbox and snapshot is as it was before an operation, or as after it."""

import pytest
from stores import OPERATIONS, Room, Store, small_disk
from tracing import DESCRIPTOR_LIMITS, matching
from trials import params

ROOMS = [*(Room(pages=count) for count in range(12)), *(Room(files=count) for count in range(24))]

# No sample should pass over these: each could be taken for a file's absence, or leaves a copy.
TREACHEROUS = {
    "unnamed": r"ENOMEM at 0:(faccessat.* scratch$|recvmsg)",
    "snapshot": r"ENOMEM.*(fgetxattr|openat2.* renewed$)|SIGKILL.*rename",
    "restore": r"rename",
    "prune": r"ENOMEM.*(faccessat.* mirror|openat2.* snapshots)$",
    "exec": r"ENOMEM at 0\.1\.1:openat:.* /dev/null$",
    "apply": r"ENOMEM.*fgetxattr.*opaque$",
}


@pytest.fixture(params=params(OPERATIONS, also_sanitized=["copy", "restore", "apply"]))
def store(request, box, ledger, tools):
    with small_disk(box) as disk:
        yield Store(box, ledger, tools, disk, request.param)


def test_an_operation_meets_a_fault(box, store, trials):
    cases = [
        *trials.choose(store.failures, 2),
        *trials.choose(store.kills, 2),
        *trials.choose(ROOMS, 1),
        *trials.choose(DESCRIPTOR_LIMITS, 1),
    ]
    if store.operation in TREACHEROUS and trials.has_fixed_cases:
        cases += matching(store.failures + store.kills, TREACHEROUS[store.operation])
    trials.run(cases, store.attempt)
