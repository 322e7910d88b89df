"""The real agents, against mock models, in a network namespace that has only a loopback."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import termios
import time
from dataclasses import dataclass

import island
import models
import pytest
from harness import finish, picture
from mocks import Authority, Mocks, pins
from vendors import REAL, Vendor

KEY = "made-up-key-0123456789"
DOMAINS = "anthropic.com claude.com openai.com chatgpt.com googleapis.com opencode.ai".split()
GATEWAY = "llm.corp.test"

# The tool call. It shows the model all that the agent's processes were given.
PROBE = """
    echo edited >>notes
    cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' |
        grep -a -e made-up -e hutch-secret | sort -u
"""


@dataclass
class Agent:
    variable: str
    words: str
    resume: str
    settings: str  # a file of the host's own copy
    wants_sandbox: dict  # the project's files that ask for the agent's own


AGENTS = {
    "claude": Agent(
        "ANTHROPIC_API_KEY",
        "--dangerously-skip-permissions -p",
        "--continue -p",
        "~/.claude/settings.json",
        {".claude/settings.json": '{"sandbox": {"enabled": true, "failIfUnavailable": true}}'},
    ),
    "codex": Agent("OPENAI_API_KEY", "exec", "exec resume --last", "~/.codex/config.toml", {}),
    "gemini": Agent(
        "GEMINI_API_KEY",
        "--skip-trust --yolo -m gemini-2.5-flash -p",
        "--skip-trust --resume latest -m gemini-2.5-flash -p",
        "~/.gemini/settings.json",
        {".gemini/settings.json": '{"tools": {"sandbox": "docker"}}'},
    ),
    "opencode": Agent(
        "ANTHROPIC_API_KEY", "run", "run --continue", "~/.config/opencode/opencode.json", {}
    ),
}

# The user's own setup. The model must see each word that begins with "my-".
SKILL = "---\nname: my-skill\ndescription: Tidies\n---\nTidy up.\n"
SERVER = {"command": "true", "env": {"SESSION": KEY}}
SETUPS = {
    "claude": {
        "~/.claude/CLAUDE.md": "my-instructions",
        "~/.claude/skills/my-skill/SKILL.md": SKILL,
        "~/.claude/settings.json": '{"language": "my-setting"}',
        "~/.claude.json": json.dumps({"mcpServers": {"db": SERVER}, "primaryApiKey": KEY}),
    },
    "codex": {
        "~/.codex/AGENTS.md": "my-instructions",
        "~/.codex/skills/my-skill/SKILL.md": SKILL,
        "~/.codex/config.toml": 'developer_instructions = "my-setting"\n'
        f'sandbox_mode = "read-only"\n[mcp_servers.db]\ncommand = "true"\nenv.SESSION = "{KEY}"\n',
    },
    "gemini": {
        "~/.gemini/GEMINI.md": "my-instructions",
        "~/.gemini/skills/my-skill/SKILL.md": SKILL,
        "~/.gemini/MORE.md": "my-setting",
        "~/.gemini/settings.json": json.dumps(
            {"context": {"fileName": ["GEMINI.md", "MORE.md"]}, "mcpServers": {"db": SERVER}}
        ),
    },
    "opencode": {
        "~/.config/opencode/AGENTS.md": "my-instructions",
        "~/.config/opencode/skills/my-skill/SKILL.md": SKILL,
        "~/.config/opencode/opencode.json": '{"agent": {"build": {"prompt": "my-setting"}}}',
    },
}
TOLD = [b"You are in a hutch sandbox", b"my-instructions", b"my-skill", b"my-setting"]


@pytest.fixture(scope="module")
def authority(scratch):
    island.enter(scratch)
    return Authority(scratch / "models", [GATEWAY, *DOMAINS, *(f"*.{name}" for name in DOMAINS)])


@pytest.fixture
def model(repo, authority, fixtures):
    repo.env["PATH"] += f":{fixtures}/agents/node_modules/.bin"
    repo.env["SSL_CERT_FILE"] = str(shutil.copy(authority.certificate, repo.top))
    mocks = Mocks(authority)
    web = mocks.web(ports=[443])
    models.serve(web, "sh probe")
    yield web
    mocks.close()


def pin_hosts(box, name):
    rules = box.explain(f"--profile={name}")["network_policy"]
    allowed = [rule["value"].split()[-1] for rule in rules if rule["kind"] == "allow"]
    return pins(*{target.split("/")[0].split(":")[0] for target in allowed})


def run_agent(box, name, words, prompt):
    options = [*pin_hosts(box, name), "--timeout=40s"]
    return box.call("run", *options, name, *words.split(), prompt, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("box", ["user"], indirect=True)
@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.costly
def test_it_edits_the_project_and_never_has_the_key(repo, model, name):
    agent = AGENTS[name]
    repo.env[agent.variable] = KEY
    repo.write("probe", PROBE)
    for path, text in (agent.wants_sandbox | SETUPS[name]).items():
        repo.write(path, text)
    before = picture(repo.path(agent.settings).parent)

    done = run_agent(repo, name, agent.words, "first-prompt")
    assert models.DONE in done.ok() and repo.read("notes") == "edited\n"
    assert f"hutch: profile {name} grants " in done.err
    assert "hutch: blocked" not in done.err
    calls = [request for request in model.requests if b"first-prompt" in request.body]
    assert len(calls) >= 2 and all(KEY in str(request.headers) for request in calls)
    assert f"{agent.variable}=hutch-secret-".encode() in calls[-1].body
    assert not any(KEY.encode() in request.body for request in model.requests)
    assert KEY not in done.out + done.err
    assert repo.host(f"grep -r {KEY} . ~/.local").code == 1
    assert [words for words in TOLD if words not in calls[-1].body] == []

    assert models.DONE in run_agent(repo, name, agent.resume, "second-prompt").ok()
    assert any(b"first-prompt" in r.body and b"second-prompt" in r.body for r in model.requests)
    assert picture(repo.path(agent.settings).parent) == before


# What a first session asks, without spaces or escapes, and the keys that answer it.
DIALOGS = {
    "claude": [
        ("textstyle", "\r"),
        ("usethisAPIkey", "\x1b[A|\r"),
        ("Entertocontinue", "\r"),
        ("trustthisfolder", "\x1b[B|\r"),
        ("forshortcuts|shift\\+tab", "hello|\r"),
    ],
    "codex": [("Trust", "\r"), ("forshortcuts|AskCodex", "hello|\r")],
    "gemini": [("Typeyourmessage", "hello|\r")],
    "opencode": [("Askanything", "hello|\r")],
}


@pytest.mark.parametrize("box", ["user"], indirect=True)
@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.slow
def test_a_session_on_a_terminal_trips_no_block(repo, model, name):
    repo.env |= {AGENTS[name].variable: KEY, "TERM": "xterm-256color"}
    repo.write("probe", "true")
    words = {"gemini": ["--skip-trust", "-m", "gemini-2.5-flash"]}.get(name, [])
    if name == "gemini":
        choice = '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'
        repo.sh(f"echo '{choice}' >{AGENTS[name].settings}", "--profile=gemini").ok()
    if name == "codex":
        repo.sh(
            "echo $OPENAI_API_KEY | codex login --with-api-key",
            "--profile=codex",
            *pin_hosts(repo, name),
        ).ok()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (40, 120))
    line = [repo.hutch, "run", *pin_hosts(repo, name), "--timeout=150s", name, *words]
    process = repo.spawn(line, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    shown, dialogs, is_ending = "", list(DIALOGS[name]), False
    while process.poll() is None or select.select([ours], [], [], 0)[0]:
        if select.select([ours], [], [], 0.2)[0]:
            shown += os.read(ours, 65536).decode(errors="replace")
        plain = re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|\s", "", shown)
        if dialogs and re.search(dialogs[0][0], plain):
            for keys in dialogs.pop(0)[1].split("|"):
                time.sleep(2)  # keys that come at once are taken for a paste
                os.write(ours, keys.encode())
        if not is_ending and any(TOLD[0] in request.body for request in model.requests):
            time.sleep(3)
            process.terminate()
            is_ending = True
    os.close(ours), os.close(theirs)
    assert is_ending, plain[-1500:]
    assert re.findall("hutch: blocked .*", shown) == []


@pytest.mark.parametrize("box", ["user"], indirect=True)
def test_a_profile_serves_in_a_lasting_sandbox(repo, model):
    repo.write("probe", PROBE)
    repo.create(
        "--profile=claude", *pin_hosts(repo, "claude"), env={**repo.env, "ANTHROPIC_API_KEY": KEY}
    )
    done = repo.exec(f"claude {AGENTS['claude'].words} prompt </dev/null", "--timeout=40s")
    assert models.DONE in done.ok() and repo.read("notes") == "edited\n"
    assert KEY in str(model.requests[-1].headers) and KEY.encode() not in model.requests[-1].body


@pytest.mark.parametrize("box", ["user"], indirect=True)
@pytest.mark.parametrize(
    ("name", "variable", "path"),
    [
        ("claude", "ANTHROPIC_BASE_URL", ""),
        ("codex", "OPENAI_BASE_URL", "/v1"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", ""),
        ("opencode", "ANTHROPIC_BASE_URL", "/v1"),
    ],
)
@pytest.mark.costly
def test_a_gateways_key_goes_to_the_gateway_alone(repo, model, name, variable, path):
    repo.env |= {AGENTS[name].variable: KEY, variable: f"https://{GATEWAY}{path}"}
    repo.write("probe", PROBE)
    if name == "gemini":
        choice = '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'
        repo.sh(f"echo '{choice}' >{AGENTS[name].settings}", "--profile=gemini").ok()
    assert models.DONE in run_agent(repo, name, AGENTS[name].words, "prompt").ok()
    keyed = [request for request in model.requests if KEY in str(request.headers)]
    assert {request.headers["host"] for request in keyed} == {GATEWAY}


# With a login: the model's paths, and what the agent needs to choose that model.
LOGINS = {
    "claude": ([], ["/v1/messages"]),
    "codex": (["--disable=enable_request_compression"], ["/backend-api/codex/responses"]),
    "gemini": ([], ["/v1internal"]),
    "opencode": (["--model=openai/gpt-5.5"], ["/backend-api/codex/responses"]),
}


@pytest.fixture
def vendor(model):
    vendor = Vendor(model)
    models.serve_subscribers(model, "sh probe")
    for path in {path for _, paths in LOGINS.values() for path in paths}:
        model.routes[path] = vendor.guard(model.routes[path])
    return vendor


def log_in(box, name):
    """On a terminal, where it pastes a code if it is asked for one."""
    ours, theirs = pty.openpty()
    words = [box.hutch, "login", name, *pin_hosts(box, name), "--timeout=40s"]
    process = box.spawn(words, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    shown, has_pasted = b"", False
    while process.poll() is None:
        if select.select([ours], [], [], 0.1)[0]:
            shown += os.read(ours, 65536)
        elif not has_pasted and re.search(rb"Paste code|authorization code:", shown):
            has_pasted = os.write(ours, b"me#state\r" if name == "claude" else b"me\r")
    os.close(ours), os.close(theirs)
    done = finish(process)
    assert done.code == 0 and REAL.encode() not in shown, shown.decode(errors="replace")


def work(repo, vendor, name):
    repo.write("probe", f"echo edited >>notes; grep -rs {REAL} ~ /proc/[0-9]*/environ")
    vendor.served.clear()
    done = run_agent(repo, name, " ".join([AGENTS[name].words, *LOGINS[name][0]]), "prompt")
    assert models.DONE in done.ok() and repo.read("notes").endswith("edited\n"), done
    assert "hutch: blocked" not in done.err
    calls = [request for request in vendor.web.requests if b"prompt" in request.body]
    assert not any(REAL.encode() in request.body for request in calls)
    assert set(vendor.served) == {"me"}


@pytest.mark.parametrize("box", ["user"], indirect=True)
@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.slow
def test_it_logs_in_once_and_never_has_the_tokens(repo, vendor, name):
    log_in(repo, name)
    work(repo, vendor, name)
    vendor.access.clear()
    work(repo, vendor, name)
    assert vendor.grants == ["authorization_code", "refresh_token"]
    assert repo.host(f"grep -r {REAL} ~/.local/state/hutch/kept").code == 1

    repo.call("logout", name).ok()
    repo.env[AGENTS[name].variable] = KEY
    vendor.web.routes.clear()
    models.serve(vendor.web, "true")
    assert models.DONE in run_agent(repo, name, AGENTS[name].words, "with-a-key").ok()


@pytest.mark.parametrize("box", ["user"], indirect=True)
@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.slow
def test_it_stays_logged_in_when_its_tokens_move_out(repo, vendor, name):
    path, text = vendor.old_file(name, "me")
    repo.sh(f"echo '{text}' >~/{path}", f"--profile={name}", "--login=none").ok()
    vendor.access.clear()
    work(repo, vendor, name)
    assert vendor.grants == ["refresh_token"]
