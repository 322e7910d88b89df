"""Package managers' settings and caches, terminals, and /etc."""

import os
import re

from harness import SECRET, finish, need, picture

PROVIDERS = 'global-credential-providers = ["cargo:token"]'
SETTINGS = {
    "~/.npmrc": f"""\ufeff; was {SECRET}\r
registry=https://me:{SECRET}@npm.test/\r
ignore-scripts=true\r
https-proxy=http://proxy.test\r
//npm.test/:_authToken={SECRET}\r
@a:registry=https://npm.test/0madeup0secret00/a/\r
""",
    "~/.yarnrc.yml": f"enableScripts: false\nnpmAuthToken: >\n  {SECRET}\n",
    "../config/pip/pip.conf": f"[global]\nindex-url = https://{SECRET}@pip.test/simple\n",
    "../config/go/env": f"GOPROXY=https://a:{SECRET}@a.test,https://b:{SECRET}@b.test\n",
    "~/.cargo/config.toml": f'[registry]\ndefault = "corp"\ntoken = "{SECRET}"\n{PROVIDERS}\n',
    "~/.m2/settings.xml": f"""<settings><!-- {SECRET} -->
        <servers><server><password><![CDATA[{SECRET}]]></password></server></servers>
        <mirrors><mirror><url>https://maven.test/</url></mirror></mirrors>
        <profiles><profile><properties><pw>{SECRET}</pw></properties></profile></profiles>
        </settings>""",
    "~/.bunfig.toml": f'[install]\nregistry = {{ url = "https://bun.test", token = "{SECRET}" }}',
    "~/bin/.env": SECRET,
    "~/.gradle/gradle.properties": f"org.gradle.parallel=true\npw=a\\\n{SECRET}\n",
}
POM = "~/.m2/repository/a/a.pom"
CHANGE = f"cat {POM}; echo new >>{POM}; mkdir ~/.m2/repository/a/b; rm ~/.m2/repository/gone"


def test_settings_come_without_their_logins(box):
    for path, text in SETTINGS.items():
        box.write(path, text, 0o600)
    box.env["XDG_CONFIG_HOME"] = str(box.top / "config")
    box.env["PATH"] += f":{box.home}/bin"
    box.env["UV_INDEX_URL"] = f"https://me:{SECRET}@uv.test/"
    out = box.sh("grep -rh '' ~; env").ok()
    assert not re.search("made.?up|proxy.test|_authToken", out)
    assert {
        "registry=https://npm.test/",
        "ignore-scripts=true",
        "@a:registry=https://npm.test//a/",
        "enableScripts: false",
        "index-url = https://pip.test/simple",
        "GOPROXY=https://a.test,https://b.test",
        'default = "corp"',
        PROVIDERS,
        "<mirrors><mirror><url>https://maven.test/</url></mirror></mirrors>",
        "org.gradle.parallel=true",
        "UV_INDEX_URL=https://uv.test/",
    } <= {line.strip() for line in out.splitlines()}


def test_variables_of_npm_count_in_either_case(box):
    box.write("~/moved/npmrc", "ignore-scripts=true")
    box.write("~/moved/_cacache/content-v2/a", "package")
    moved = {
        "npm_config_userconfig": f"{box.home}/moved/npmrc",
        "npm_config_cache": f"{box.home}/moved",
    }
    for spell in [str.lower, str.upper]:
        env = {**box.env, **{spell(name): path for name, path in moved.items()}}
        done = box.sh("cat ~/.npmrc ~/.npm/_cacache/*/a", env=env)
        assert done.ok().split() == ["ignore-scripts=true", "package"]


def test_a_link_is_followed_only_to_a_dotfile(box):
    box.path("~/.npmrc").symlink_to(box.write("~/dotfiles/npmrc", "a=b"))
    (box.mkdir("~/.cargo") / "config").symlink_to(box.write("~/.ssh/config"))
    (box.mkdir("~/.cache") / "uv").symlink_to(box.path("~/.ssh"))
    done = box.sh("grep -Rh '' ~")
    assert done.ok() == "a=b" and ".cargo/config don't apply inside" in done.err


def fill_caches(box):
    box.write(POM, "old\n", 0o600)
    box.write("~/.m2/repository/gone", "")
    box.write("~/go/pkg/mod/cache/download/a", "module\n")
    box.write("~/go/pkg/mod/cache/vcs/a/config")
    box.write("~/.npm/_cacache/index-v5/a")
    box.write("~/.cargo/registry/index/a/.git/FETCH_HEAD")
    return picture(box.path("~/.m2"))


def test_caches_are_warm_and_private(box):
    before = fill_caches(box)
    script = f"{{ {CHANGE}; }} >seen; echo ready; read -r _; grep -rh '' ~ | sort"
    process = box.start(script, "--allow=mock.test", "--add-host=mock.test=127.0.0.1")
    layers = box.home / ".local/state/hutch/roots"
    assert [path.read_text() for path in layers.glob("*/*/a/a.pom")] == ["old\nnew\n"]
    assert finish(process, "\n").ok().split() == ["module", "new", "old"]
    assert picture(box.path("~/.m2")) == before and not list(layers.iterdir())

    # With nothing to download, the layer is in memory.
    layers.rmdir()
    assert box.sh(f"set -e; {CHANGE}; grep -rh '' ~/go ~/.npm ~/.cargo").ok() == "old\nmodule"
    assert picture(box.path("~/.m2")) == before and not layers.exists()


def test_options_decide_over_a_cache(box):
    fill_caches(box)
    box.write("~/.npmrc", "a=b")
    options = ["--keep=~/.m2", "--read=~/go", "--hide=~/.npmrc"]
    done = box.sh("ls -A ~/.m2; cat ~/.npmrc; touch ~/go/pkg/mod/a", *options)
    assert done.out == "" and "Read-only" in done.err


def test_a_lasting_sandbox_keeps_its_layer(box):
    before = fill_caches(box)
    box.create()
    box.exec(f"{CHANGE}; mkdir -p ~/.cache/uv; echo own >~/.cache/uv/a").ok()
    box.call("stop", "dev").ok()
    box.write("~/.cache/uv/a", "host's")
    box.call("start", "dev").ok()
    seen = box.exec(f"cat {POM} ~/.cache/uv/a; ls ~/.m2/repository").ok()
    assert seen.split() == ["old", "new", "own", "a"] and picture(box.path("~/.m2")) == before


def test_terminfo_and_a_machine_id(box):
    need("tic", "tput")
    box.write("entry", "madeup|a made-up terminal,\n\tcolors#123,\n")
    box.host("tic -o ../terminfo entry").ok()
    box.env.update(TERM="madeup", TERMINFO=str(box.top / "terminfo"))
    colors, machine_id = box.sh("tput colors; cat /etc/machine-id").ok().split()
    assert colors == "123" and re.fullmatch("[0-9a-f]{32}", machine_id)
    assert machine_id != box.host("cat /etc/machine-id").out.strip()


def test_etc_shows_links_to_the_system_and_no_token(root_box):
    box = root_box
    etc = box.mkdir("../etc")
    box.write("../etc/chromium.d/flags", "FLAGS=x\n")
    box.write("../etc/chromium.d/keys", f'export API_KEY="{SECRET}"\n')
    box.write("../etc/chromium.d/closed", SECRET, 0o600)
    box.write("../etc/uv/uv.toml", f'index-url = "https://{SECRET}@uv.test/"\n')
    box.write("../etc/service.conf")
    os.symlink("/usr/bin", etc / "static")
    os.symlink("/etc/static/env", etc / "linked")
    os.symlink("service.conf", etc / "other")
    inside = (
        "test -x /etc/linked && cat /etc/chromium.d/* /etc/uv/*; cat /etc/service.conf /etc/other"
    )
    script = f"mount -t overlay -o lowerdir={etc}:/etc none /etc; {box.hutch} run sh -c '{inside}'"
    done = finish(box.spawn(["unshare", "-m", "sh", "-ec", script]))
    assert "FLAGS=x" in done.out and "https://uv.test/" in done.out and SECRET not in done.out
