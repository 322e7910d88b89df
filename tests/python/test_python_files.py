"""Files, snapshots, and the changes of a copy-on-write sandbox."""

import asyncio
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import hutch
import pytest
from python_support import TIMEOUTS_S


def test_files_go_in_and_out(sandbox, host):
    data = os.urandom(3_000_000)
    sandbox.write(Path("/tmp/new/folder/data"), data)
    assert sandbox.read_bytes("/tmp/new/folder/data") == data
    for path in ["-n $(x) 'é\n", "~/note"]:
        sandbox.write(path, "é\r\n")
        assert sandbox.read_text(path, max_bytes=4) == "é\r\n"
    assert host.path("-n $(x) 'é\n").exists() and not host.path("~/note").exists()

    host.write("a:b/file", "text")
    sandbox.copy_in("a:b/.", "/tmp/new")
    sandbox.copy_out("/tmp/new", Path("back"))
    assert host.read("back/file") == "text" and host.path("back/folder/data").read_bytes() == data


def test_files_that_are_out_of_reach(sandbox, host):
    host.path("link").symlink_to(host.write("~/key"))
    with pytest.raises(FileNotFoundError, match="'link'"):
        sandbox.read_text("link")
    sandbox.run("mkfifo fifo; printf 12345 >five", check=True)
    for action, message in [
        (lambda: sandbox.read_bytes("fifo"), "not a regular file"),
        (lambda: sandbox.write("fifo", ""), "not a regular file"),
        (lambda: sandbox.read_bytes("five", max_bytes=4), "more than 4 bytes"),
        (lambda: sandbox.write("/usr/made-up", ""), "Read-only|denied"),
        (lambda: sandbox.copy_out("absent", "."), "absent"),
        (sandbox.diff, "without --cow"),
        (sandbox.apply, "without --cow"),
        (lambda: sandbox.restore("absent"), "no snapshot 'absent'"),
        (lambda: sandbox.snapshot("--help"), "can't be a tag"),
    ]:
        with pytest.raises(hutch.Error, match=message):
            action()


def test_a_path_means_what_it_does_to_a_command(host):
    with hutch.Sandbox() as box:
        box.run("mkdir -p a/b; ln -s a/b link; echo inner >a/file; echo outer >file", check=True)
        assert box.read_text("link/../file") == box.run("cat link/../file").stdout == "inner\n"
        assert box.read_text("link/./../../file") == "outer\n"
        box.write("link/../file", "new")
    assert (host.read("a/file"), host.read("file")) == ("new", "outer\n")


def test_errors_have_types(sandbox):
    sandbox.run("printf 12345 >five; touch shut; chmod 0 shut; mkdir folder", check=True)
    for kind, action in [
        (PermissionError, lambda: sandbox.read_text("shut")),
        (PermissionError, lambda: sandbox.write("/usr/made-up", "")),
        (IsADirectoryError, lambda: sandbox.read_text("folder")),
        (IsADirectoryError, lambda: sandbox.write("folder", "")),
        (IsADirectoryError, lambda: sandbox.write("new/", "")),
        (NotADirectoryError, lambda: sandbox.list("five")),
        (FileNotFoundError, lambda: sandbox.stat("absent")),
        (hutch.SizeLimitError, lambda: sandbox.read_text("five", max_bytes=4)),
    ]:
        with pytest.raises(kind) as caught:
            action()
        assert isinstance(caught.value, hutch.Error)


def test_list_and_stat(sandbox, host):
    sandbox.run("mkdir d; echo hi >d/f; chmod 640 d/f; ln -s d l; mkfifo p", check=True)
    os.utime(host.path("d/f"), (0, 86400.5))
    assert [(one.name, one.kind) for one in sandbox.list(depth=2)] == [
        ("d", "directory"),
        ("f", "file"),
        ("l", "symlink"),
        ("p", "other"),
    ]
    file = sandbox.stat("d/f")
    assert (file.path, file.size, file.mode) == (str(host.path("d/f")), 3, 0o640)
    assert file.modified.timestamp() == 86400.5 and sandbox.list("l/")[0].size == 3
    assert sandbox.stat("l").target == str(host.path("d"))


def test_watch(host):
    expected = [hutch.Event("create", "d/f"), hutch.Event("write", "d/f")]
    with hutch.Sandbox(no_workspace=True) as box:
        box.run("mkdir -p w/d", check=True)
        with box.watch("w", recursive=True) as events:
            box.run("echo >w/d/f", check=True)
            assert list(itertools.islice(events, 2)) == expected
        for seconds in TIMEOUTS_S:
            with suppress(hutch.TimeLimitError):
                quiet = box.watch("w", timeout=seconds)
                break
        assert list(quiet) == []
        with pytest.raises(FileNotFoundError, match="'absent'"):
            box.watch("absent")

        async def main():
            async with hutch.AsyncSandbox.attach(box.name) as same, same.watch("w/d") as events:
                await same.run("rm w/d/f")
                async for event in events:
                    return event

        assert asyncio.run(main()) == hutch.Event("remove", "f")


def test_a_hidden_file_is_not_called_missing(host):
    host.write("hidden/deep/key")
    host.write("plain")
    with hutch.Sandbox(hide="hidden") as box:
        with pytest.raises(hutch.Error, match="denied"):
            box.read_text("hidden/deep/key")
        for path in ["absent/key", "/absent", "plain/key"]:
            with pytest.raises(FileNotFoundError):
                box.read_text(path)


@pytest.mark.parametrize("method", ["cow", "cow_copy"])
def test_snapshot_diff_and_apply(make, host, method):
    host.write("file", "old\n")
    with make(**{method: True}) as box:
        assert not box.diff()
        box.run("echo new >file; mkdir .vscode; echo {} >.vscode/tasks.json", check=True)
        assert "-old\n+new\n" in box.diff().patch
        box.snapshot("good")
        box.write("file", "bad\n")
        box.restore("good")
        assert host.read("file") == "old\n"
        held = hutch.Change(".vscode/tasks.json", "added", "file", "editor settings", False)
        assert box.apply().changes == (held,)
        assert host.read("file") == "new\n" and not host.path(".vscode/tasks.json").exists()
        assert not box.apply(allow_risky=True) and host.read(".vscode/tasks.json") == "{}\n"
    assert host.states() == {}


def test_a_conflict_loses_nothing(host):
    with hutch.Sandbox(cow=True) as box:
        box.write("file", "theirs\n")
        host.write("file", "ours\n")
        with pytest.raises(hutch.Error, match="file"):
            box.apply()
        assert (box.read_text("file"), host.read("file")) == ("theirs\n", "ours\n")
        box.close(discard=True)
    assert host.states() == {}


@pytest.mark.parametrize("method", ["cow", "cow_copy"])
def test_changes_outlast_the_block(make, host, method, caplog):
    with pytest.raises(ZeroDivisionError), make(**{method: True}) as box:
        box.write("work", "done")
        raise ZeroDivisionError
    assert f"hutch apply {box.name}" in caplog.text and host.states() == {box.name: "stopped"}
    host.call("apply", box.name).ok()
    assert host.read("work") == "done"


def test_threads_take_turns_at_restarting(host):
    with hutch.Sandbox(cow_copy=True) as box, ThreadPoolExecutor(4) as pool:
        box.write("file", "")
        diffs = [pool.submit(box.diff) for _ in range(4)]
        assert [one.result().changes[0].path for one in diffs] == ["file"] * 4
        assert box.run("true").ok
