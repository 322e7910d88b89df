"""What hutch.yaml may say, how sources combine, and what a bad file is told."""

import json
import os
import stat
from pathlib import Path

import pytest

jsonschema = pytest.importorskip("jsonschema", reason="needs what `make test-all` installs")
yaml = pytest.importorskip("yaml", reason="needs what `make test-all` installs")

USERS = "~/.config/hutch/hutch.yaml"
SCHEMA = Path(__file__).parents[2] / "schema/hutch.schema.json"

# A value for every key, and the flags that say the same.
EVERY_KEY = {
    "workspace": (".", "--workspace=."),
    "no-workspace": ("true", "--no-workspace"),
    "read": ("[../data:/in]", "--read=../data:/in"),
    "write": ("../data", "--write=../data"),
    "socket": ("[../db:/in]", "--socket=../db:/in"),
    "hide": ("['*.pem']", "--hide=*.pem"),
    "protect": ("[key.pem]", "--protect=key.pem"),
    "inherit": ("[~/.vimrc]", "--inherit=~/.vimrc"),
    "keep": ("[~/.cache]", "--keep=~/.cache"),
    "file": ("{/etc/motd: hello}", "--file=/etc/motd=hello"),
    "cow": ("true", "--cow"),
    "cow-copy": ("true", "--cow-copy"),
    "name": ("fix\ncow: true", "--name=fix --cow"),
    "from": ("dev", "--from=dev"),
    "image": ("debian:12", "--image=debian:12"),
    "isolation": ("gvisor", "--isolation=gvisor"),
    "vm-accel": ("tcg\nisolation: vm", "--vm-accel=tcg --isolation=vm"),
    "apparmor": ("[strict]", "--apparmor=strict"),
    "nested": ("true", "--nested"),
    "gpu": ("true", "--gpu"),
    "sudo": ("true", "--sudo"),
    "user": ("dev", "--user=dev"),
    "cwd": ("/tmp", "--cwd=/tmp"),
    "setup": ("[ls, ls]", "--setup=ls --setup=ls"),
    "env": ("{A: 1, LANG: }", "--env=A=1 --env=LANG"),
    "env-file": ("key.pem", "--env-file=key.pem"),
    "allow": ("['@npm', '*.a.test']", "--allow=@npm --allow=*.a.test"),
    "deny": ("a.test", "--deny=a.test"),
    "add-host": ("{a.test: 127.0.0.1}", "--add-host=a.test=127.0.0.1"),
    "secret": ("[LANG@a.test]", "--secret=LANG@a.test"),
    "secret-from": ("{A: pwd}\nsecret: A@a.test", "--secret-from=A=pwd --secret=A@a.test"),
    "ssh": ("a.test", "--ssh=a.test"),
    "sign": ("true", "--sign"),
    "no-credential": ("a.test", "--no-credential=a.test"),
    "login": ("codex\nkeep: /k", "--login=codex --keep=/k"),
    "min-package-age": ("7d", "--min-package-age=7d"),
    "any-credential": ("a.test", "--any-credential=a.test"),
    "push": ("a.test/o/r\nallow: a.test", "--push=a.test/o/r --allow=a.test"),
    "publish": ("[3000, '8080:80']", "--publish=3000 --publish=8080:80"),
    "host-port": ("5432", "--host-port=5432"),
    "ask": ("true", "--ask"),
    "ask-timeout": ("90s\nask: true", "--ask-timeout=90s --ask"),
    "memory": ("512MB", "--memory=512m"),
    "cpus": ("1.5", "--cpus=1.5"),
    "pids": ("100", "--pids=100"),
    "disk": ("1 GiB", "--disk=1G"),
    "io-rate": ("none", "--io-rate=none"),
    "timeout": ("1h30m", "--timeout=90m"),
    "cpu-time": ("30", "--cpu-time=30s"),
    "result": ("out.json", "--result=out.json"),
    "profile": ("claude", "--profile=claude"),
}


def trusted(box, text, name="hutch.yaml"):
    box.write(name, text)
    box.call("trust", "--yes", box.path(name)).ok()


def limit(box, name, *flags, **how):
    return box.explain(*flags, **how)["limits"][name]["value"]


def without_sources(done):
    """What `explain --json` says, apart from where things came from."""
    if done.code != 0:
        return done.err
    skip = {"definition", "from", "origin"}
    return json.loads(done.out, object_pairs_hook=lambda p: {k: v for k, v in p if k not in skip})


def is_valid(text):
    return jsonschema.Draft7Validator(json.loads(SCHEMA.read_text())).is_valid(yaml.safe_load(text))


def test_the_schema_is_current_and_has_every_option(box):
    schema = json.loads(box.call("init", "--schema").ok())
    assert schema == json.loads(SCHEMA.read_text()), f"run: hutch init --schema >{SCHEMA}"
    jsonschema.Draft7Validator.check_schema(schema)
    lines = box.call("run", "--help").ok().splitlines()
    flags = {line.split()[0][2:] for line in lines if line.startswith("  --")}
    assert (
        set(schema["properties"]) - {"version"}
        == flags - {"config", "srt-settings"}
        == set(EVERY_KEY)
    )


def test_each_key_does_what_its_flag_does(box):
    box.mkdir("../data")
    box.write("key.pem", "B=2")
    box.write("~/.vimrc", "set number\n")
    os.mknod(box.top / "db", stat.S_IFSOCK)
    os.chown(box.top / "db", box.uid, box.gid)
    box.sh("true", "--cow", "--name=dev").ok()
    for key, (value, flags) in EVERY_KEY.items():
        trusted(box, text := f"{key}: {value}\n")
        by_flags = box.call("explain", "--json", "--config=none", *flags.split())
        assert without_sources(box.call("explain", "--json")) == without_sources(by_flags), key
        assert by_flags.code == 0 or key in ["image", "sudo", "setup", "gpu"], by_flags
        assert is_valid(text), key


def test_the_schema_and_the_parser_agree_on_shapes(box):
    shapes = ["true", "[]", "[[a]]", "{A: [b]}", "''", "", "[null]"]
    amounts = ["none", "0", "64", "64000", "1.5", "512m", "2 GiB", "5M/s", "1h30m", "90s", "lots"]
    texts = ["", "version: 1", "version: 2", "- a", "config: x", "nonsense: 1"]
    texts += [f"{key}: {shape}" for key in ["cow", "workspace", "hide", "env"] for shape in shapes]
    texts += [f"{key}: {amount}" for key in ["pids", "cpus", "timeout"] for amount in amounts]
    texts += [f"{key}: {amount}" for key in ["disk", "io-rate"] for amount in amounts[5:]]
    for text in texts:
        box.write("hutch.yaml", text)
        assert (box.call("trust", "--yes").code == 0) == is_valid(text), text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffmemory: 512MB\r\nhide:\r\n  - x*\r\n",
        "---\nmemory: 512m # é\n...\n",
        '{"memory": "0.5G", "allow": []}',
        "memory:\t512M\nallow:\n  # - a.test\ncow: No",
    ],
)
def test_usual_spellings_work(box, text):
    box.write("hutch.yaml", text)
    assert limit(box, "memory") == "512M"


MISTAKES = {
    "cow: true\nmemroy: 1G": ["hutch.yaml:2: unknown key 'memroy'", "Did you mean 'memory'?"],
    "cpu_time: 1s": ["Did you mean 'cpu-time'?"],
    "--allow: a.test": ["Did you mean 'allow'?"],
    "\ufeff# é\r\nallow:\r\n  - *.example.com\r\n": [":3:", "alias", "'*.example.com'"],
    "allow: [a.test, *.b.test]": ["quotes: '*.b.test'"],
    "hide: **/*.pem": ["quotes: '**/*.pem'"],
    "hide: *secret": ["quotes: '*secret'"],
    "allow:\n- @npm": [":2:", "quotes: '@npm'"],
    "allow:\n\t- a.test": [":2:", "spaces, not tabs"],
    "allow:\n  - a.test\n  - '@nmp'": ["hutch.yaml:3: allow", "Did you mean @npm?"],
    "\nmemory: lots": ["hutch.yaml:2: memory: 'lots' is not a size"],
    "memory:512M": ["a space after the colon"],
    "#\nmemory:\u00a01G": ["Line 2 has a no-break space"],
    "```yaml\ncow: true\n```": ["Markdown fence"],
    "memory: [1G]": ["takes one value"],
    "memory:": ["needs a value"],
    "read: ~": ["unquoted ~"],
    "cow: maybe": ["true or false"],
    "deny: a.test\ndeny: b.test": [":2: deny is given twice"],
    "env: {A: 1, A: 2}": ["A is given twice"],
    "setup:\n- echo a: b": [":2:", "in quotes"],
    "setup: echo a: b": ["quote a value"],
    "hide: 'open\n\n": ["line 1"],
    "cow: true\n---\nsudo: true": [":2: a second document"],
    "version: 2": ["only version 1"],
    "hide: &a [x]\ndeny: [*a, *a]": ["anchors and tags"],
    "hide: " + "[" * 60000: ["a list of plain values"],
    "hide: [" + "a," * 1025 + "]": ["more than 1024 values"],
    "#" * 70000: ["larger than 64 KiB"],
    'hide: "a\\0b"': ["NUL"],
    'hide: "\\e[2J"': ["control character"],
    '"\\e[2J": 1': ["\\x1b[2J"],
    "\n# \x1b[2J": [":2: control characters"],
    "cow: true".encode("utf-16-le").decode(): ["UTF-16"],
    "profile: cluade": ["hutch.yaml:1: there is no profile", "Did you mean 'claude'?"],
}


def test_mistakes_are_named(box):
    for text, parts in MISTAKES.items():
        box.write("hutch.yaml", text)
        done = box.sh("echo ran")
        done.refused(*parts)
        assert "\x1b" not in done.err


def test_only_a_plain_file_is_read(box):
    path = box.path("hutch.yaml")
    path.symlink_to(box.write("~/private", "password: made-up"))
    for words in [["run", "true"], ["trust", "--yes"], ["run", "--config=hutch.yaml", "true"]]:
        box.call(*words).refused("is a link")
    path.unlink()
    os.mkfifo(path)
    box.sh("true").refused("not a regular file")
    box.sh("true", "--config=none").ok()
    box.sh("true", "--config=missing.yaml").refused("missing.yaml", "No such file")


def test_a_misnamed_file_is_pointed_out(box):
    for name in ["hutch.yml", "~/.config/hutch/config.yaml"]:
        assert f"{box.write(name, 'cow: true')} is not read" in box.sh("true").err


def test_flags_override_the_project_which_overrides_the_user(box):
    box.write(USERS, "timeout: 3h\nenv: {A: user, B: user, C: user}")
    assert limit(box, "timeout") == "3h"
    trusted(box, "timeout: 2h\nenv: {B: project, C: project}")
    assert (limit(box, "timeout"), limit(box, "timeout", "--timeout=4h")) == ("2h", "4h")
    assert box.sh("echo $A $B $C", "--env=C=flag").ok() == "user project flag"


def test_a_switch_can_be_overridden(box):
    box.write(USERS, "cow: true")
    box.sh("touch layered").ok()
    box.sh("touch real", "--cow=false").ok()
    box.sh("true", "--no-workspace").ok()
    assert os.listdir(box.workspace) == ["real"]


def test_hide_wins_over_any_source(box):
    box.write("a.pem")
    box.sh("cat a.pem").ok()
    box.write(USERS, "hide: ['*.pem', not-in-this-project]")
    done = box.sh("cat a.pem", "--read=a.pem")
    assert done.code == 1 and "hutch" not in done.err


def test_a_missing_path_to_hide_is_only_noted(box):
    box.write("hutch.yaml", "hide: keys.json")
    done = box.sh("echo ran")
    assert done.ok() == "ran" and "hutch.yaml:1: there is no" in done.err


def test_paths_are_relative_to_the_file(box):
    box.write("[a]*/data/file", "shown")
    box.write("[a]*/x.pem")
    box.write("x.pem", "other")
    trusted(box, "read: data:/in\nhide: ['*.pem']", "[a]*/job.yaml")
    assert box.sh("cat /in/file x.pem */x.pem", "--config=[a]*/job.yaml").out == "shownother"


def test_it_is_found_from_a_subfolder_of_the_repository(repo):
    repo.write("hutch.yaml", "timeout: 2h")
    repo.mkdir("a/b")
    assert limit(repo, "timeout", cwd="a/b") == "2h"
    assert limit(repo, "timeout", f"--workspace={repo.workspace}", cwd="~/") == "2h"
    repo.path("hutch.yaml").rename(repo.top / "hutch.yaml")
    assert "timeout" not in repo.explain(cwd="a/b")["limits"]


@pytest.mark.parametrize("mode", ["--cow", "--cow-copy"])
def test_protect_holds_on_a_layer_too(box, mode):
    box.write("ci/job", "kept")
    script = "echo x >ci/job; mv ci away; touch new; cat ci/job"
    assert box.sh(script, mode, "--protect=ci/job").ok() == "kept"
    assert "new" in (changes := box.call("diff").ok()) and "job" not in changes


def test_what_cannot_be_protected_is_said(box):
    box.sh("true", "--protect=.").refused("holds the workspace")
    box.sh("true", "--protect=*.lock").refused("no glob")
    assert "can be created" in box.sh("true", "--protect=missing").err


def test_an_images_path_is_relative_to_the_file(box):
    for image in ["./root", "oci:root", "root.tar"]:
        trusted(box, f"image: {image}", "jobs/job.yaml")
        box.sh("true", "--config=jobs/job.yaml").refused(str(box.path("jobs/root")))


def test_protect_makes_read_only_and_shows_nothing(box):
    for name in ["ci/job", ".env", "~/private", "ci/key"]:
        box.write(name)
    box.write("hutch.yaml", "protect: [ci, .env, ~/private, ci/key]\nhide: ci/key")
    script = "echo x >ci/job; mv ci away; cat .env ~/private ci/key"
    assert box.sh(script).out == "" and box.read("ci/job") != "x\n"
    assert box.sh(script, "--config=none").code == 1 and box.read("away/job") == "x\n"


def test_explain_says_where_each_grant_came_from(box):
    box.write(USERS, "allow: a.test\nenv: {TOKEN: made-up-value}")
    trusted(box, f"\nread: {box.mkdir('../data')}\ntimeout: 1h")
    plan = box.explain("--profile=claude", "--allow=b.test")
    rules = {entry["value"]: entry.get("from") for entry in plan["network_policy"]}
    assert rules["a.test"] == f"{USERS}:1" and rules["b.test"] is None
    assert rules["api.anthropic.com:443"] == "profile claude"
    assert [path["from"] for path in plan["paths"] if "/data" in path["path"]] == ["hutch.yaml:2"]
    assert plan["limits"]["timeout"]["origin"] == "hutch.yaml:3"
    assert {"option": "env", "value": "TOKEN", "origin": f"{USERS}:2"} in plan["definition"]
    text = box.call("explain").ok()
    assert "(--read, hutch.yaml:2)" in text and "made-up-value" not in text


def test_init_suits_the_project_and_replaces_nothing(box):
    box.write("package.json", "{}")
    box.write("go.mod", "")
    assert "Node and Go" in box.call("init").ok()
    text = box.read("hutch.yaml")
    assert yaml.safe_load(text) == {"version": 1, "allow": ["@npm", "@go"]} and is_valid(text)
    box.sh("true").refused("hutch trust")
    box.call("trust", "--yes").ok()
    box.sh("grep -q registry.npmjs.org $HUTCH").ok()

    box.write("hutch.yaml", "# mine")
    box.call("init").refused("already")
    assert box.read("hutch.yaml") == "# mine" and box.call("init", "--print").out == text


def test_what_init_leaves_in_comments_is_right(box):
    box.call("init").ok()
    box.sh("true").ok()
    lines = box.read("hutch.yaml").splitlines()
    examples = [line.replace("# ", "", 1) for line in lines if not line[2:3].isupper()]
    trusted(box, "\n".join(line for line in examples if not line.startswith("flag ")))
    assert {"secret", "setup", "memory"} < set(yaml.safe_load(box.read("hutch.yaml")))


def test_a_file_can_be_put_inside_but_not_in_a_host_folder(box):
    trusted(box, "file:\n  /etc/tool/conf: |\n    a = 1\n    b\n")
    assert box.sh("cat /etc/tool/conf").out == "a = 1\nb\n"
    assert box.sh("cat /etc/tool/conf", "--file=/etc/tool/conf=c").out == "c"
    for path in [box.path("new"), "/usr/new", "/etc/passwd", "/tmp", "/proc/new"]:
        box.sh("true", f"--file={path}=x").refused(f"--file {path}")
