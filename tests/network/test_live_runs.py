"""A run in `hutch ls`, and what `hutch update` changes in it."""

import json
import socket

import pytest
from harness import SECRET, finish, wait_until
from mocks import allow, pins

SHELL = 'echo ready; while read -r line; do eval "$line" 2>&1; echo; echo done; done'
SERVE = "python3 -m http.server -b 127.0.0.1 {} >/dev/null 2>&1 &"


def ask(run, line):
    print(line, file=run.stdin, flush=True)
    return "".join(iter(lambda: run.stdout.readline() or "done\n", "done\n")).strip()


def runs(box):
    return json.loads(box.call("ls", "--json").ok())["runs"]


def ports(box):
    return {one["port"]: one["published"] for one in runs(box)[0]["ports"]}


def fetch(place):
    with socket.create_connection(("localhost", int(place.split(":")[1]))) as peer:
        peer.sendall(b"GET /mark HTTP/1.0\r\n\r\n")
        return peer.makefile("rb").read().endswith(b"marked")


def test_a_run_with_no_network_is_listed_and_given_one(box, web):
    run = box.start(SHELL)
    (row,) = runs(box)
    name = row["name"]
    assert row["workspace"] == str(box.workspace) and row["command"].startswith("sh -c echo ready")
    assert box.states() == {} and name in box.call("ls").ok()
    before = ask(run, "env")
    assert "has no log" in box.call("log", name).err
    for word in ["rm", "attach", "diff", "explain", "start"]:
        box.call(word, name).refused("is a run", "log and stop")
    box.call("exec", name, "--", "true").refused("is a run")
    assert ask(run, "curl -s a.test") == ""
    assert f"hutch update {name} --allow a.test\n" in run.stderr.readline()

    done = box.call("update", name, "--allow=@npm", "--allow=GET *.b.test:8443/x")
    done.refused("certificate authority", f"hutch update {name} --allow registry.npmjs.org")
    assert done.err.strip().endswith(" --allow '*.b.test:8443'")
    assert "update" not in box.call("update", name, "--allow=a.test", "--deny=a.test/x").err
    box.call("update", name, "--sudo").refused("--sudo can't be changed")
    box.call("update", name, *allow("a.test"), *pins("b.test")).ok()
    assert ask(run, "curl -sS a.test") == "GET /" and "blocked" in ask(run, "curl -s b.test")
    assert "--allow=a.test" in box.call("update", name).ok()
    assert ask(run, "env") == before and "JAVA_TOOL_OPTIONS" not in before
    box.call("update", name, "--remove", "--allow=a.test").ok()
    assert "blocked" in ask(run, "curl -s a.test") and len(web.requests) == 1
    box.call("update", name, "--remove", "--allow=a.test").refused(f"hutch update {name}")
    assert "removed --allow=a.test" in box.call("log", name).ok()
    box.call("stop", name).ok()
    done = finish(run)
    assert done.code == 143 and "ended by hutch stop" in done.err
    assert runs(box) == [] and "removed --allow=a.test" in box.call("log").ok()
    box.call("update", name, "--allow=a.test").refused("there is no sandbox")


def test_a_removal_does_not_open_a_secrets_host(box):
    box.create("--secret=TOKEN@a.test", "--allow=GET a.test/x", env={**box.env, "TOKEN": SECRET})
    removal = ["--remove", "--allow=GET a.test/x"]
    box.call("update", "dev", *removal).refused("every request to a.test")
    box.call("stop", "dev").ok()
    box.call("update", "dev", *removal).refused("every request to a.test")
    box.call("update", "dev", "--secret=TOKEN@b.test", "--deny=a.test", *removal).ok()


def test_no_sandbox_reaches_a_run(box):
    run = box.start(SHELL)
    name = runs(box)[0]["name"]
    with open("/proc/self/net/unix") as table:
        (address,) = {line.split("@")[1].strip() for line in table if name in line}
    probe = box.write(
        "probe.py",
        "import socket\ntry:\n"
        f"    socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).connect('\\0{address}')\n"
        "    print('reached')\nexcept OSError:\n    print('refused')\n",
    )
    assert box.host(f"python3 {probe}").ok() == "reached"
    assert ask(run, f"python3 {probe}") == "refused"
    assert box.sh(f"python3 {probe}", "--isolation=landlock").ok() == "refused"

    # A container may share the host's network.
    done = finish(box.spawn(["unshare", "-Ucpf", box.hutch, "update", name, "--allow=a.test"]))
    done.refused("takes no requests")
    assert "a.test" not in box.call("update", name).ok()

    # Nor can a file's name put words into the advice.
    planted = box.write("x: --allow a.test/.vscode/tasks.json")
    wait_until(lambda: not planted.exists())
    said = finish(run).err
    assert "x: --allow a.test" in said and "hutch update" not in said


def test_a_port_is_announced_and_published(box, mocks):
    box.write("mark", "marked")
    mocks.echo(3001)
    run = box.start(SHELL)
    name = runs(box)[0]["name"]
    ask(run, SERVE.format(3000) + SERVE.format(3001))
    assert (
        f"listens inside. To reach it: hutch update {name} --publish 300" in run.stderr.readline()
    )
    wait_until(lambda: ports(box) == {3000: None, 3001: None})

    box.call("update", name, "--publish=3000-3001").refused("localhost:3001", "in use")
    assert ports(box) == {3000: None, 3001: None}
    assert "port 3000 is published at" in box.call("update", name, "--publish=auto").err
    found = ports(box)
    assert found[3000] == "localhost:3000" and found[3001] != "localhost:3001"
    assert fetch(found[3000]) and fetch(found[3001])

    done = box.call("update", name, "--publish=none", "--publish=0:3000")
    assert fetch(done.err.split()[-1]) and ports(box)[3001] is None
    with pytest.raises(ConnectionRefusedError):
        fetch(found[3001])


def test_a_second_run_lifts_the_ports_of_the_definition(box):
    box.write("hutch.yaml", "publish: ['3000-3001', 3002]\n")
    box.call("trust", "--yes").ok()
    box.start(SHELL)
    assert ports(box) == {port: f"localhost:{port}" for port in [3000, 3001, 3002]}
    assert box.sh("echo ran", "--publish=0:3000-3001", "--publish=0:3002").ok() == "ran"
    box.sh("true").refused("--publish 0:3000", "--publish none")
    done = box.sh("echo ran", "--publish=none", "--publish=0:3000")
    assert done.ok() == "ran" and "port 3000 is published at localhost:" in done.err
    for value in ["0", "3-2", "1-2:3", "1-", "0-1:1-2", "1-65"]:
        box.sh("true", f"--publish={value}").refused("--publish")


@pytest.mark.parametrize("is_lasting", [False, True])
def test_a_folder_is_shared_later_with_its_guards(box, is_lasting):
    folder = box.write("~/library/open", "open").parent
    hidden = box.write("~/library/deep/key")
    script = box.write("~/library/bin/tool", "#!/bin/sh\n")
    script.chmod(0o755)
    box.write("~/.gitconfig", f"[alias]\n\ttool = !{script}\n")
    box.write("~/.config/pip/pip.conf", "[global]\ntimeout = 9\n")
    box.write("~/.config/plain", "plain")
    other = box.write("../other/file", "other").parent
    if is_lasting:
        box.create("--hide", hidden)
    run = box.start_exec(SHELL) if is_lasting else box.start(SHELL, "--hide", hidden)
    name = "dev" if is_lasting else runs(box)[0]["name"]
    probe = f"cat {folder}/open /elsewhere/file; cat {hidden}; touch {folder}/new"
    assert "openother" not in ask(run, probe)

    assert ask(run, f"ls {script}; ln -s /tmp ~/linked") == str(script)
    box.call("update", name, "--read", box.mkdir("~/linked")).refused("make a place")
    box.call("update", name, "--read", f"{other}:{folder}").refused(f"{other} overlaps {script}")
    box.call("update", name, "--read", f"{box.workspace}:/again").refused("only at a start")
    box.call("update", name, "--read=.config", cwd="~/").ok()
    assert ask(run, "cat ~/.config/plain") == "plain"
    box.call("update", name, "--read=library", cwd="~/").ok()
    if is_lasting:
        box.call("update", name, "--write", other).refused("hutch stop dev")
    box.call("update", name, "--read", f"{other}:/elsewhere").ok()
    seen = [ask(run, probe)]
    finish(run).ok()
    if is_lasting:
        box.write(".env")  # so that all covers are laid afresh
        seen.append(box.exec(f"({probe}) 2>&1").out)
    for text in seen:
        assert text.startswith("openother") and SECRET not in text
        assert "Permission denied" in text and "Read-only" in text
