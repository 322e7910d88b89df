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
        "--secret ANTHROPIC_API_KEY@api.anthropic.com; --login claude; --keep ~/.claude; "
        "--inherit of your settings\n"
    )
    assert box.sh("claude", "--profile=claude").out == done.out
    for words in [["--", "claude"], ["--profile=none", "claude"], [box.path("~/bin/claude")]]:
        plain = box.call("run", *words)
        assert plain.ok() == "/"
        assert ("profile claude is not applied" in plain.err) == ("--profile=none" not in words)


@pytest.mark.parametrize("box", ["user"], indirect=True)
def test_exec_mentions_a_profile_that_the_sandbox_lacks(box):
    box.create()
    box.create("--profile=claude", name="agent")
    assert "hutch create NAME --profile claude" in box.call("exec", "dev", "claude").err
    assert "not applied" not in box.call("exec", "agent", "claude").err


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


GATEWAYS = [
    ("claude", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    ("claude", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"),
    ("codex", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    ("codex", "OPENAI_BASE_URL", "CODEX_API_KEY"),
    ("gemini", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    ("opencode", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    ("opencode", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
]


@pytest.mark.parametrize(("name", "url", "key"), GATEWAYS)
def test_a_key_follows_its_base_url(box, name, url, key):
    box.env |= {key: KEY, url: "https://LLM.corp.test:8443/v1"}
    assert secrets(box, f"--profile={name}") == [f"{key}@llm.corp.test"]
    done = box.sh(f"echo ${url} ${key}", f"--profile={name}")
    assert done.ok().startswith(f"{box.env[url]} hutch-secret-")
    assert f"--secret {key}@llm.corp.test:8443" in done.err
    assert secrets(box, f"--profile={name}", f"--env={url}=https://b.test") == [f"{key}@b.test"]


def test_a_token_goes_only_to_who_issues_such(box):
    box.env |= {"ANTHROPIC_AUTH_TOKEN": KEY, "CLAUDE_CODE_OAUTH_TOKEN": "another-made-up-key"}
    vendors = "CLAUDE_CODE_OAUTH_TOKEN@api.anthropic.com"
    assert secrets(box, "--profile=claude") == [vendors]
    assert box.sh("echo $ANTHROPIC_AUTH_TOKEN", "--profile=claude").ok() == ""
    box.env["ANTHROPIC_BASE_URL"] = "https://llm.corp.test"
    assert secrets(box, "--profile=claude") == ["ANTHROPIC_AUTH_TOKEN@llm.corp.test", vendors]


def test_a_gateway_with_no_key_is_allowed(box):
    box.env["ANTHROPIC_BASE_URL"] = "https://llm.corp.test"
    assert "llm.corp.test:443" in box.sh("cat $HUTCH", "--profile=claude").ok()


def test_a_file_cannot_redirect_a_key_that_is_from_elsewhere(box):
    box.write("vars", "ANTHROPIC_BASE_URL=https://other.test\n")
    assert "other.test" not in box.call("run", "--env-file=vars", "claude").err
    box.env["ANTHROPIC_API_KEY"] = KEY
    meant = "ANTHROPIC_API_KEY@other.test"
    box.call("run", "--env-file=vars", "claude").refused(f"If it is: --secret {meant}")
    assert secrets(box, "--env-file=vars", f"--secret={meant}", "claude") == [meant]
    box.write("vars", box.read("vars") + "ANTHROPIC_API_KEY=another-made-up-key\n")
    assert secrets(box, "--env-file=vars", "claude") == [meant]


@pytest.mark.parametrize("url", ["http://a.test", "https://localhost:4000", "https://192.0.2.1"])
def test_a_key_that_cannot_be_kept_secret_needs_a_flag(box, url):
    box.env["ANTHROPIC_BASE_URL"] = url
    assert box.sh("echo $ANTHROPIC_BASE_URL", "--profile=claude").ok() == url
    box.env["ANTHROPIC_API_KEY"] = KEY
    box.call("run", "claude").refused("can't be kept secret", "--env ANTHROPIC_API_KEY")
    assert box.call("run", "--env=ANTHROPIC_API_KEY", "claude").ok().startswith(KEY)


@pytest.mark.parametrize("url", ["a.test", "https://a.test\\@b.test", 'https://a.test/"', "x:// y"])
def test_an_ambiguous_base_url_is_refused(box, url):
    box.env |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": KEY}
    done = box.sh("true", "--profile=codex")
    done.refused("$OPENAI_BASE_URL is not a plain URL")
    assert url not in done.err


@pytest.mark.parametrize(
    ("name", "path", "text"),
    [
        ("claude", "~/.claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "https://a.test"}}'),
        ("codex", "~/.codex/config.toml", 'openai_base_url = "https://a.test"'),
        ("codex", "~/.codex/config.toml", 'base_url = "https://a.test"\nenv_key="OPENAI_API_KEY"'),
        ("gemini", "~/.gemini/.env", "GOOGLE_GEMINI_BASE_URL=https://a.test"),
        (
            "opencode",
            "~/.config/opencode/opencode.json",
            '{"baseURL": "https://a.test", "apiKey": "{env:ANTHROPIC_API_KEY}"}',
        ),
    ],
)
def test_a_gateway_in_the_agents_own_settings_keeps_the_key_from_the_vendor(box, name, path, text):
    url, key = next((url, key) for profile, url, key in GATEWAYS if profile == name)
    profile = f"--profile={name}"
    box.write(path, text)
    assert secrets(box, profile) == []
    box.env[key] = KEY
    box.sh("true", profile).refused(str(box.path(path)), f"Set ${url}", f"--secret {key}@")
    assert secrets(box, profile, f"--env={url}=https://a.test") == [f"{key}@a.test"]
    assert secrets(box, profile, f"--secret={key}@b.test") == [f"{key}@b.test"]
    box.write(path, "# " + text.replace("\n", "\n# ") + '\nbase_url = "http://localhost:11434"')
    assert len(secrets(box, profile)) == 1


def test_only_a_profile_follows_a_base_url(box):
    box.write("~/.config/hutch/hutch.yaml", "secret: ['K@${U:-a.test}']")
    box.env["K"] = KEY
    box.sh("true").refused("hutch.yaml:1")


def test_the_choice_of_model_is_passed_on(box):
    box.env["ANTHROPIC_MODEL"] = "shell"
    box.write("vars", "ANTHROPIC_MODEL=file")
    assert box.sh("echo $ANTHROPIC_MODEL", "--profile=claude").ok() == "shell"
    assert box.sh("echo $ANTHROPIC_MODEL", "--profile=claude", "--env-file=vars").ok() == "file"
    assert box.sh("echo $ANTHROPIC_MODEL").ok() == ""


def test_a_profile_of_ones_own_can_follow_a_base_url(box):
    box.write(f"{PROFILES}/mine.yaml", "secret: ['K@${U:-a.test}']\nfile: {/etc/u: '${U} ${V}'}")
    box.env |= {"K": KEY, "V": "unused"}
    assert secrets(box, "--profile=mine") == ["K@a.test"]
    box.env["U"] = "https://b.test/v1"
    assert secrets(box, "--profile=mine") == ["K@b.test"]
    assert box.sh("cat /etc/u", "--profile=mine").ok() == "https://b.test/v1 ${V}"
    box.write(f"{PROFILES}/mine.yaml", "secret: ['K@${U:a.test}']")
    box.sh("true", "--profile=mine").refused("profile mine", "KEY@${BASE_URL:-HOST}")


def test_a_profiles_constants_are_not_private_data(box):
    def private_data(*words):
        return box.explain(*words)["trifecta"]["private_data"]

    found = private_data("--profile=claude", "--env=MINE=1")
    assert [item for item in found if item.startswith("$")] == ["$MINE"]
    assert "$IS_SANDBOX" in private_data("--profile=claude", "--env=IS_SANDBOX=mine")
