"""What the tests of the Python package share, apart from fixtures."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

# Its children hold a lock on a file in the workspace, where the host can see whether they live.
HOLDER = "exec 9>lock; flock 9; setsid sleep 60 & echo ready; touch ready; wait"

# For a test that must get something done before a time-out. It takes the next if it came too late.
TIMEOUTS_S = [0.3, 1, 4, 16, 64]


def holder_lives(host):
    return host.host("flock -n lock true").code != 0
