"""The login for a package registry, from the user's own settings, is lent to an allowed host."""

import base64
import io
import json
import tarfile
import zipfile

import pytest
from harness import SECRET, need
from mocks import allow, pins


def encoded(text):
    return base64.b64encode(text.encode()).decode()


NPMRC = f"@corp:registry=https://api.test/npm/\n//api.test/npm/:_authToken={SECRET}\n"
LOOK = "env; cat $NPM_CONFIG_GLOBALCONFIG $NETRC ~/.npmrc </dev/null 2>&1; true"
TOKEN = "$HUTCH_REGISTRY_API_TEST"


def serve(web, files, authorization):
    def answer(handler):
        if handler.headers["authorization"] != authorization:
            return handler.reply("", 401)
        kind, body = files.get(handler.path, ("application/json", "{}"))
        handler.reply(body, Content_Type=kind)

    web.routes["/"] = answer


def lent(box, *options):
    entries = box.explain(*options)["network_policy"]
    return [entry["value"] for entry in entries if entry["kind"] == "secret"]


@pytest.mark.parametrize(
    ("login", "authorization"),
    [
        ("_authToken=${NPM_TOKEN}", f"Bearer {SECRET}"),
        pytest.param(
            f'_auth="{encoded(f"me:{SECRET}")}"',
            f"Basic {encoded(f'me:{SECRET}')}",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            f"username=me\n//api.test/npm/:_password={encoded(SECRET)}",
            f"Basic {encoded(f'me:{SECRET}')}",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["token", "auth", "password"],
)
def test_npm_installs(box, web, login, authorization):
    need("npm")
    manifest = {"name": "@corp/a", "version": "1.0.0"}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("package/package.json")
        member.size = len(text := json.dumps(manifest).encode())
        archive.addfile(member, io.BytesIO(text))
    version = {**manifest, "dist": {"tarball": "https://api.test/npm/a.tgz"}}
    index = json.dumps({"name": "@corp/a", "versions": {"1.0.0": version}})
    files = {
        "/npm/@corp%2fa": ("application/json", index),
        "/npm/a.tgz": ("a/b", packed.getvalue()),
    }
    serve(web, files, authorization)
    box.env["NPM_TOKEN"] = SECRET
    box.write("~/.npmrc", f"@corp:registry=https://api.test/npm/\n//api.test/npm/:{login}\n")
    box.write("package.json", "{}")
    script = f"npm install --no-audit --no-update-notifier @corp/a && {{ {LOOK}; }}"
    done = box.sh(script, *allow("api.test"))
    assert "added 1 package" in done.ok() and ".npmrc is lent as a secret" in done.err
    assert not any(text in done.out for text in [SECRET, encoded(SECRET), authorization[7:]])


def test_pip_downloads(box, web):
    if box.host_python("import importlib.util as u; assert u.find_spec('pip')").code:
        pytest.skip("pip is not installed")
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
        wheel.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
        wheel.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    name, user = "a-1-py3-none-any.whl", "gitlab+deploy-token-123456"
    files = {"/simple/a/": ("text/html", f'<a href="/{name}">a</a>')}
    files[f"/{name}"] = ("a/b", packed.getvalue())
    serve(web, files, f"Basic {encoded(f'{user}:{SECRET}')}")
    box.write("~/.config/pip/pip.conf", "[global]\nindex-url = https://api.test/simple\n")
    box.write("~/.netrc", f"machine api.test login {user} password {SECRET}\n")
    script = f"python3 -m pip download --disable-pip-version-check a && {{ {LOOK}; }}"
    assert SECRET not in box.sh(script, *allow("api.test")).ok() and box.path(name).exists()


SETTINGS = {
    "~/.npmrc": f"""; note

//api.test/:_authToken = "{SECRET}"
registry = https://API.test/ # note
//b.test/:_authToken=not-for-this-run
@b:registry=https://b.test/
""",
    "~/.config/pip/pip.conf": """[global]
index_url = https://b.test/
Extra-Index-Url:
  https://me%40x:p%40ssword-1@api.test/1
  # note
  https://b.test/2
[install]
index-url=https://api.test/simple
""",
    "~/.netrc": """# note
machine b.test login x password not-for-this-run
macdef m
machine api.test login x password not-a-login

machine API.test
\tlogin me
\tpassword "pass word-2"
default login x password not-at-all
""",
    "~/.config/uv/uv.toml": """[[index]]
name = 'corp'
url = "https://api.test/uv" # note
default = true
[[index]]
url = "https://api.test/only"
explicit = true
""",
    "~/.cargo/config.toml": """[registries]
my-corp = { index = "sparse+https://api.test/crates/" }
""",
    "~/.cargo/credentials.toml": """[registry]
token = "not-at-all"
[registries."my-corp"]
token = "Bearer password-3"
""",
}


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_each_managers_settings_come_along(box, web, save):
    for path, text in SETTINGS.items():
        box.write(path, save(text))
    script = """
        curl -so /dev/null $PIP_EXTRA_INDEX_URL
        curl -so /dev/null --netrc-file $NETRC $PIP_INDEX_URL
        curl -so /dev/null -H "Authorization: $CARGO_REGISTRIES_MY_CORP_TOKEN" https://api.test/
    """
    out = box.sh(script + LOOK, *allow("api.test")).ok()
    assert [request.headers["authorization"] for request in web.requests] == [
        f"Basic {encoded('me@x:p@ssword-1')}",
        f"Basic {encoded('me:pass word-2')}",
        "Bearer password-3",
    ]
    assert {
        "registry=https://API.test/",
        "PIP_INDEX_URL=https://api.test/simple",
        "UV_DEFAULT_INDEX=corp=https://api.test/uv",
        "CARGO_REGISTRIES_MY_CORP_INDEX=sparse+https://api.test/crates/",
    } <= set(out.split("\n"))
    assert "//api.test/:_authToken=hutch-secret-" in out
    assert not any(text in out for text in [SECRET, "word-", "not-"])
    assert not any(text in out for text in ["//b.test/:", "INDEX_URL=https://b.test", "/only"])


def test_it_serves_only_for_downloads(box, web):
    box.write("~/.npmrc", NPMRC)
    script = f"""
        send() {{ curl -s -H "Authorization: Bearer {TOKEN}" "$@"; }}
        send https://api.test/a; send -d x https://api.test/-/npm/v1/security/advisories/bulk
        send -X PUT -d x https://api.test/a; send -H 'X-HTTP-Method-Override: PUT' https://api.test/a
        send -d x 'https://api.test/a?/-/npm/v1/security/advisories/bulk'
        send -H 'Connection: Upgrade' -H 'Upgrade: websocket' https://api.test/a
    """
    assert box.sh(script, *allow("api.test")).ok().count("only for downloads") == 4
    assert [request.headers["authorization"] for request in web.requests] == [
        f"Bearer {SECRET}"
    ] * 2


def test_a_login_that_the_registry_rejects_is_reported(box, web):
    box.write("~/.npmrc", NPMRC)
    serve(web, {}, "Bearer another")
    done = box.sh(f'curl -H "Authorization: Bearer {TOKEN}" https://api.test/', *allow("api.test"))
    assert "rejected the login from your package manager's settings" in done.err


def test_only_a_rule_that_names_the_host_lends(box):
    others = "".join(
        f"//{host}/:_authToken={SECRET}\n" for host in ["registry.npmjs.org", "a.b.test"]
    )
    box.write("~/.npmrc", NPMRC + others)
    box.write("~/.netrc", f"machine a.test login me password {SECRET}\n")
    assert lent(box, "--allow=GET api.test/npm/*") == ["HUTCH_REGISTRY_API_TEST@api.test:443"]
    rules = ["@npm", "*.b.test", "a.test", "api.test:8443"]
    assert lent(box, *allow(*rules)) == []
    for option in ["--deny=api.test", f"--hide={box.home}/.npmrc", f"--write={box.home}/.npmrc"]:
        assert lent(box, "--allow=api.test", option) == []
    box.env["OWN"] = "made-up-own"
    assert lent(box, "--allow=api.test", "--secret=OWN@api.test") == ["OWN@api.test"]


def test_a_file_that_the_sandbox_can_write_lends_nothing(box):
    box.write("~/real", NPMRC)
    box.write(".npmrc", NPMRC)
    box.path("link").symlink_to(box.home / "real")
    for target, count in [(box.home / "real", 1), (box.path(".npmrc"), 0), (box.path("link"), 0)]:
        box.path("~/.npmrc").unlink(missing_ok=True)
        box.path("~/.npmrc").symlink_to(target)
        assert len(lent(box, "--allow=api.test")) == count


def test_a_login_that_cannot_be_lent_is_reported(box):
    plain = f"registry=http://b.test/\n//b.test/:_authToken={SECRET}\n"
    box.write("~/.npmrc", plain + "//api.test/:_authToken=${UNSET}\n//a.test/:_authToken=tiny\n")
    done = box.sh(LOOK, *allow("api.test", "a.test", "b.test"))
    assert "has an http:// URL" in done.err and "is lent" not in done.err
    assert "$UNSET is not set" in done.err and "too short" in done.err
    assert "tiny" not in done.ok() + done.err


def test_a_lasting_sandbox_stores_no_value_and_follows_its_rules(box, web):
    box.write("~/.npmrc", NPMRC)
    box.create(*pins(), "--allow=api.test")
    box.call("stop", "dev").ok()
    box.write("~/.npmrc", NPMRC.replace(SECRET, "made-up-newer"))
    box.call("start", "dev").ok()
    script = f'curl -s -H "Authorization: {TOKEN}" https://api.test/'
    box.exec(script).ok()
    assert web.requests[0].headers["authorization"] == "made-up-newer"
    assert box.host(f"grep -rs -e {SECRET} -e made-up-newer ~/.local/state").out == ""
    box.call("update", "dev", "--remove", "--allow=api.test").ok()
    assert box.exec(script).code != 0 and len(web.requests) == 1
