"""`hutch mcp`, with the official client and with raw messages."""

import itertools
import json
import os
import select
import shutil
from pathlib import Path

import island
import pytest
from harness import SECRET, finish, wait_until

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
PLOT = f"display({{'image/png': '{PNG}'}}, raw=True)"


@pytest.fixture(scope="session", autouse=True)
def own_network(scratch):
    island.enter(scratch)


class Client:
    def __init__(self, box, *options, **how):
        self.process = box.spawn([box.hutch, "mcp", *options], **how)
        self.numbers = itertools.count(1)
        greeting = self.ask("initialize", protocolVersion="2025-06-18")["result"]
        assert greeting["protocolVersion"] == "2025-06-18"

    def send(self, text):
        self.process.stdin.write(text + "\n")
        self.process.stdin.flush()

    def post(self, method, **parameters):
        number = {} if method.startswith("notifications/") else {"id": next(self.numbers)}
        self.send(json.dumps({"jsonrpc": "2.0", "method": method, "params": parameters, **number}))
        return number.get("id")

    def hear(self):
        line = self.process.stdout.readline()
        assert line, finish(self.process)
        return json.loads(line)

    def ask(self, method, **parameters):
        number, answer = self.post(method, **parameters), self.hear()
        assert answer["id"] == number
        return answer

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]

    def ok(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result["isError"], result
        return result["content"][0]["text"]

    def refused(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result["isError"], result
        return result["content"][0]["text"]


def with_sdk(box, fixtures, calls, *server, sdk="mcp"):
    script = shutil.copy(Path(__file__).parent / "sdk_client.js", box.top)
    argv = ["node", script, fixtures / sdk, json.dumps(calls), box.hutch, *server]
    return json.loads(finish(box.spawn(argv)).ok())


def test_the_official_client_works_with_every_tool(box, fixtures):
    box.write("notes", "one\n")
    calls = [
        ["write_file", {"path": "src/a.txt", "content": "é☃\n"}],
        ["snapshot", {"name": "before"}],
        ["edit_file", {"path": "notes", "old_text": "one", "new_text": "two"}],
        ["diff", {}],
        ["restore", {"name": "before"}],
        ["read_file", {"path": "notes"}],
        ["list_files", {"path": "src"}],
        ["run_code", {"code": "6 * 7"}],
        ["run", {"command": "cat src/a.txt; exit 3"}],
        ["run", {"command": "trap '' TERM; sleep 100"}, {"timeout": 1000}],
        ["run", {"command": "while pgrep -x sleep; do :; done >/dev/null", "background": True}],
        ["job", {"job": 1, "wait": 50}],
    ]
    seen = with_sdk(box, fixtures, calls, "mcp", "--cow", "--name=work")
    assert (
        set(seen["names"]) == {call[0] for call in calls} and "no network" in seen["rules"].lower()
    )
    *early, ran, abandoned, _, job = seen["answers"]
    assert not any(answer["isError"] for answer in early), early
    texts = [answer["content"][0]["text"] for answer in early]
    assert "-one\n+two" in texts[3] and texts[5] == "one\n" and "a.txt" in texts[6]
    assert texts[7] == "42\n"
    assert (ran["structuredContent"]["stdout"], ran["structuredContent"]["exit_code"]) == (
        "é☃\n",
        3,
    )
    assert abandoned == {"code": -32001} and job["structuredContent"]["outcome"] == "exited"

    wait_until(lambda: box.states() == {"work": "stopped"})
    assert not box.path("src").exists()
    box.call("apply", "work").ok()
    assert box.read("src/a.txt") == "é☃\n"


@pytest.mark.parametrize("sdk", ["mcp", "mcp2"])
def test_progress_reaches_an_official_client(box, fixtures, sdk):
    patient = {"resetTimeoutOnProgress": True, "log": str(box.write("heard", ""))}
    command = "until [ $(wc -l <heard) -ge 2 ]; do sleep 0.05; done; echo done"
    calls = [["run", {"command": command}, patient], ["run_code", {"code": PLOT}]]
    seen = with_sdk(box, fixtures, calls, "mcp", sdk=sdk)
    ran, plotted = seen["answers"]
    assert ran["structuredContent"]["stdout"] == "done\n"
    assert len(seen["progress"]) > 1 and seen["progress"] == sorted(set(seen["progress"]))
    assert plotted["content"][1] == {"type": "image", "mimeType": "image/png", "data": PNG}
    assert "no network" in seen["rules"].lower()
    if sdk == "mcp2":
        assert (seen["revision"], seen["subscription"]) == ("2026-07-28", "graceful")


def test_a_request_can_name_its_own_revision(box):
    client, prefix = Client(box), "io.modelcontextprotocol/"

    def ask(method, version="2026-07-28", capabilities=(), **parameters):
        meta = {f"{prefix}protocolVersion": version}
        meta[f"{prefix}clientCapabilities"] = None if capabilities is None else {}
        return client.ask(method, _meta=meta, **parameters)

    found, listed = ask("server/discover")["result"], ask("tools/list")["result"]
    assert found["supportedVersions"][0] == "2026-07-28" and "tools" in found["capabilities"]
    assert (listed["ttlMs"], listed["cacheScope"]) == (0, "private")
    ran = ask("tools/call", name="run", arguments={"command": "echo $((6 * 7))"})["result"]
    assert ran["structuredContent"]["stdout"] == "42\n"
    for result in [found, listed, ran]:
        assert result["resultType"] == "complete"
        assert result["_meta"][f"{prefix}serverInfo"]["name"] == "hutch"
    error = ask("tools/list", version="1900-01-01")["error"]
    assert (error["code"], error["data"]["supported"]) == (-32022, found["supportedVersions"])
    assert ask("tools/list", capabilities=None)["error"]["code"] == -32602
    assert client.ask("ping")["result"] == {}


def test_a_failed_tool_has_a_code(box):
    client = Client(box, "--name=work")

    def code_of(tool, **arguments):
        result = client.call(tool, **arguments)
        assert result["isError"]
        return result["structuredContent"]["error_code"]

    assert code_of("run") == "usage"
    assert code_of("run", command="false") is None
    assert code_of("job", job=7) == code_of("restore", name="one") == "not-found"
    client.ok("snapshot", name="one")
    assert code_of("snapshot", name="one") == "name-taken"
    assert code_of("read_file", path=".") == "failed"
    box.call("stop", "work").ok()
    assert code_of("run", command="true") == code_of("list_files") == "stopped"
    finish(client.process).ok()


def test_someone_elses_server_runs_in_a_sandbox(box, fixtures):
    modules = fixtures / "mcp/node_modules"
    server = modules / "@modelcontextprotocol/server-filesystem/dist/index.js"
    paths = [box.write("notes", "open"), box.write("~/.ssh/key")]
    calls = [["read_text_file", {"path": str(path)}] for path in paths]
    words = ["run", f"--read={modules}", "--", "node", server, box.top]
    notes, key = with_sdk(box, fixtures, calls, *words)["answers"]
    assert notes["content"][0]["text"] == "open" and key["isError"] and SECRET not in str(key)


def test_refusals_come_with_their_reasons(repo):
    box = repo
    key = box.write("~/.ssh/key")
    box.path("link").symlink_to(key)
    client = Client(box, "--allow=a.test", "--add-host=a.test=127.0.0.1")
    for path in [str(key), "link", "~/.ssh/key"]:
        assert "No such file" in client.refused("read_file", path=path)
    assert "Read-only" in client.refused("write_file", path=".git/hooks/pre-push", content="x")
    assert "no rule allows it" in client.refused("run", command="curl -fs http://b.test/")
    assert "--timeout 300ms" in client.refused("run", command="sleep 60", timeout=0.3)
    assert "no argument 'allow'" in client.refused("run", command="true", allow="b.test")
    assert "can't be a name" in client.refused("snapshot", name="--remove")
    assert "without --cow" in client.refused("diff")
    assert "NOT the workspace" in client.ok("snapshot", name="one")
    assert "nowhere" in client.refused("restore", name="nowhere")
    assert "--forks" in client.refused("fork")
    assert key.read_text() == SECRET


def test_files(box):
    client = Client(box)
    big = "".join(f"line {number}\n" for number in range(200_000))
    client.ok("write_file", path="-a b/$(x)", content=big)
    assert box.read("-a b/$(x)") == big
    assert client.ok("read_file", path="-a b/$(x)", first_line=3, lines=2) == "line 2\nline 3\n"
    whole = client.ok("read_file", path="-a b/$(x)")
    assert whole.startswith("line 0\n") and whole.endswith("199999\n") and len(whole) < 33_000

    box.script("tool", "echo a a").write_bytes(b"a \xff a\r\nb")
    assert "2 times" in client.refused("edit_file", path="tool", old_text="a", new_text="c")
    assert "\\r\\n" in client.refused("edit_file", path="tool", old_text="a\nb", new_text="c")
    edits = [
        {"old_text": "a", "new_text": "c", "replace_all": True},
        {"old_text": "b", "new_text": ""},
    ]
    for edit in edits:
        client.post("tools/call", name="edit_file", arguments={"path": "tool", **edit})
    assert [client.hear()["result"]["isError"] for _ in edits] == [False, False]
    assert box.path("tool").read_bytes() == b"c \xff c\r\n" and box.path("tool").stat().st_mode & 1
    client.ok("write_file", path="zeros", content="\0")
    assert "not a text file" in client.refused("read_file", path="zeros")


def test_output_is_capped_and_calls_run_side_by_side(box):
    client = Client(box)
    text = client.ok("run", command=r"printf 'head\377\0'; seq 1000000; echo tail >&2")
    assert (
        text.startswith("head\ufffd\ufffd1\n") and "bytes left out" in text and len(text) < 33_000
    )
    assert text.endswith("1000000\n[standard error]\ntail\n[exited, status 0]")

    slow = client.post("tools/call", name="run", arguments={"command": "mkfifo /tmp/f; cat /tmp/f"})
    client.post(
        "tools/call",
        name="run",
        arguments={"command": "until [ -p /tmp/f ]; do :; done; echo hi >/tmp/f"},
    )
    answers = {answer["id"]: answer for answer in [client.hear(), client.hear()]}
    assert answers[slow]["result"]["structuredContent"]["stdout"] == "hi\n"


def test_jobs_and_cancelling(box):
    client = Client(box)
    client.ok("run", command="echo up; sleep 100", background=True)
    wait_until(lambda: client.ok("job", job=1, wait=0.01) == "up\n[running]")
    assert "[cancelled" in client.ok("job", job=1, kill=True)
    assert "no job 1" in client.refused("job", job=1)

    number = client.post("tools/call", name="run", arguments={"command": "touch up; sleep 100"})
    wait_until(box.path("up").exists)
    client.post("notifications/cancelled", requestId=number)
    client.ok("run", command="while pgrep -x sleep; do :; done", timeout=50)


def test_code_keeps_its_state_through_errors_time_outs_and_cancelling(box):
    client = Client(box)
    number = client.post(
        "tools/call",
        name="run_code",
        arguments={"code": "import os, time; n = 6; open('up', 'w'); time.sleep(100)"},
    )
    wait_until(box.path("up").exists)
    client.post("notifications/cancelled", requestId=number)
    assert client.ok("run_code", code=f"print('é') # {'x' * 500_000}\nn * 7") == "é\n42\n"
    text = client.refused("run_code", code="print('x' * 9_000_000)\nn / 0")
    assert "bytes left out" in text and len(text) < 33_000 and "line 2" in text
    assert text.endswith("ZeroDivisionError: division by zero\n")
    assert "interrupted" in client.refused("run_code", code="time.sleep(100)", timeout=0.2)
    for code in ["time.sleep(0.1); n += 1", "n"]:
        client.post("tools/call", name="run_code", arguments={"code": code})
    assert [client.hear()["result"]["content"][0]["text"] for _ in "ab"] == ["[no output]", "7\n"]

    deaf = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(100)"
    client.refused("run_code", code=deaf, timeout=0.2)
    assert "NameError" in client.refused("run_code", code="n", restart=True)
    assert "at most 1 MiB" in client.refused("run_code", code="#" * 1_100_000)


def test_only_so_many_real_images_come_out_of_code(box):
    client = Client(box)
    content = client.call("run_code", code=f"for _ in range(9): {PLOT}")["content"]
    assert [one.get("data") for one in content[1:]] == [PNG] * 8 and "8 at" in content[0]["text"]
    for data, reason in [
        ("'<script>'", "neither a PNG"),
        ("b'GIF89a'", "neither a PNG"),
        (f"'{PNG[:12]}' + 'A' * 5_000_000", "3 MiB"),
        ("'A' * 9_000_000", "over 8 MiB"),
    ]:
        code = f"display({{'image/png': {data}}}, raw=True); 7"
        (text,) = client.call("run_code", code=code)["content"]
        assert reason in text["text"] and text["text"].endswith("\n7\n")


def test_a_fresh_sandbox_shares_only_the_workspace(box):
    box.write("~/secret")
    box.write("hidden")
    box.create("--hide=hidden", "--env=GIVEN=yes", "--publish=0:3000")
    box.write("hutch.yaml", "env: [GIVEN=no]\n")
    client = Client(box, "--attach=dev", "--fresh=1", cwd=box.mkdir("../elsewhere"))
    client.ok("run", command="touch ~/mark /tmp/mark; sleep 100 >/dev/null 2>&1 &")
    probe = "echo $GIVEN >>log; cat hidden ~/secret; ls ~/mark /tmp/mark; pgrep -x sleep"
    for _ in range(3):
        result = client.call("run", command=f"{probe}; touch ~/mark /tmp/mark", fresh=True)
        assert not result["isError"] and result["structuredContent"]["stdout"] == "", result
        assert "3000" not in result["structuredContent"]["stderr"]
    assert box.read("log") == "yes\n" * 3
    assert "--timeout 100ms" in client.refused("run", command="sleep 9", timeout=0.1, fresh=True)
    finish(client.process).ok()


def test_a_fresh_sandbox_throws_away_what_a_lasting_one_keeps(box):
    client = Client(box, "--cow", "--keep=~/kept", "--fresh=1")
    client.ok("run", command="echo old | tee file ~/kept/file")
    for is_fresh in [True, True, False]:
        command = "cat file ~/kept/file && echo new | tee file >~/kept/file"
        assert client.ok("run", command=command, fresh=is_fresh).startswith("old\nold\n[")
        assert os.listdir(box.workspace) == []
    assert len(box.states()) == 1


def test_a_fresh_sandbox_never_has_more_than_the_lasting_one(box):
    def refusal(client):
        return client.refused("run", command="true", fresh=True)

    shared = box.write("~/shared/file").parent
    box.create("--allow=a.test", "--add-host=a.test=127.0.0.1")
    client = Client(box, "--attach=dev")
    assert "--fresh N" in refusal(client) and "fresh" not in str(
        client.ask("tools/list")["result"]["tools"][0]["inputSchema"]
    )
    client = Client(box, "--attach=dev", "--fresh=1")
    settings = box.write("~/.config/hutch/hutch.yaml", f"write: [{shared}]\n")
    assert "--write that this sandbox lacks" in refusal(client)
    settings.unlink()

    for job, change in enumerate([["update", "dev", "--deny=a.test"], ["stop", "dev"]], 1):
        client.ok("run", command=f"touch up{job}; sleep 100", fresh=True, background=True)
        assert "1 fresh at a time" in refusal(client)
        wait_until(box.path(f"up{job}").exists)
        box.call(*change).ok()
        assert "[cancelled" in client.refused("job", job=job, wait=50)
        after = client.refused("run", command="curl -fs http://a.test/", fresh=True)
        assert ("--deny" if job == 1 else "stopped") in after
    box.call("update", "dev", "--cpu-time=1h").ok()
    box.call("start", "dev").ok()
    assert "--cpu-time=1h" in refusal(client)


def test_bad_messages_get_an_error_and_the_server_goes_on(box):
    client = Client(box)
    ping = '{"jsonrpc":"2.0","id":%s,"method":"ping"%s}'
    lines = {
        **dict.fromkeys(["{", "\x00", "[" * 100_000, ping % (1, ',"id":2')], -32700),
        **dict.fromkeys(["[]", "7", "{}", ping % ("{}", ""), ping % (1, ',"params":3')], -32600),
        ping % (1, f',"params":{{"pad":"{"x" * 9_000_000}"}}'): -32600,
    }
    for line, code in lines.items():
        client.send(line)
        assert client.hear()["error"]["code"] == code, line[:50]
    client.send("\r")
    client.post("notifications/unknown")
    assert client.ask("resources/list")["error"]["code"] == -32601
    assert client.ask("tools/call", name="apply")["error"]["code"] == -32602
    for arguments in [{}, {"command": 1}, {"command": "a\0b"}, {"command": "true", "timeout": -1}]:
        assert "'" in client.refused("run", **arguments)
    assert client.ok("run", command="echo alive").startswith("alive")


def test_the_sandbox_goes_with_the_server_and_no_change_is_lost(box):
    client = Client(box)
    client.ok("run", command="sleep 100", background=True)
    client.post("tools/call", name="write_file", arguments={"path": "last", "content": "x"})
    assert "Wrote" in finish(client.process).ok() and box.states() == {}

    client = Client(box, "--cow")
    client.process.kill()
    wait_until(lambda: box.states() == {} and not box.survivors())

    client = Client(box, "--cow")
    client.ok("run", command="echo kept >new")
    done = finish(client.process)
    (name,) = box.states()
    assert f"hutch apply {name}" in done.err and "+kept" in box.call("diff", name).ok()


def test_a_client_reaches_only_what_was_attached_and_its_own_forks(box):
    box.create("--cow")
    box.create(name="private")
    client = Client(box, "--attach=dev", "--forks", "2")
    tools = {tool["name"]: tool for tool in client.ask("tools/list")["result"]["tools"]}
    assert "sandbox" in tools["fork"]["inputSchema"]["properties"]
    client.ok("run", command="echo prepared >~/state")
    forks = [client.call("fork")["structuredContent"]["sandbox"] for _ in range(2)]
    assert client.ok("read_file", path="~/state", sandbox=forks[1]) == "prepared\n"
    client.ok("write_file", path="work", content="kept", sandbox=forks[0])
    client.refused("read_file", path="work")
    assert "--forks" in client.refused("fork", sandbox=forks[0])
    for name in ["private", "dev@old", 7]:
        assert "no such sandbox" in client.refused("run", command="true", sandbox=name)
    client.process.kill()
    wait_until(
        lambda: box.states() == {"dev": "running", "private": "running", forks[0]: "stopped"}
    )

    client = Client(box, "--attach=dev", "--forks=1")
    box.call("stop", "dev").ok()
    assert "stopped" in client.refused("fork")
    finish(client.process).ok()
    box.call("mcp", "--attach=absent").refused("no sandbox 'absent'")
    box.call("mcp", "--forks=many").refused("--forks takes a number")


def test_a_fork_can_start_from_a_snapshot(box):
    client = Client(box, "--forks=1")
    client.ok("run", command="echo old >~/state")
    client.ok("snapshot", name="old")
    client.ok("run", command="echo new >~/state")
    assert "can't be a name" in client.refused("fork", snapshot="old/../../other")
    fork = client.call("fork", snapshot="old")["structuredContent"]["sandbox"]
    assert client.ok("read_file", path="~/state", sandbox=fork) == "old\n"
    finish(client.process).ok()
    assert box.states() == {}


def test_a_named_sandbox_is_used_again_but_never_with_other_options(box):
    for options, text in [(["--pids=99"], "x"), (["--pids=99"], "xx"), ([], "xxx")]:
        client = Client(box, "--name", "dev", *options)
        assert client.ok("run", command="printf x >>~/count; cat ~/count").split()[0] == text
        finish(client.process).ok()
    box.call("mcp", "--name=dev", "--pids=9").refused("other options")
    box.call("mcp", "--read=missing").refused("missing")
    box.call("mcp", "node").refused("takes no command")
    assert box.states() == {"dev": "stopped"}


def test_a_named_sandbox_is_not_taken_for_another_projects(box):
    other = box.mkdir("../other")
    finish(Client(box, "--name=one", "--cow").process).ok()
    box.call("mcp", "--name=one", "--cow", cwd=other).refused(f"made for {box.workspace}")
    for folder in [".", other]:
        box.call("mcp", "--name=two", f"--workspace={box.workspace}", cwd=folder).ok()


def test_the_last_server_of_a_name_stops_its_sandbox(box):
    first, second = Client(box, "--name=dev"), Client(box, "--name=dev")
    finish(first.process).ok()

    # The next server comes while this service holds up the stop.
    service = "trap 'touch stopping; sleep 1; exit' TERM; touch up; sleep 100 & wait"
    second.ok("run", command=f"({service}) >/dev/null 2>&1 & until [ -e up ]; do :; done")
    second.process.kill()
    wait_until(box.path("stopping").exists)
    third = Client(box, "--name=dev")
    third.ok("run", command="sleep 1.5")
    finish(third.process).ok()
    assert box.states() == {"dev": "stopped"}

    box.call("start", "dev").ok()
    finish(Client(box, "--name=dev").process).ok()
    assert box.states() == {"dev": "running"}


@pytest.mark.parametrize("limit", ["--timeout=1h", "--cpu-time=1h", "--disk=1G"])
def test_no_tool_renews_a_limit(box, limit):
    client = Client(box, limit)
    client.ok("snapshot", name="one")
    assert limit in client.refused("restore", name="one")
    assert limit in Client(box, limit, "--cow-copy").refused("snapshot", name="one")


@pytest.mark.parametrize("cat", ["head -c 3; exit 1", "head -c 3"], ids=["full", "cut_off"])
def test_a_write_that_fails_leaves_the_old_file(box, cat):
    box.write("notes", "old text")
    folder = box.script("../bin/cat", cat).parent.resolve()
    client = Client(box, f"--read={folder}", f"--env=PATH={folder}:/usr/bin:/bin")
    client.refused("write_file", path="notes", content="new text")
    client.refused("edit_file", path="notes", old_text="old", new_text="new")
    assert box.read("notes") == "old text" and os.listdir(box.workspace) == ["notes"]


def test_a_write_keeps_links_and_modes_and_takes_only_files(box):
    box.write("real", mode=0o666)
    box.write("locked", "old", mode=0o444)
    alone = box.write("~/alone")
    client = Client(box, f"--write={alone}")
    client.ok("write_file", path="real", content="")
    client.ok("run", command="ln -s real soft; ln real hard; mkfifo /tmp/pipe")
    for path in ["soft", "hard"]:
        client.ok("write_file", path=path, content=path)
        assert box.read("real") == path and box.path("real").stat().st_mode & 0o777 == 0o666
    client.ok("write_file", path=str(alone), content="mounted")
    assert alone.read_text() == "mounted"
    assert "denied" in client.refused("write_file", path="locked", content="new")
    assert sorted(os.listdir(box.workspace)) == ["hard", "locked", "real", "soft"]
    assert "not a regular file" in client.refused("read_file", path="/tmp/pipe")
    assert "not a regular file" in client.refused("write_file", path="/tmp/pipe", content="x")


def test_answers_wait_for_a_pipe_that_does_not_block(box):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    process = box.spawn([box.hutch, "mcp"], stdout=theirs)
    process.stdin.write('{"jsonrpc":"2.0","id":1,"method":"tools/list"}\n' * 100)
    process.stdin.close()
    wait_until(lambda: not select.select([], [theirs], [], 0)[1])
    os.close(theirs)
    with open(ours) as answers:
        assert len([json.loads(line) for line in answers]) == 100
