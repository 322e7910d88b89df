"""Commands, their results, and their output as it comes."""

import asyncio
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import hutch
import pytest
from python_support import HOLDER, holder_lives


def test_a_list_is_words_and_a_string_is_a_shell_line(sandbox):
    assert sandbox.run(["echo", "$HOME; --help", ""]).stdout == "$HOME; --help \n"
    result = sandbox.run(r"printf 'a\377'; echo b >&2; exit 125")
    assert (result.exit_code, result.outcome, result.ok) == (125, "exited", False)
    assert (result.stdout, result.stdout_bytes, result.stderr) == ("a\ufffd", b"a\xff", "b\n")
    missing = sandbox.run(["no-such-program"])
    assert missing.exit_code == 127 and "not found" in missing.message


def test_input_and_output_larger_than_a_pipe(sandbox):
    data = os.urandom(900_000)
    result = sandbox.run(["cat"], input=data)
    assert result.stdout_bytes == data and not result.truncated
    assert sandbox.run(["true"], input=data).ok
    assert sandbox.run(["cat"]).stdout == ""


def test_output_is_capped(sandbox):
    result = sandbox.run("printf start; head -c 5000000 /dev/zero; printf 'end!!'", max_output=10)
    assert result.ok and result.truncated and result.stdout_bytes == b"startend!!"
    assert result.stdout == "start\n[5000000 bytes omitted]\nend!!"
    assert not sandbox.run("printf 123", max_output=3).truncated
    assert sandbox.run("printf 123", max_output=0).stdout_bytes == b""


def test_env_and_cwd_belong_to_one_command(sandbox, host):
    os.environ["MINE"] = "made-up"
    assert sandbox.run("echo $A $MINE", env={"A": "x=y"}).stdout == "x=y\n"
    assert sandbox.run("echo $A $MINE", env=["MINE"]).stdout == "made-up\n"
    os.chdir(host.mkdir("-sub"))
    os.environ["HOME"] = str(host.mkdir(host.top / "other"))
    assert sandbox.run(["pwd"], cwd="-sub").stdout == f"{host.workspace}/-sub\n"
    assert sandbox.run(["pwd"]).stdout == f"{host.workspace}\n"
    assert sandbox.run("pwd; echo $PWD", cwd="~").stdout == 2 * sandbox.run("echo ~").stdout
    nowhere = sandbox.run(["pwd"], cwd="absent")
    assert (nowhere.exit_code, nowhere.error_code) == (127, "cannot-run")
    assert "/absent: No such" in nowhere.stderr
    for program in ["no-such-program", "/etc/passwd"]:
        here, there = sandbox.run([program]), sandbox.run([program], cwd="/tmp")
        assert here.error_code == there.error_code == "cannot-run"
        assert (here.exit_code, here.stderr) == (there.exit_code, there.stderr)


def test_timeout_and_check(sandbox):
    with pytest.raises(hutch.CommandError, match="out of time") as caught:
        sandbox.run("sleep 60", timeout=timedelta(milliseconds=50), check=True)
    assert pickle.loads(pickle.dumps(caught.value)).result.outcome == "timeout"
    assert isinstance(caught.value, hutch.TimeLimitError) and isinstance(caught.value, TimeoutError)
    with pytest.raises(hutch.CommandError, match=r"status 3\n\\x1bwhy"):
        sandbox.run(r"printf '\033why' >&2; exit 3", check=True)


def test_denials_are_typed(host):
    host.host("git init -q").ok()
    with hutch.Sandbox() as box:
        [denial] = box.run("echo /tmp >.git/commondir").denials
    assert denial.action == "disarmed" and denial.target.endswith("commondir")


def test_mistakes_are_named_and_leak_nothing(sandbox):
    before = os.listdir("/proc/self/fd")
    for command, keywords, kind, message in [
        ([], {}, ValueError, "empty"),
        (b"true", {}, TypeError, "not bytes"),
        (["echo", None], {}, TypeError, "not NoneType"),
        ("echo \0", {}, ValueError, "embedded null byte"),
        ("x" * 3_000_000, {}, hutch.Error, "too long"),
        ("true", {"timeout": "soon"}, hutch.Error, "'soon' is not a duration"),
        ("true", {"timeout": 0}, hutch.Error, "--timeout"),
        ("true", {"env": {"a b": "c"}}, hutch.Error, "not a variable name"),
        ("true", {"input": 3}, TypeError, "input"),
        ("true", {"max_output": -1}, ValueError, "max_output"),
    ]:
        with pytest.raises(kind, match=message):
            sandbox.run(command, **keywords)
    assert sandbox.run("true").ok and len(os.listdir("/proc/self/fd")) <= len(before)


def test_threads_share_a_sandbox(sandbox):
    with ThreadPoolExecutor(8) as pool:
        outputs = pool.map(lambda n: sandbox.run(["cat"], input=str(n)).stdout, range(24))
        assert list(outputs) == [str(n) for n in range(24)]


# It goes on only once its first output has been seen, which ends within a character.
TWO_PARTS = r"printf 'a\303'; until [ -e go ]; do sleep 0.01; done; printf '\251'; echo e >&2"


def check_parts(chunks, result):
    assert (chunks[0].text, chunks[0].data) == ("a", b"a\xc3")
    assert "".join(one.text for one in chunks if one.source == "stdout") == result.stdout == "aé"
    assert [one.text for one in chunks if one.source == "stderr"] == ["e\n"]


def test_stream(host):
    with hutch.Sandbox() as box:
        stream, chunks = box.stream(TWO_PARTS, timeout=60), []
        for chunk in stream:
            chunks.append(chunk)
            host.write("go")
        check_parts(chunks, stream.result)
        with pytest.raises(hutch.Error, match="over"):
            list(stream)
        with pytest.raises(hutch.CommandError, match="status 1"):
            list(box.stream("false", check=True))

        with box.stream(HOLDER) as stream:
            for _ in stream:
                assert holder_lives(host)
                break
        assert not holder_lives(host)
        with pytest.raises(hutch.Error, match="no result"):
            print(stream.result)


def test_async_stream(host):
    async def main():
        async with hutch.AsyncSandbox() as box:
            stream, chunks = box.stream(TWO_PARTS, timeout=60), []
            async for chunk in stream:
                chunks.append(chunk)
                host.write("go")
            check_parts(chunks, stream.result)

            async with box.stream(HOLDER.replace("wait", "yes | head -c 50M")) as stream:
                async for _ in stream:
                    assert holder_lives(host)
                    break
            assert not holder_lives(host)

    asyncio.run(main())


@pytest.mark.costly
def test_another_user(host):
    with hutch.Sandbox(sudo=True, no_workspace=True) as box:
        result = box.run("id -un; pwd; echo $HOME", user=0, cwd="~", env={"HOME": "/given"})
        assert result.stdout.split() == ["root", "/root", "/given"]
        assert box.start(["id", "-un"], user="man").wait().stdout == "man\n"
        assert box.run(["/usr/bin/id", "-u"], user=0, env={"PATH": "/absent"}).stdout == "0\n"
        assert "nobody-here" in box.run("true", user="nobody-here").stderr
        for user in ["root", "man"]:
            box.write(f"/tmp/{user}/file", "text", user=user)
            assert box.stat(f"/tmp/{user}/file", user="root").owner == user
        box.write("/etc/made-up", "text", user="root")
        assert box.read_text("/etc/made-up") == "text"

        # envd reads this before it answers.
        box.run("rm /etc/passwd; mkfifo /etc/passwd", user="root", check=True)
        with pytest.raises(hutch.TimeLimitError):
            box.start("true", timeout=0.1)
