"""Logins stay outside. curl plays the agent, in a network namespace that has only a loopback."""

import json
import shutil
import threading

import island
import pytest
from harness import finish, need, wait_until
from mocks import Authority, Mocks, pins
from vendors import ENDPOINTS, REAL, Vendor, claims_of

pytestmark = pytest.mark.parametrize("box", ["user"], indirect=True)

MODELS = ["api.anthropic.com", "api.openai.com", "chatgpt.com", "openrouter.ai"]
HOSTS = [*ENDPOINTS, *MODELS, "cloudcode-pa.googleapis.com"]
PINS = pins(*HOSTS)
KEY = "made-up-key-0123456789"
TOKEN_URL = "https://platform.claude.com/v1/oauth/token"
FILE = "~/.claude/.credentials.json"
LOGINS = "~/.local/state/hutch/logins/1-claude"


def post(body, *flags):
    return f"curl -s {' '.join(flags)} --json '{json.dumps(body)}' {TOKEN_URL}"


def exchange(code, *flags):
    return post({"grant_type": "authorization_code", "code": code, "client_id": "c"}, *flags)


def whoami(path=FILE, host="api.anthropic.com"):
    token = f"""$(grep -oP '"access(Token|_token)?": *"\\K[^"]*' {path} | head -1)"""
    return f'curl -s -H "Authorization: Bearer {token}" https://{host}/whoami'


@pytest.fixture(scope="module")
def authority(scratch):
    island.enter(scratch)
    return Authority(scratch / "vendors", HOSTS)


@pytest.fixture
def mocks(authority):
    started = Mocks(authority)
    yield started
    started.close()


@pytest.fixture
def vendor(box, authority, mocks):
    box.env["SSL_CERT_FILE"] = str(shutil.copy(authority.certificate, box.top))
    return Vendor(mocks.web(ports=[443]))


def log_in(box, script=None, name="claude"):
    return box.call("login", name, *PINS, "--", "sh", "-c", script or exchange("me"))


def inside(box, script, *options, name="claude", **how):
    return box.sh(script, f"--profile={name}", *PINS, *options, **how)


def start(box, script):
    return box.spawn([box.hutch, "run", "--profile=claude", *PINS, "--", "sh", "-c", script])


def test_one_login_serves_every_project_until_the_logout(box, vendor):
    box.write(FILE, "the host's own")
    inside(box, "touch ~/.claude/planted").ok()
    box.write("planted")
    done = log_in(box, f"find ~/.claude . -name planted 2>&-; {exchange('me')}")
    assert json.loads(done.ok())["account"]["uuid"] == "id-me" and "is logged in" in done.err
    assert REAL not in done.out + done.err
    assert box.path(f"{LOGINS}/user").stat().st_mode & 0o777 == 0o600

    script = f"{whoami()}; grep -rs {REAL} ~ /run /proc/self/environ; true"
    assert inside(box, script, cwd=box.mkdir("../other")).ok() == "me"
    echoed = inside(box, whoami().replace("whoami", "echo")).ok()
    assert "Bearer *****" in echoed and vendor.grants == ["authorization_code"]

    assert "is logged out" in box.call("logout", "claude").err
    assert box.host(f"grep -r {REAL} ~").code == 1
    assert inside(box, "ls -A ~/.claude").ok() == "planted"
    assert box.read(FILE) == "the host's own"


@pytest.mark.slow
def test_a_failed_login_leaves_the_old_one(box, vendor):
    log_in(box).ok()
    done = log_in(box, exchange("bad"))
    assert done.code == 125 and "made no login" in done.err
    assert "platform.claude.com answered 400 invalid_grant" in done.err
    assert inside(box, whoami()).ok() == "me"
    box.call("login").refused("usage")
    box.call("logout", "clod").refused("no profile 'clod'")
    box.sh("true", "--login=claude").refused("needs --keep")


def test_ten_sandboxes_share_one_refresh(box, vendor):
    log_in(box).ok()
    vendor.access.clear()
    script = f"{whoami().replace('whoami', 'echo')} >/dev/null; echo ready; read go; {whoami()}"
    runs = [start(box, script) for _ in range(10)]
    assert all(run.stdout.readline() == "ready\n" for run in runs)  # each holds the old token
    vendor.before_refresh = lambda: wait_until(lambda: vendor.web.seen().count("GET /whoami") == 10)
    for run in runs:
        print(file=run.stdin, flush=True)
    assert [finish(run).ok() for run in runs] == ["me"] * 10
    assert vendor.grants == ["authorization_code", "refresh_token"]


@pytest.mark.slow
def test_a_refresh_is_stored_though_hutch_is_killed(box, vendor):
    vendor.lifetime_s = 1
    log_in(box).ok()
    vendor.lifetime_s, killed = 3600, threading.Event()
    vendor.before_refresh = killed.wait
    run = start(box, whoami())
    try:
        wait_until(lambda: "refresh_token" in vendor.grants)
        run.kill()
        run.wait()
    finally:
        killed.set()
    finish(run)
    assert inside(box, whoami()).ok() == "me"
    assert vendor.grants.count("refresh_token") == 1 and vendor.web.seen().count("GET /whoami") == 1


def test_a_failed_refresh_says_what_to_do(box, vendor):
    log_in(box).ok()
    vendor.access.clear(), vendor.refresh.clear()
    done = inside(box, whoami())
    assert "400 invalid_grant. To log in again: hutch login claude" in done.err
    assert REAL not in done.out + done.err
    box.path(f"{LOGINS}/user").write_text(REAL)
    inside(box, "true").refused("it is damaged", "hutch logout claude")
    log_in(box).ok()


def test_a_refresh_reads_a_proxys_url_as_the_broker_does(box, vendor, mocks):
    log_in(box).ok()
    vendor.access.clear()
    asked = mocks.socks(1080, login=(b"me", b"made@up/word"))
    box.env["ALL_PROXY"] = "socks://me:made@up/word@127.0.0.1"
    options = ["--profile=claude", *pins("api.anthropic.com"), "--deny=platform.claude.com"]
    assert box.sh(whoami(), *options).ok() == "me"
    assert asked == ["platform.claude.com:443"]


def test_a_login_that_is_rejected_though_renewed_is_reported(box, vendor):
    log_in(box).ok()
    vendor.web.routes["/whoami"] = lambda handler: handler.reply("", 401)
    told = inside(box, whoami()).err
    assert "rejected your login (401). To log in again: hutch login claude" in told


@pytest.mark.slow
def test_a_refresh_takes_the_users_proxy(box, vendor, mocks):
    log_in(box).ok()
    vendor.access.clear()
    heads = mocks.proxy(3128)
    box.env["https_proxy"] = "http://127.0.0.1:3128"
    options = ["--profile=claude", *pins("api.anthropic.com"), "--deny=platform.claude.com"]
    assert box.sh(whoami(), *options).ok() == "me"
    assert any(head.startswith("CONNECT platform.claude.com:443") for head in heads)


def test_the_agents_own_refresh_never_reaches_the_vendor(box, vendor):
    token = json.loads(log_in(box).ok())["refresh_token"]
    own = {"grant_type": "refresh_token", "refresh_token": token}
    ways = ["", "-H Expect:100-continue", "-H Transfer-Encoding:chunked"]
    done = inside(box, " & ".join(f"({post(own, way)}) | cat" for way in ways) + "; wait")
    assert done.ok().count(token) == len(ways) and REAL not in done.out

    foreign = {**own, "refresh_token": vendor.issue("attacker")["refresh_token"]}
    others = [foreign, {**own, "grant_type": "token-exchange"}, {**own, "code": "x" * 20000}]
    script = [post(body) for body in others] + [post(foreign).replace("/token", "/%74oken/")]
    assert inside(box, ";".join(script)).ok().count("neither a new login") == len(script)
    minting = whoami().replace("whoami", "api/oauth/claude_cli/create_api_key")
    assert "a new API key" in inside(box, minting).ok()
    assert vendor.web.seen() == ["POST /v1/oauth/token"]
    assert (
        REAL in inside(box, post(foreign).replace('{"', '{"client_id":"c","'), "--login=none").ok()
    )


@pytest.mark.slow
def test_the_token_endpoint_may_speak_http2(box, vendor, mocks, authority):
    need("node")
    token = json.loads(log_in(box).ok())["refresh_token"]
    server = """const [key, cert] = process.argv.slice(1).map(path => fs.readFileSync(path))
        http2.createSecureServer({key, cert})
            .listen(443, '127.0.0.2', () => console.log('ready'))"""
    mocks.program("node", "-e", server, authority.key, authority.leaf)
    own = {"grant_type": "refresh_token", "refresh_token": token}
    ways = ["-H Expect:100-continue", "-H Content-Length:"]
    script = ";".join(post(own, way, "-w ' %{http_version}\\n'") for way in ways)
    done = box.sh(script, "--profile=claude", *pins(*HOSTS, address="127.0.0.2"))
    assert [token in line and line.endswith(" 2") for line in done.ok().split("\n")] == [True] * 2


def test_a_login_made_inside_is_that_projects_alone(box, vendor):
    done = inside(box, f"{exchange('mine')} >~/got; {whoami('~/got')}; grep {REAL} ~/got; true")
    assert done.ok() == "mine" and "for this project alone" in done.err
    done = inside(box, f"{exchange('attacker')} >&2; {whoami()}")
    assert done.ok() == "mine" and "has a login already" in done.err

    placeholder = json.loads(inside(box, f"cat {FILE}").ok())["claudeAiOauth"]["accessToken"]
    borrow = f"curl -s -H 'Authorization: Bearer {placeholder}' https://api.anthropic.com/whoami"
    assert "not logged in" in inside(box, borrow, cwd=box.mkdir("../other")).ok()
    done = inside(box, f"{borrow}; {exchange('attacker')}", f"--env=ANTHROPIC_API_KEY={KEY}")
    assert "not logged in" in done.ok() and "has a key already" in done.out
    log_in(box).ok()
    assert inside(box, f"{exchange('attacker')} >&2; {whoami()}").ok() == "me"
    assert vendor.grants == ["authorization_code"] * 2 and vendor.served == ["mine", "mine", "me"]


@pytest.mark.parametrize(
    ("name", "host"),
    [
        ("claude", "api.anthropic.com"),
        ("codex", "chatgpt.com"),
        pytest.param("gemini", "cloudcode-pa.googleapis.com", marks=pytest.mark.slow),
        pytest.param("opencode", "chatgpt.com", marks=pytest.mark.slow),
    ],
)
def test_tokens_move_out_of_an_old_kept_folder(box, vendor, name, host):
    path, text = vendor.old_file(name, "old")
    path = f"~/{path}"
    inside(box, f"echo '{text}' >{path}; echo kept >{path}.other", "--login=none", name=name).ok()
    done = inside(box, f"cat {path}.other; {whoami(path, host)}; echo; cat {path}", name=name)
    other, account, content = done.ok().split("\n", 2)
    assert (other, account) == ("kept", "old") and "has been moved out" in done.err
    assert REAL not in content and set(json.loads(text)) - {"OPENAI_API_KEY"} <= set(
        json.loads(content)
    )
    if name == "codex":
        claims = claims_of(json.loads(content)["tokens"]["id_token"])
        assert claims["email"] == "old@a.test" and REAL not in str(claims)
    if name != "gemini":  # whose client is learnt from the agent's own refresh
        vendor.access.clear()
        assert inside(box, whoami(path, host), name=name).ok() == "old"


def test_a_planted_token_is_never_used(box, vendor):
    plant = f"echo '{vendor.old_file('claude', 'attacker')[1]}' >{FILE}"
    assert inside(box, f"{plant}; {whoami()}", "--login=none").ok() == "attacker"
    vendor.served.clear()
    done = inside(
        box,
        f"grep -e {REAL} -e hutch- {FILE}; {plant}; {whoami()}",
        f"--env=ANTHROPIC_API_KEY={KEY}",
    )
    assert done.ok().startswith("hutch: blocked") and "not used beside a key" in done.err
    box.call("logout", "claude").ok()
    assert "other than this host's secret" in inside(box, whoami()).ok()
    log_in(box).ok()
    assert inside(box, whoami()).ok() == "me" and vendor.served == ["me"]


def test_a_link_in_the_kept_folder_leads_nowhere(box, vendor):
    target = box.write("~/real.json", text := vendor.old_file("claude", "host")[1])
    links = f"ln -s {target} {FILE}; ln -s {target} ~/.claude/.claude.json"
    inside(box, links, "--login=none").ok()
    log_in(box).ok()
    assert inside(box, whoami()).ok() == "me" and box.read("~/real.json") == text
    assert [path.name for path in box.path(LOGINS).iterdir()] == ["user"]


def test_a_shared_file_of_the_hosts_is_left_alone(box, vendor):
    box.write(FILE, text := vendor.old_file("claude", "host")[1])
    log_in(box).ok()
    done = inside(box, exchange("attacker"), f"--write={box.path(FILE)}")
    assert "no login applies" in done.ok() and box.read(FILE) == text


def test_a_lasting_sandbox_has_the_login(box, vendor):
    form = "-d grant_type=authorization_code -d code=me -d client_id=c"
    log_in(box, f"curl -s {form} https://auth.openai.com/oauth/token", "codex").ok()
    box.create("--profile=codex", *PINS)
    vendor.access.clear()
    assert box.exec(whoami("~/.codex/auth.json", "chatgpt.com")).ok() == "me"


@pytest.mark.parametrize(
    ("name", "key", "host"),
    [
        ("opencode", "ANTHROPIC_API_KEY", "openrouter.ai"),
        ("codex", "OPENAI_API_KEY", "chatgpt.com"),
    ],
)
def test_a_models_host_with_no_secret_takes_no_credential(box, vendor, name, key, host):
    box.env[key] = KEY
    token = vendor.issue("attacker")["access_token"]
    script = f"curl -s -H 'Authorization: Bearer {token}' https://{host}/whoami"
    assert "hutch: blocked" in inside(box, script, name=name).ok() and not vendor.served
    assert inside(box, script, f"--any-credential={host}", name=name).ok() == "attacker"


def test_a_key_that_the_user_lets_in_passes(box, vendor):
    token = vendor.issue("me")["access_token"]
    script = (
        'curl -s -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN" https://api.anthropic.com/whoami'
    )
    assert inside(box, script, f"--env=ANTHROPIC_AUTH_TOKEN={token}").ok() == "me"
    assert "hutch: blocked" in inside(box, f"ANTHROPIC_AUTH_TOKEN={token}; {script}").ok()


@pytest.mark.slow
def test_an_old_lasting_sandbox_can_be_given_the_option(box, vendor):
    box.create("--keep=~/.claude", "--allow=@anthropic", *PINS)
    box.exec(f"echo '{vendor.old_file('claude', 'old')[1]}' >{FILE}").ok()
    assert box.call("update", "dev", "--login=claude").code == 125
    for words in [["stop", "dev"], ["update", "dev", "--login=claude"], ["start", "dev"]]:
        box.call(*words).ok()
    assert box.exec(f"grep {REAL} {FILE}; {whoami()}").ok() == "old"
