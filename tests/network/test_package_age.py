"""--min-package-age: young versions stay out of the indexes, and their files are refused."""

import gzip
import json
import re

import island
import pytest
from harness import SECRET, need
from mocks import Authority
from package_registries import (
    ABBREVIATED,
    FILES,
    HOSTS,
    NPM,
    PINS,
    PYPI,
    SIMPLE_JSON,
    YARN,
    Registries,
    find_client,
    iso,
    send,
)

OPEN = [*PINS, "--allow=@npm", "--allow=@pypi"]
AGED = [*OPEN, "--min-package-age=7d"]
CURL = "curl -sS --path-as-is -w '\\n'"
STATUS = "curl -s --path-as-is -o /dev/null -w '%{http_code} '"
PIP = "python3 -m pip install -q --disable-pip-version-check --no-cache-dir -t ."

# Passes each request on to the mock's plain port.
HTTP2_FRONT = """
const [key, cert] = process.argv.slice(1).map(name => require("fs").readFileSync(name));
require("http2").createSecureServer({key, cert}, (request, response) => {
    const fields = Object.entries(request.headers).filter(([name]) => name[0] != ":");
    const headers = {...Object.fromEntries(fields), host: request.authority.split(":")[0]};
    require("http").get({host: "127.0.0.1", path: request.url, headers}, reply => {
        delete reply.headers["transfer-encoding"];
        reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    });
}).listen(8443, "127.0.0.1", () => console.log("ready"));
"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("registries") / "authority", HOSTS)


@pytest.fixture
def registry(web):
    registry = Registries(web)
    registry.npm("mock", {"1.0.0": 400, "1.1.0": 7.01, "1.2.0": 6.99})
    registry.npm("@scope/mock", {"2.0.0": 30, "2.1.0": 1})
    registry.old_wheel = registry.wheel("mock", "1.0", 30)
    registry.young_wheel = registry.wheel("mock", "1.1", 1)
    return registry


def fetch(box, urls, *options, flags=""):
    lines = box.sh(f"{CURL} {flags} {' '.join(urls)}", *options).ok().split("\n")
    return [json.loads(line) for line in lines]


def test_an_npm_index_loses_its_young_versions_and_its_tags_are_mended(box, registry):
    old = ["1.9.0", "1.10.0", "2.0.0-beta.9", "2.0.0-beta.10", "2.0.0-rc.1", "3.0.0", "0.1.0"]
    young = ["2.0.0-beta.11", "2.0.0-nightly.1", "0.1.1", "2.0.0"]
    tags = {"beta": young[0], "nightly": young[1], "lts": young[2], "next": "3.0.0"}
    decoy = {"time": {"2.0.0": iso(99)}, "readme": '"}, "versions": {\\'}
    registry.npm("many", dict.fromkeys(old, 30) | dict.fromkeys(young, 1), decoy, **tags)
    urls = [f"https://{NPM}/many", f"http://{YARN}//many/", f"https://{NPM}/@scope%2fmock"]
    urls += [f"https://{NPM}/many/latest", f"https://{NPM}/-/package/many/dist-tags"]
    flags = f"-H 'Accept: {ABBREVIATED}' -H 'If-None-Match: \"tag\"' -D heads"
    index, same, scoped, latest, tags = fetch(box, urls, *AGED, flags=flags)

    mended = {"latest": "1.10.0", "beta": "2.0.0-beta.10", "lts": "0.1.0", "next": "3.0.0"}
    assert index == same and index["dist-tags"] == tags == mended
    assert index["versions"] == {v: registry.packuments["many"]["versions"][v] for v in old}
    assert list(index["time"]) == ["created", "modified", *old]
    assert list(scoped["versions"]) == ["2.0.0"] and latest == index["versions"]["1.10.0"]
    assert not re.search("etag|max-age", box.read("heads"), re.I)
    assert {request.headers["accept-encoding"] for request in registry.web.requests} == {"gzip"}
    assert fetch(box, urls[:1], *OPEN) == [registry.packuments["many"]]


def test_pypis_indexes_lose_their_young_files(box, registry):
    registry.wheel("mock", "1.0", 1, tag="py311")
    registry.wheel("other", "1.0", 30, yanked='a "reason" <b>')
    urls = [f"https://{PYPI}/{path}" for path in ["simple/mock/", "pypi/mock/json"]]
    urls.append(f"https://{PYPI}/pypi/mock/1.0/json")
    simple, project, release = fetch(box, urls, *AGED, flags=f"-H 'Accept: {SIMPLE_JSON}'")
    old = registry.projects["mock"]["1.0"][0]
    assert simple["files"] == [old] and simple["versions"] == ["1.0"]
    assert project["info"] == {"name": "mock", "version": "1.0", "requires_dist": None}
    assert project["releases"] == {"1.0": project["urls"]} and project["urls"] == release["urls"]
    assert [file["url"] for file in release["urls"]] == [old["url"]]

    pages = box.sh(f"{CURL} -i https://{PYPI}/simple/'{{mock,other}}'/", *AGED).ok()
    assert pages.count("<a ") == 2 and "content-type: text/html" in pages
    assert f'href="{old["url"]}#sha256={old["hashes"]["sha256"]}"' in pages
    assert f'data-core-metadata="sha256={old["core-metadata"]["sha256"]}"' in pages
    assert 'data-requires-python="&gt;=3" data-yanked="a &quot;reason&quot; &lt;b&gt;"' in pages


def test_a_young_file_is_refused_however_it_is_asked_for(box, registry):
    young = "/mock/-/mock-1.2.0.tgz"
    spellings = [young + "?x", "/" + young, young + ";x", "/-/.." + young, young[:-3] + "%74gz"]
    spellings += ["/mock/-%2fmock-1.2.0.tgz", "/@scope%2Fmock/-/mock-2.1.0.tgz", "/mock/1.2.0"]
    asks = [f"'https://{NPM}{path}'" for path in spellings]
    asks += [f"{how} https://{YARN}{young}" for how in ["", "-r 0-9", "-d x", "-X DELETE", "-I"]]
    asks += [f"http://{NPM}{young}", f"https://{PYPI}/pypi/mock/1.1/json"]
    asks += [f"https://{FILES}{registry.young_wheel}{end}" for end in ["", ".metadata"]]
    script = "; ".join(f"{STATUS} {ask}" for ask in asks)
    wide = [*PINS, *(f"--allow={host}" for host in HOSTS)]
    assert set(box.sh(script, *wide).ok().split()) == {"200", "206"}
    assert box.sh(script, *wide, "--min-package-age=1w").ok().split() == ["403"] * len(asks)

    script = f"{STATUS} -r 0-9 https://{FILES}{registry.old_wheel}; {CURL} https://{NPM}{young}"
    done = box.sh(script, *AGED)
    assert done.ok().startswith("206 hutch: blocked GET") and "lower --min-package-age" in done.err
    assert f"younger than 7d, until {iso(-0.01)[:7]}" in done.out


def test_an_allowed_address_is_no_way_round(box, mocks, registry):
    mocks.web(island.OTHER_V4).routes = registry.web.routes
    url = f"{NPM}/mock/-/mock-1.2.0.tgz"
    script = f"{STATUS} --connect-to ::{island.OTHER_V4}: http://{url} -o /dev/null https://{url}"
    assert box.sh(script, f"--allow={island.OTHER_V4}").ok() == "200 200"
    assert box.sh(script, f"--allow={island.OTHER_V4}", "--min-package-age=7d").out == "403 000 "


def test_a_file_is_judged_by_its_index_or_else_by_its_own_date(box, registry):
    """The first has no date, the second a misleading one, and the third lies elsewhere."""
    paths = [f"/mock/-/mock-1.{minor}.0.tgz" for minor in [0, 2, 1]]
    registry.files[paths[0]], registry.files[paths[1]] = (b"old", None), (b"young", 99)
    registry.web.routes = {
        paths[2]: lambda handler: handler.reply("", 302, Location="https://a.test/file"),
        **registry.web.routes,
    }
    files = "; ".join(f"{STATUS} https://{NPM}{path}" for path in paths)
    done = box.sh(f"{files}; {STATUS} https://{NPM}/mock; {files}", *AGED)
    assert done.ok() == "403 200 403 200 200 403 302" and "doesn't say how old" in done.err


def test_an_index_that_cannot_be_filtered_is_refused(box, registry):
    whole = json.dumps(registry.packuments["mock"]).encode()
    bodies = {"cut": whole[:-9], "twice": whole[:-1] + b', "versions": {}}', "page": b"<html>"}
    registry.packuments |= bodies
    registry.npm("new", {"1.0.0": 1})
    del registry.npm("timeless", {"1.0.0": 99})["time"]
    registry.web.routes = {
        "/broken": lambda h: h.reply(gzip.compress(whole)[:-4], Content_Encoding="gzip"),
        **registry.web.routes,
    }
    names = [*bodies, "broken", "new", "timeless", "mock?write=true", "absent", "mock/9.9.9"]
    done = box.sh("; ".join(f"{STATUS} https://{NPM}/{name}" for name in names), *AGED)
    assert done.ok() == "502 502 502 502 403 403 403 404 404" and "can't read its index" in done.err


def test_the_user_is_told_in_one_line_and_the_log_has_each(box, registry):
    for number in range(8):
        registry.npm(f"p{number}", {"1.0.0": 30, "1.0.1": 2, "1.0.2": 1})
    box.create(*AGED)
    for _ in range(2):
        done = box.exec(f"curl -s -o /dev/null 'https://{NPM}/p[0-7]' https://{NPM}/p0 >/dev/null")
        (line,) = done.err.splitlines()
        assert "7d held back 16 versions of 8 packages: p0 1.0.2, " in line and "11 more" in line
    log = map(json.loads, box.call("log", "dev", "--json").ok().split("\n"))
    held = {line["package"]: line["versions"] for line in log if line["event"] == "held"}
    assert held == {f"p{number}": ["1.0.1", "1.0.2"] for number in range(8)}
    assert "younger than 7d" in box.exec("cat $HUTCH").ok()


def test_an_index_stays_compressed_and_a_secret_stays_out_of_it(box, registry):
    registry.packuments["mock"]["seen"] = box.env["TOKEN"] = SECRET
    registry.web.routes = {
        "/denied": lambda handler: send(handler, {"seen": SECRET}, status=401),
        **registry.web.routes,
    }
    curl = f"curl -sS -H 'Accept-Encoding: gzip' -H \"Authorization: $TOKEN\" https://{NPM}"
    out = box.sh(f"{curl}/mock | zcat; {curl}/denied | zcat", *AGED, f"--secret=TOKEN@{NPM}").ok()
    assert out.count("*" * len(SECRET)) == 2 and "1.1.0" in out and "1.2.0" not in out


def test_over_http2_and_in_chunks(box, mocks, registry, authority):
    need("node")
    mocks.program("node", "-e", HTTP2_FRONT, authority.key, authority.leaf)
    registry.packuments["mock"]["readme"] = "long " * 500_000
    whole = json.dumps(registry.packuments["mock"]).encode()
    registry.web.routes = {
        "/chunks": lambda handler: handler.stream([whole[:99], whole[99:]]),
        **registry.web.routes,
    }
    options, site = [*AGED, f"--allow={NPM}:8443"], f"https://{NPM}:8443"
    for index in fetch(box, [f"{site}/mock", f"{site}/chunks", f"https://{NPM}/chunks"], *options):
        assert list(index["versions"]) == ["1.0.0", "1.1.0"] and len(index["readme"]) == 2_500_000
    script = (
        f"curl -s -w '%{{http_version}}:%{{http_code}} ' '{site}/mock/-/mock-1.[1-2].0.tgz' -o#1"
    )
    assert box.sh(script, *options).ok() == "2:200 2:403"


def test_the_option(box):
    for value in ["7", "0d", "soon", "-1d", "9999d", "1ms"]:
        box.sh("true", f"--min-package-age={value}").refused("--min-package-age", "such as 7d")
    entry = {"kind": "min-package-age", "value": "36h", "origin": "--min-package-age"}
    assert entry in box.explain("--allow=@npm", "--min-package-age=1d12h")["network_policy"]

    box.write("~/.config/hutch/hutch.yaml", "min-package-age: 7d\n")
    box.write("hutch.yaml", "min-package-age: 14d\n")
    assert [entry["value"] for entry in box.explain()["network_policy"]] == ["14d"]
    assert box.explain("--min-package-age=none")["network_policy"] == []
    for value in ["1s", "none"]:
        box.write("hutch.yaml", f"min-package-age: {value}\n")
        box.sh("true").refused("loosens")


@pytest.mark.costly
def test_npm_and_pip_pick_older_versions(box, registry):
    need("npm")
    box.write("package.json", '{"dependencies": {"mock": "1", "@scope/mock": "latest"}}')
    script = (
        "npm i --no-update-notifier >&2 && node node_modules/mock && node node_modules/@scope/mock"
    )
    done = box.sh(f"{script} && {PIP} mock && python3 mock.py", *AGED)
    assert done.ok().split() == ["1.1.0", "2.0.0", "1.0"] and "mock 1.2.0" in done.err
    assert "POST /-/npm/v1/security/advisories/bulk" in registry.web.seen()


NODE = " >&2 && node node_modules/mock"
CLIENTS = {
    "npm": ("npm install" + NODE, "npm ci"),
    "pnpm": ("pnpm install" + NODE, "pnpm install --frozen-lockfile"),
    "yarn": ("yarn install" + NODE, "yarn install --frozen-lockfile"),
    "uv": ("uv run -q python -m mock", "uv sync --frozen"),
}


@pytest.mark.slow
@pytest.mark.parametrize("client", CLIENTS)
def test_a_resolver_goes_back_and_a_lockfile_is_refused(box, registry, client):
    resolve, install_locked = CLIENTS[client]
    old, young = ("1.0", "1.1") if client == "uv" else ("1.1.0", "1.2.0")
    options = [*find_client(client), "--env=CI=", "--env=YARN_NODE_LINKER=node-modules"]
    box.write("package.json", '{"dependencies": {"mock": "1"}}')
    box.write("pyproject.toml", '[project]\nname = "a"\nversion = "1"\ndependencies = ["mock"]')
    assert box.sh(resolve, *AGED, *options).ok() == old
    assert (
        box.sh(f"rm -rf node_modules .venv .yarn *lock*; {resolve}", *OPEN, *options).ok() == young
    )
    done = box.sh(f"rm -rf node_modules .venv .yarn; {install_locked}", *AGED, *options)
    assert done.code != 0 and "younger than 7d" in done.err


@pytest.mark.slow
def test_pip_with_a_url_and_with_html(box, registry):
    assert "younger than 7d" in box.sh(f"{PIP} https://{FILES}{registry.young_wheel}", *AGED).err
    page = f"curl -sS https://{PYPI}/simple/mock/ >links.html"
    assert (
        box.sh(f"{page}; {PIP} --no-index -f links.html mock; python3 mock.py", *AGED).ok() == "1.0"
    )


@pytest.mark.slow
def test_many_large_indexes_at_once(box, registry):
    """Together they are more than twice what the broker may hold."""
    index = registry.packuments["mock"]
    for number in range(20_000):
        index["versions"][f"0.0.{number}"] = {"readme": f"line {number} " * 200}
        index["time"][f"0.0.{number}"] = iso(99)
    large = gzip.compress(json.dumps(index).encode())
    huge = gzip.compress(b" " * (129 << 20))
    registry.web.routes = {
        "/large": lambda handler: handler.reply(large, Content_Encoding="gzip"),
        "/huge": lambda handler: handler.reply(huge, Content_Encoding="gzip"),
    }
    script = f"""
        curl -sSZ --parallel-immediate -HAccept-Encoding:gzip 'https://{NPM}/large[1-30]' -o#1.gz
        cksum *.gz | cut -d' ' -f1 | uniq | wc -l; {STATUS} https://{NPM}/huge
    """
    done = box.sh(script, *AGED)
    assert done.ok().split() == ["1", "502"] and "larger than 128 MiB" in done.err
    assert len(json.loads(gzip.decompress(box.path("30.gz").read_bytes()))["versions"]) == 20_002


def test_a_lasting_sandbox_checks_ages_from_its_first_rule_and_names_its_log(box, registry):
    registry.npm("many", {"1.0.0": 30, "1.1.0": 2, "1.2.0": 1})
    box.create("--min-package-age=7d")
    box.call("update", "dev", *OPEN).ok()
    done = box.exec(f"curl -sS https://{NPM}/many")
    assert list(json.loads(done.ok())["versions"]) == ["1.0.0"]
    assert done.err.endswith("For each: hutch log dev\n")
    assert "held back many 1.1.0, 1.2.0" in box.call("log", "dev").ok()
