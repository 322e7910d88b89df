"""Which profile applies, and what becomes of its keys. No command here opens a connection."""

import island
import pytest

KEY = "made-up-key-0123456789"
PROFILES = "~/.config/hutch/profiles"
SHOW = "echo $ANTHROPIC_API_KEY/$CLAUDE_CONFIG_DIR"


@pytest.fixture(scope="module", autouse=True)
def own_network(scratch):
    island.enter(scratch)


@pytest.fixture(autouse=True)
def stand_in(box):
    box.script("~/bin/claude", SHOW)
    box.env["PATH"] += f":{box.path('~/bin')}"


def secrets(box, *flags):
    entries = box.explain(*flags)["network_policy"]
    return [entry["value"].split(":")[0] for entry in entries if entry["kind"] == "secret"]


def test_the_commands_name_picks_it_and_a_line_says_so(box):
    box.env["ANTHROPIC_API_KEY"] = KEY
    done = box.call("run", "claude")
    assert done.ok().startswith("hutch-secret-") and done.ok().endswith(f"{box.home}/.claude")
    assert done.err == (
        "hutch: profile claude grants --allow @anthropic, platform.claude.com:443; "
        "--secret ANTHROPIC_API_KEY@api.anthropic.com; --keep ~/.claude\n"
    )
    assert box.sh("claude", "--profile=claude").out == done.out
    for words in [["--", "claude"], ["--profile=none", "claude"], [box.path("~/bin/claude")]]:
        plain = box.call("run", *words)
        assert (plain.ok(), plain.err) == ("/", "")


def test_the_placeholder_outlasts_the_run_and_the_key(box):
    box.env["ANTHROPIC_API_KEY"] = KEY
    first = box.call("run", "claude").ok()
    box.env["ANTHROPIC_API_KEY"] = "another-made-up-key"
    assert box.call("run", "claude").ok() == first
    assert box.call("run", "claude", cwd=box.mkdir("../other")).ok() != first


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_with_no_key_one_can_still_log_in(box, name):
    box.env["ANTHROPIC_API_KEY"] = ""
    done = box.sh("env | grep -c _KEY=; grep -c :443 $HUTCH", f"--profile={name}")
    keys, hosts = done.ok().split()
    assert keys == "0" and int(hosts) > 1 and "--secret" not in done.err


def test_a_key_stays_out_however_it_is_given(box):
    box.write("keys", f"ANTHROPIC_API_KEY={KEY}")
    for flag in ["--env-file=keys", f"--env=ANTHROPIC_API_KEY={KEY}"]:
        assert box.call("run", flag, "claude").ok().startswith("hutch-secret-")
    piped = f"cat keys | {box.hutch} run --env-file /dev/stdin"
    box.host(f"{piped} claude").refused("would get in unseen")
    named = box.host(f"{piped} --secret ANTHROPIC_API_KEY@api.anthropic.com claude")
    assert named.ok().startswith("hutch-secret-")


def test_a_key_for_another_host_goes_there_alone(box):
    box.env["ANTHROPIC_API_KEY"] = KEY
    own = "ANTHROPIC_API_KEY@gateway.test"
    assert secrets(box, "--profile=claude", f"--secret={own}") == [own]


def test_a_secret_may_have_a_second_name(box):
    script = "echo $OPENAI_API_KEY $CODEX_API_KEY"
    box.env["OPENAI_API_KEY"] = KEY
    first, second = box.sh(script, "--profile=codex").ok().split()
    assert first == second != KEY
    box.env["CODEX_API_KEY"] = "another-made-up-key"
    first, second = box.sh(script, "--profile=codex").ok().split()
    assert first != second and second.startswith("hutch-secret-")


def test_users_add_and_replace_profiles(box):
    box.write(f"{PROFILES}/printenv.yaml", "env: {A: profile, B: profile, C: profile}")
    box.write(f"{PROFILES}/claude.yaml", "env: {CLAUDE_CONFIG_DIR: mine}")
    box.write("~/.config/hutch/hutch.yaml", "env: {A: user}")
    box.write("hutch.yaml", "env: {B: project}")
    box.call("trust", "--yes").ok()
    done = box.call("run", "--env=C=flag", "printenv", "A", "B", "C")
    assert done.ok().split() == ["profile", "project", "flag"]
    assert box.call("run", "claude").ok() == "/mine"


def test_a_bad_profile_is_named(box):
    box.write(f"{PROFILES}/mine.yaml", "\nalow: a.test")
    box.sh("true", "--profile=mine").refused("profiles/mine.yaml:2: unknown key", "'allow'")
    box.write(f"{PROFILES}/mine.yaml", "profile: claude")
    box.sh("true", "--profile=mine").refused("can't name another")
    box.sh("true", "--profile=../hutch").refused("no profile", "opencode, mine, and none")
