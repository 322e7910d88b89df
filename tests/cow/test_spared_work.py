"""What a --cow run skips, and that nothing is the worse for it."""

from harness import SECRET, finish, wait_until
from trees import COW

STORE = "~/.local/state/hutch"
KEY = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n"


def test_a_summary_is_kept_only_while_it_holds(box):
    box.write("edited", "old\n"), box.write("below/a", "a\n")
    summary = box.path(f"{STORE}/sandboxes/fix/summary-1")

    def report(script):
        done = box.sh(script, *COW)
        done.ok()
        return done.err.split("has: ")[1].splitlines()[0]

    def is_kept(expected):
        before = summary.read_bytes()
        assert report("cat edited own/deep/b") == expected
        return summary.read_bytes() == before

    expected = report("echo new >edited; mkdir -p own/deep; echo b >own/deep/b")
    assert expected == "1 added, 1 modified"
    for mine, theirs, then in [
        (None, "echo old >edited", "1 added"),
        (None, "echo more >>below/a", "1 added, 1 modified"),
        ("other\n", "true", "1 added, 1 modified, 1 conflict"),
    ]:
        wait_until(lambda expected=expected: is_kept(expected))
        if mine:
            box.write("below/a", mine)
        assert report(theirs) == (expected := then)


def test_runs_at_once_make_no_checkpoint_and_miss_no_secret(box):
    box.write("plain", "worth keeping")
    placeholder = box.write("key", "none yet")
    first = box.start("echo ready; read go", "--cow")
    box.sh("true", "--cow").ok()
    finish(first, "\n").ok()
    stored = [path for path in box.path(f"{STORE}/workspaces").rglob("*") if path.is_file()]
    assert stored and not any(b"worth keeping" in path.read_bytes() for path in stored)

    # This changes no folder's times.
    placeholder.write_text(KEY)
    assert box.sh("cat key; cat plain", "--cow").ok() == "worth keeping"
