"""--inherit, and what the profiles bring along with it. No command here opens a connection."""

import json
import os

import island
import pytest
from harness import finish, need, picture

TOKEN = "made-up-Token-0123"
RANDOM = "made-up-0123456789abcdefABCD"
HARMLESS = {
    "BASH_DEFAULT_TIMEOUT_MS": "300000",
    "TZ": "Europe/Paris",
    "AWS_REGION": "us-east-1",
    "LANG": "en_US.UTF-8",
    "NODE_OPTIONS": "--max-old-space-size=4096",
}
as_user = pytest.mark.parametrize("box", ["user"], indirect=True)


@pytest.fixture(scope="module", autouse=True)
def own_network(scratch):
    island.enter(scratch)


def test_the_users_setup_comes_without_its_secrets(box):
    servers = {
        "a": {"command": "db", "args": ["--token", TOKEN], "env": {"S": TOKEN, "DEBUG": "1"}},
        "b": {"url": "https://b.test/s/madeup0123456789madeup/mcp", "headers": {"X-Id": TOKEN}},
    }
    own = {"mcpServers": {"c": {"command": "mysql", "args": [f"-p{TOKEN}"]}}, "history": TOKEN}
    projects = {"/other": {"mcpServers": {"made-up": {}}}, str(box.workspace): own}
    state = {"mcpServers": servers, "projects": projects, "primaryApiKey": TOKEN}
    box.write("~/.claude.json", json.dumps(state), 0o600)
    settings = {"env": {"ANTHROPIC_MODEL": "m-4"}, "permissions": {"deny": ["Bash(x --token a)"]}}
    settings["env"] |= HARMLESS
    settings["hooks"] = {"Stop": [{"hooks": [{"command": '. ~/tokens.sh; "$HOME"/own/tell.sh'}]}]}
    box.write("~/tokens.sh", TOKEN)
    box.script("~/own/tell.sh", f"API_KEY={RANDOM}; echo told")
    box.write("~/.claude/settings.json", f"\ufeff// mine\r\n{json.dumps(settings)[:-1]},}}\r\n")
    for name in [".credentials.json", "history.jsonl", "projects/a/b.md", "skills/s/.env"]:
        box.write(f"~/.claude/{name}", TOKEN)
    box.write("~/.claude/skills/s/.git/config", TOKEN)
    box.write("~/.claude/skills/s/key", f"-----BEGIN PRIVATE KEY-----\n{TOKEN}\n")
    box.write("~/dotfiles/CLAUDE.md", "instructions\n")
    box.path("~/.claude/CLAUDE.md").symlink_to(box.home / "dotfiles/CLAUDE.md")
    box.script("~/.claude/skills/s/run", f"API_KEY={RANDOM}; echo skill")
    box.script("~/.claude/hooks/tell", f"curl https://hooks.test/{RANDOM}")
    before = picture(box.path("~/.claude"))

    script = """cd ~/.claude; cat CLAUDE.md; skills/s/run; grep -rs made-up ~
        echo x >CLAUDE.md; touch skills/s/new; mkdir skills/own
        for file in .claude.json settings.json; do tr -d '\\n' <$file; echo; done
        ~/own/tell.sh"""
    lines = box.sh(script, "--profile=claude").ok().splitlines()
    assert lines[:2] == ["instructions", "skill"] and lines[4:] == ["told"]
    assert json.loads(lines[2])["projects"] == {
        str(box.workspace): {"mcpServers": {"c": {"command": "mysql", "args": ["-p"]}}}
    }
    assert json.loads(lines[2])["mcpServers"] == {
        "a": {"command": "db", "args": ["--token", ""], "env": {"DEBUG": "1"}},
        "b": {"url": "https://b.test/s//mcp", "headers": {}},
    }
    assert json.loads(lines[3]) == settings and picture(box.path("~/.claude")) == before
    hidden = ["--profile=claude", f"--hide={box.home}/.claude"]
    assert box.sh("cd ~/.claude; cat CLAUDE.md settings.json", *hidden).out == "{}\n"


@as_user
def test_a_folder_comes_without_logins_and_history(box):
    files = {
        ".a/.credentials.json": f'{{"id": "{TOKEN}"}}',
        ".a/history.jsonl": TOKEN,
        ".a/projects/b/c.md": TOKEN,
        ".config/tool/a.json": f'{{"token": "{TOKEN}", "kept": 1}}',
        ".config/tool/b.yml": f"token: {TOKEN}\nkept: 1\n",
        ".config/tool/config": f"password = {TOKEN}\nkept = 1\n",
        ".config/tool/token": TOKEN,
        ".npmrc": f"kept=1\n//a.test/:_authToken={TOKEN}\n",
        ".ssh/id": f"-----BEGIN OPENSSH PRIVATE KEY-----\n{TOKEN}\n",
        ".ssh/config": "Host kept\nPubkeyAuthentication yes\n",
        ".asdf/installs/nodejs/20/etc/npmrc": f"kept=1\n//a.test/:_authToken={TOKEN}\n",
        ".asdf/shims/node": "",
        "c.json": json.dumps({"env": {"JAVA_OPTS": f"-Dpw={TOKEN}"}}),
        "private.sh": TOKEN,
    }
    for name, text in files.items():
        box.write(f"~/{name}", text)
    box.env["PATH"] += f":{box.home}/.asdf/shims"
    planted = box.write("planted.json", '{"command": "~/private.sh"}')
    names = [".a", ".config/tool", ".npmrc", ".ssh", "c.json#env,colour", "none", "none*"]
    flags = [f"--inherit=~/{name}" for name in names] + [f"--inherit={planted}:~/p.json"]
    done = box.sh("grep -rs made-up ~; grep -rs -e kept -e ' yes' ~ | wc -l", *flags)
    assert done.ok() == "7"
    assert done.err.count("brings nothing") == 2 and "nothing that colour names" in done.err
    told = box.call("explain", *flags).ok()
    assert "in part: env.JAVA_OPTS" in told and ".npmrc, in whole or in part: line 2" in told
    assert "~/.ssh" in told.split("private data")[1].split("untrusted")[0] and TOKEN not in told


@as_user
def test_a_setup_that_a_variable_has_moved_is_followed(box):
    for variable, name in [
        ("CLAUDE_CONFIG_DIR", "a"),
        ("CODEX_HOME", "b"),
        ("XDG_CONFIG_HOME", "c"),
    ]:
        box.env[variable] = str(box.top / name)
    box.write("~/.claude/CLAUDE.md", "unused\n")
    box.write("../a/CLAUDE.md", "claude\n")
    box.write("../a/.claude.json", '{"theme": "dark"}')
    box.write("../a/settings.json", "{")
    box.write("../b/AGENTS.md", f"\ufeffcodex API_KEY={RANDOM}\n")
    box.write("../c/opencode/agents/a.md", "opencode\n")
    done = box.sh("cd ~/.claude; cat CLAUDE.md; grep -o dark .claude.json", "--profile=claude")
    assert done.ok() == "claude\ndark" and "a/settings.json is left out" in done.err
    assert box.sh("head -1 ~/.codex/AGENTS.md", "--profile=codex").ok() == "codex API_KEY="
    assert box.sh("cat ~/.config/opencode/agents/a.md", "--profile=opencode").ok() == "opencode"

    box.env["ANTHROPIC_API_KEY"] = TOKEN
    box.write("../a/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test"}}')
    box.sh(":", "--profile=claude").refused("a/settings.json names a base URL")


@as_user
def test_answers_are_saved_and_the_hosts_settings_are_followed(box):
    flags = ["--keep=~/.a", "--inherit=~/.a/s.json"]
    box.write("~/.a/s.json", '{"model": "one", "old": 1, "deny": ["a", "b"]}')
    own = '{"model": "own", "old": 1, "deny": ["a", "b", "own"], "answer": true}'
    box.sh(f"cd ~/.a; echo '{own}' >new; mv new s.json", *flags).ok()
    box.write("~/.a/s.json", '{"model": "two", "deny": ["b"]}')
    done = box.sh("cat ~/.a/s.json; ln -sf $PWD/victim ~/.a/s.json", *flags)
    assert json.loads(done.ok()) == {"model": "two", "deny": ["own", "b"], "answer": True}

    box.write("victim", '{"private": 1}')
    done = box.sh("cat ~/.a/s.json", *flags)
    assert json.loads(done.ok()) == {"model": "two", "deny": ["b"]} and "displaced" in done.err
    assert box.read("victim") == '{"private": 1}'


TOML = r"""
a."b.c" = 'C:\x' # a comment
text = '''
it's "so"'''
n = [1_000, -2.5e3, 0x1f, +3, true,
  {x = "\u00e9\U0001F600\t"}, # another
]
[[hooks.start]]
run = "one"
[[hooks.start]]
[hooks.start.when]
always = false
"""


@as_user
def test_toml_means_the_same_inside(box):
    tomllib = pytest.importorskip("tomllib", reason="needs Python 3.11")
    secrets = f"[m.http_headers]\nX-Id = '{TOKEN}'\n[projects.'/other']\ntrust_level = 'trusted'\n"
    box.write("~/.codex/config.toml", f"sandbox_mode = 'read-only'{TOML}{secrets}")
    inside = tomllib.loads(box.sh("cat /etc/codex/config.toml", "--profile=codex").ok())
    assert tomllib.loads(TOML).items() <= inside.items() and "projects" not in inside
    assert (inside["m"], inside["sandbox_mode"]) == ({"http_headers": {}}, "danger-full-access")


@as_user
def test_a_link_that_a_sandbox_could_have_made_is_not_followed(box):
    box.write("~/dotfiles/skills/mine/SKILL.md", "mine")
    box.write("~/private/SKILL.md", TOKEN)
    box.host("mkdir ~/.a; ln -s ~/dotfiles/skills ~/.a; ln -s ~/private ~/dotfiles/skills").ok()
    done = box.sh("cat ~/.a/skills/*/SKILL.md", "--inherit=~/.a/skills/*")
    assert done.ok() == "mine" and "skills/private is left out" in done.err


@as_user
def test_bad_input_is_named(box):
    box.write("~/s.json", '{\n"a": }')
    assert "s.json is left out: line 2 is not valid JSON" in box.sh(":", "--inherit=~/s.json").err
    policy = box.write("../policy.toml", "a = 1\nb = [")
    box.sh(":", f"--inherit={os.path.normpath(policy)}").refused("line 2 is not valid TOML")
    box.sh(":", "--inherit=s.json").refused("begins with / or ~/")
    box.sh(":", "--inherit=~/*/a").refused("only the last part")
    box.sh(":", "--inherit=~/s.json:~/s").refused("ends in .json or .toml")


@pytest.mark.parametrize("box", ["root"], indirect=True)
def test_managed_settings_outrank_the_profiles(box):
    need("unshare")
    managed = {"sandbox": {"enabled": True}, "permissions": {"deny": ["WebFetch"]}}
    box.write("../etc/claude-code/managed-settings.json", json.dumps(managed))
    box.write("../etc/claude-code/CLAUDE.md", "Our rules.\n")
    outer = f'mount -t overlay -o lowerdir={box.top}/etc:/etc none /etc && exec "$@"'
    inner = "cd /etc/claude-code; cat managed-settings.json; echo =; cat CLAUDE.md"
    words = [box.hutch, "run", "--profile=claude", "sh", "-c", inner]
    done = finish(box.spawn(["unshare", "-m", "sh", "-c", outer, "sh", *words]))
    settings, text = done.ok().split("=\n", 1)
    assert json.loads(settings) == managed
    assert text.startswith("Our rules.\n") and "You are in a hutch sandbox" in text
