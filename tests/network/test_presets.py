"""A registry's preset lets its real client download, and not upload."""

import json
import platform

import pytest
from harness import SECRET
from mocks import Authority, pins
from package_registries import (
    FILES,
    HOSTS,
    NPM,
    PYPI,
    YARN,
    Registries,
    find_client,
    sha256,
    tar,
    zipped,
)

NAMES = (
    HOSTS
    + """
    repo.yarnpkg.com nodejs.org upload.pypi.org crates.io index.crates.io static.crates.io
    static.rust-lang.org proxy.golang.org storage.googleapis.com repo.maven.apache.org
    plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org github.com
    release-assets.githubusercontent.com github-cloud.githubusercontent.com deb.debian.org
    archive.ubuntu.com mirrors.fedoraproject.org dl.fedoraproject.org geo.mirror.pkgbuild.com
    ghcr.io pkg-containers.githubusercontent.com registry-1.docker.io auth.docker.io
    production.cloudfront.docker.com
""".split()
)
PINS = pins(*NAMES)
STATUS = "-s -o /dev/null -w '%{http_code} '"

REQUESTS = {
    f"GET {NPM}/@scope%2fname": True,
    f"POST {NPM}/-/npm/v1/security/advisories/bulk": True,
    f"POST {YARN}/-/npm/v1/security/audits": True,
    f"PUT {NPM}/name": False,
    f"PUT {YARN}/@scope%2fname": False,
    f"POST {NPM}/-/npm/v1/tokens": False,
    f"POST {NPM}/-/npm/v1/security/..%2ftokens": False,
    f"POST {PYPI}/legacy/": False,
    "PUT crates.io/api/v1/crates/new": False,
    "GET storage.googleapis.com/proxy-golang-org-prod/a.zip": True,
    "GET storage.googleapis.com/other/a.zip": False,
    "PUT storage.googleapis.com/proxy-golang-org-prod/a.zip": False,
    "POST plugins.gradle.org/api/v1/publish/versions/new/a": False,
    "GET github.com/gradle/gradle-distributions/releases/download/v9.0.0/a.zip": True,
    "POST github.com/a/b.git/git-receive-pack": False,
    "POST ghcr.io/v2/a/b/blobs/uploads/": False,
    "PUT registry-1.docker.io/v2/a/b/manifests/latest": False,
}
DOWNLOADING = ["npm", "pypi", "crates", "maven", "gradle", "ghcr", "dockerhub", "rustup", "ubuntu"]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("presets") / "authority", NAMES)


def allowing(*presets):
    return [*PINS, *(f"--allow=@{name}" for name in presets)]


def statuses(requests):
    """Over plain HTTP, which the same rules hold for, as that is quicker."""
    asks = (f"{STATUS} -X {request.replace(' ', ' http://')}" for request in requests)
    return "curl " + " --next ".join(asks)


def test_downloads_pass_and_uploads_do_not(box, web):
    codes = box.sh(statuses(REQUESTS), *allowing(*DOWNLOADING, "go")).ok().split()
    assert codes == ["200" if passes else "403" for passes in REQUESTS.values()]
    assert len(web.requests) == sum(REQUESTS.values())
    assert box.explain(*allowing(*DOWNLOADING))["trifecta"]["uploads"] == []

    options = [*allowing("npm"), f"--allow={NPM}"]
    done = box.sh(statuses([f"PUT {NPM}/name"]), *options)
    assert (done.ok(), done.err) == ("200", "")
    assert box.explain(*options)["trifecta"]["uploads"] == [NPM]


def test_a_denied_preset_covers_its_own_hosts_whole_and_its_part_of_others(box, web):
    bucket = "storage.googleapis.com"
    requests = [f"PUT {NPM}/a", f"PUT {bucket}/proxy-golang-org-prod/a", f"PUT {bucket}/mine/a"]
    options = [*PINS, f"--allow={NPM}", f"--allow={bucket}", "--deny=@npm", "--deny=@go"]
    done = box.sh(statuses(requests), *options)
    assert done.ok() == "403 403 200" and "--deny @npm forbids it" in done.err
    denied = [entry["value"] for entry in box.explain("--deny=@npm")["network_policy"]]
    assert denied == [NPM, YARN, "repo.yarnpkg.com"]


def test_a_secret_opens_a_host_of_which_a_preset_needs_only_a_part(box, web):
    box.env["TOKEN"] = SECRET
    script = f"curl {STATUS} -X PUT https://github.com/a --next {STATUS} -X PUT https://{NPM}/a"
    secrets = ["--secret=TOKEN@github.com", f"--secret=TOKEN@{NPM}"]
    assert box.sh(script, *allowing("gradle", "npm"), *secrets).ok() == "200 403"


@pytest.fixture
def site(web):
    """Serves each HOST/PATH: bytes as they are, a string as a redirect, and a function by call."""
    pages = {}

    def serve(handler):
        page = pages.get(handler.headers["host"] + handler.path.split("?")[0])
        if callable(page):
            page(handler)
        elif isinstance(page, str):
            handler.reply("", 302, Location=f"https://{page}")
        else:
            handler.reply(page or "", 404 if page is None else 200)

    web.routes["/"] = serve
    return pages


@pytest.fixture(params=["as it is", "decrypted"])
def run(request, box):
    """Runs a client under a preset. A path rule for each host shows that it trusts the sandbox."""
    rules = [f"--deny={name}/unused" for name in NAMES if request.param == "decrypted"]
    return lambda preset, client, script: box.sh(
        script, *allowing(preset), *rules, *find_client(client)
    )


def assert_upload_refused(done, web):
    assert done.code != 0 and "no rule allows" in done.err, done
    assert {request.method for request in web.requests} <= {"GET", "HEAD"}


@pytest.mark.slow
@pytest.mark.parametrize("client", ["npm", "pnpm", "yarn"])
def test_npm_clients(box, web, run, client):
    Registries(web).npm("@scope/mock", {"1.0.0": 9})
    box.write("package.json", '{"name":"a","version":"1.0.0","dependencies":{"@scope/mock":"1"}}')
    script = f"{client} install >&2 && node node_modules/@scope/mock; {client} audit >&2"
    done = run("npm", client, script)
    assert done.out == "1.0.0\n" and "blocked" not in done.err
    assert any(seen.startswith("POST /-/npm/v1/security/") for seen in web.seen())

    web.requests.clear()
    login = f"printf '//%s/:_authToken=made-up\\n' {NPM} {YARN} >~/.npmrc"
    assert_upload_refused(run("npm", client, f"{login}; {client} publish </dev/null"), web)


@pytest.mark.slow
def test_corepack(box, site, run):
    manifest = '{"name": "pnpm", "bin": {"pnpm": "bin/pnpm.cjs"}}'
    pnpm = tar({"package/package.json": manifest, "package/bin/pnpm.cjs": "console.log('pnpm')"})
    yarn = b"console.log('yarn')"
    site[f"{NPM}/pnpm/-/pnpm-9.0.0.tgz"] = pnpm
    site["repo.yarnpkg.com/4.0.0/packages/yarnpkg-cli/bin/yarn.js"] = yarn
    for name, version, data in [("pnpm", "9.0.0", pnpm), ("yarn", "4.0.0", yarn)]:
        wanted = f"{name}@{version}+sha256.{sha256(data)}"
        box.write("package.json", json.dumps({"packageManager": wanted}))
        assert run("npm", "corepack", f"corepack {name}").ok() == name


@pytest.mark.slow
@pytest.mark.parametrize("client", ["python3", "uv"])
def test_pypi_clients(box, web, run, client):
    registry = Registries(web)
    path = registry.wheel("mock", "1.0", 9)
    pip = "uv pip" if client == "uv" else "/usr/bin/python3 -m pip"
    script = f"{pip} install --target . mock >&2 && /usr/bin/python3 mock.py"
    assert run("pypi", "uv" if client == "uv" else "sh", script).ok() == "1.0"
    if client == "uv":
        script = f"curl -sO https://{FILES}{path}; UV_HTTP_RETRIES=0 uv publish -t made-up *.whl"
        assert_upload_refused(run("pypi", "uv", script), web)


@pytest.mark.slow
def test_cargo(box, web, site, run):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = tar({"mock-1.0.0/Cargo.toml": manifest.format("mock"), "mock-1.0.0/src/lib.rs": ""})
    entry = {"name": "mock", "vers": "1.0.0", "deps": [], "cksum": sha256(crate), "features": {}}
    settings = {"dl": "https://static.crates.io/crates", "api": "https://crates.io"}
    site["index.crates.io/config.json"] = json.dumps(settings).encode()
    site["index.crates.io/mo/ck/mock"] = json.dumps(entry).encode()
    site["static.crates.io/crates/mock/1.0.0/download"] = crate
    box.write("Cargo.toml", manifest.format("mine") + '[dependencies]\nmock = "1"\n')
    box.write("src/lib.rs", "")
    assert "Downloaded mock" in run("crates", "cargo", "cargo fetch 2>&1").ok()
    script = "CARGO_REGISTRY_TOKEN=made-up cargo publish --no-verify"
    assert_upload_refused(run("crates", "cargo", script), web)


@pytest.mark.slow
def test_rustup(site, run):
    target = f"{platform.machine()}-unknown-linux-gnu"
    files = {"rust-installer-version": "3", "components": "rustc", "rustc/manifest.in": "file:mock"}
    archive = tar({f"rustc/{name}": text for name, text in {**files, "rustc/mock": "42"}.items()})
    place = f"""available = true
        url = "https://static.rust-lang.org/dist/rustc.tar.gz"\nhash = "{sha256(archive)}" """
    channel = f"""manifest-version = "2"\ndate = "2025-01-01"\n[profiles]\nminimal = ["rustc"]
        [pkg.rustc]\nversion = "1.0.0"\n[pkg.rustc.target.{target}]\n{place}
        [pkg.rust]\nversion = "1.0.0"\n[pkg.rust.target.{target}]\n{place}
        components = [{{pkg = "rustc", target = "{target}"}}]\nextensions = []
    """.encode()
    site["static.rust-lang.org/dist/channel-rust-stable.toml"] = channel
    site["static.rust-lang.org/dist/channel-rust-stable.toml.sha256"] = sha256(channel).encode()
    site["static.rust-lang.org/dist/rustc.tar.gz"] = archive
    script = "rustup toolchain install stable --profile minimal --no-self-update >&2"
    assert run("rustup", "rustup", f"{script}; cat ~/.rustup/toolchains/*/mock").ok() == "42"


@pytest.mark.slow
def test_go(site, run):
    module = "proxy.golang.org/a.test/mock/@v/v1.0.0"
    stored = "storage.googleapis.com/proxy-golang-org-prod/0123-a.test:mock-v1.0.0.zip"
    site[f"{module}.info"], site[f"{module}.mod"] = b'{"Version":"v1.0.0"}', b"module a.test/mock"
    site[f"{module}.zip"] = f"{stored}?Signature=x"
    site[stored] = zipped({"a.test/mock@v1.0.0/mock.go": "package mock"})
    script = "GOSUMDB=off go mod download a.test/mock@v1.0.0 && cat ~/go/pkg/mod/a.test/*/mock.go"
    assert run("go", "go", script).ok() == "package mock"


def pom(name, more=""):
    return f"""<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId>{more}
        <artifactId>{name}</artifactId><version>1</version><packaging>pom</packaging></project>"""


@pytest.mark.slow
def test_maven(box, web, site, run):
    site["repo.maven.apache.org/maven2/test/mock/1/mock-1.pom"] = pom("mock").encode()
    parent = "<groupId>test</groupId><artifactId>mock</artifactId><version>1</version>"
    box.write("pom.xml", pom("mine", f"<parent>{parent}</parent>"))
    assert "BUILD SUCCESS" in run("maven", "mvn", "mvn -B validate").ok()


@pytest.mark.slow
def test_gradle(box, site, run):
    site["plugins.gradle.org/m2/test/mock/1/mock-1.pom"] = "plugins-artifacts.gradle.org/mock.pom"
    site["plugins-artifacts.gradle.org/mock.pom"] = pom("mock").encode()
    release = "github.com/gradle/gradle-distributions/releases/download/v9.0.0/gradle-9.0.0-bin.zip"
    asset = "release-assets.githubusercontent.com/github-production-release-asset/1/2"
    site["services.gradle.org/distributions/gradle-9.0.0-bin.zip"], site[release] = release, asset
    site[asset] = zipped({"gradle-9.0.0/": "", "gradle-9.0.0/mock": "42"})
    box.write("settings.gradle", "")
    needs = "repositories { gradlePluginPortal() }; dependencies { classpath 'test:mock:1' }"
    box.write("build.gradle", f"buildscript {{ {needs} }}")
    script = """gradle --no-daemon wrapper --gradle-version 9.0.0 >&2 && ./gradlew >&2
        cat ~/.gradle/wrapper/dists/*/*/*/mock"""
    assert run("gradle", "gradle", script).ok() == "42"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "archive"),
    [("debian", "deb.debian.org/debian"), ("ubuntu", "archive.ubuntu.com/ubuntu")],
)
def test_apt(box, site, run, preset, archive):
    index = "Package: mock\nVersion: 1\nArchitecture: all\nFilename: mock.deb\nSize: 2\n"
    site[f"{archive}/./Packages"] = site[f"{archive}/Packages"] = (
        f"{index}SHA256: {sha256(b'42')}\n".encode()
    )
    site[f"{archive}/mock.deb"] = b"42"
    box.write("etc/apt/sources.list", f"deb [trusted=yes] https://{archive} ./\n")
    for folder in ["var/lib/apt/lists/partial", "var/cache/apt", "etc/apt/apt.conf.d"]:
        box.mkdir(folder)
    box.write("settings", f'Dir "{box.workspace}";')
    script = "export APT_CONFIG=settings; (apt-get update && apt-get download mock) >&2; cat *.deb"
    assert run(preset, "apt-get", script).ok() == "42"


@pytest.mark.slow
def test_dnf(box, site, run):
    """The metalink names another mirror first, which is refused."""
    find_client("createrepo_c")
    box.host("mkdir served && createrepo_c served").ok()
    for file in box.path("served/repodata").iterdir():
        site[f"dl.fedoraproject.org/pub/repodata/{file.name}"] = file.read_bytes()
    index = site["dl.fedoraproject.org/pub/repodata/repomd.xml"]
    urls = (
        f'<url protocol="https" type="https" preference="{rank}">https://{host}/pub/repodata/repomd.xml</url>'
        for rank, host in [(100, "nodejs.org"), (90, "dl.fedoraproject.org")]
    )
    site["mirrors.fedoraproject.org/metalink"] = f"""<metalink><files><file name="repomd.xml">
        <verification><hash type="sha256">{sha256(index)}</hash></verification>
        <resources>{"".join(urls)}</resources></file></files></metalink>""".encode()
    box.write("mock.repo", "[mock]\nmetalink=https://mirrors.fedoraproject.org/metalink?repo=a\n")
    script = "dnf --releasever=42 --setopt=reposdir=$PWD --setopt=skip_if_unavailable=0 makecache"
    assert "Metadata cache created" in run("fedora", "dnf", script).ok()


@pytest.mark.slow
def test_pacman(box, site, run):
    find_client("fakeroot")
    entry = "%NAME%\nmock\n\n%VERSION%\n1-1\n\n"
    site["geo.mirror.pkgbuild.com/core/os/any/core.db"] = tar({"mock-1-1/desc": entry})
    server = "Server = https://geo.mirror.pkgbuild.com/$repo/os/any"
    box.write("settings", f"[options]\nSigLevel = Never\n[core]\n{server}\n")
    pacman = "fakeroot pacman --config settings --dbpath . --logfile log"
    assert run("arch", "pacman", f"{pacman} -Sy >&2 && {pacman} -Sl").ok() == "core mock 1-1"


@pytest.mark.slow
def test_git_lfs(repo, site, run):
    stored = "github-cloud.githubusercontent.com/alambic/media/1"
    found = {
        "oid": sha256(b"42"),
        "size": 2,
        "actions": {"download": {"href": f"https://{stored}"}},
    }
    site["github.com/a/b.git/info/lfs/objects/batch"] = lambda handler: handler.reply(
        json.dumps({"objects": [found]}), Content_Type="application/vnd.git-lfs+json"
    )
    site[stored] = b"42"
    repo.host("git remote add origin https://github.com/a/b.git").ok()
    spec = "https://git-lfs.github.com/spec/v1"
    repo.write("pointer", f"version {spec}\noid sha256:{found['oid']}\nsize 2\n")
    assert run("github", "git-lfs", "git lfs smudge <pointer").ok() == "42"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "name", "host", "realm", "store"),
    [
        ("ghcr", "ghcr.io", "ghcr.io", "ghcr.io", "pkg-containers.githubusercontent.com"),
        (
            "dockerhub",
            "docker.io",
            "registry-1.docker.io",
            "auth.docker.io",
            "production.cloudfront.docker.com",
        ),
    ],
)
def test_skopeo(box, web, site, run, preset, name, host, realm, store):
    kind, settings = "application/vnd.oci.image", b'{"os": "linux", "rootfs": {"type": "layers"}}'
    digest = f"sha256:{sha256(settings)}"
    blob = {"mediaType": f"{kind}.config.v1+json", "digest": digest, "size": len(settings)}
    manifest = json.dumps({"schemaVersion": 2, "config": blob, "layers": []})
    challenge = f'Bearer realm="https://{realm}/token",service="{host}"'
    site[f"{host}/v2/"] = lambda handler: handler.reply("", 401, WWW_Authenticate=challenge)
    site[f"{realm}/token"] = b'{"token": "made-up"}'
    site[f"{host}/v2/a/b/manifests/latest"] = lambda handler: handler.reply(
        manifest, Content_Type=f"{kind}.manifest.v1+json"
    )
    site[f"{host}/v2/a/b/blobs/{digest}"], site[f"{store}/blob"] = f"{store}/blob", settings
    copy = "REGISTRY_AUTH_FILE=~/none skopeo --insecure-policy copy"
    run(preset, "skopeo", f"{copy} docker://{name}/a/b dir:image").ok()
    assert box.path(f"image/{sha256(settings)}").read_bytes() == settings
    assert_upload_refused(run(preset, "skopeo", f"{copy} dir:image docker://{name}/a/c"), web)
