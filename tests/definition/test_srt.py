"""--srt-settings allows what sandbox-runtime would allow with that file, or less."""

import json
import socket

import pytest
from harness import SECRET

FLAG = "--srt-settings=srt.json"


def settle(box, name="srt.json", top=None, **filesystem):
    box.write(name, json.dumps({"filesystem": filesystem, **(top or {})}))
    return box.call("trust", "--yes", box.path(name)).ok()


def can(box, action, paths, *flags, **how):
    """Those of the paths on which the action succeeds."""
    script = f"for p in {paths}; do ({action}) >/dev/null 2>&1 && echo $p; done; true"
    return " ".join(box.sh(script, *flags, **how).ok().split())


def writable(box, paths, *flags, **how):
    return can(box, "echo >>$p", paths, *flags, **how)


def readable(box, paths, *flags, **how):
    return can(box, f"grep {SECRET} $p", paths, *flags, **how)


def test_only_allow_write_is_writable(box):
    for name in ["out/x", "out/kept/x", "out/kept/inner/x", "out/a.lock", "glob1/x", "../data/x"]:
        box.write(name)
    box.path("link").symlink_to("glob1")
    paths = "new out/x out/kept/x out/kept/inner/x out/a.lock glob1/x ../data/x"
    assert writable(box, paths, "--write=../data") == paths

    grants = ["out/**", "out/kept/inner", "glob*", "link", "gone", "../data", "/dev/null"]
    settle(box, "~/srt.json", allowWrite=grants, denyWrite=["out/kept", "**/*.lock", "nothing"])
    assert writable(box, paths, "--srt-settings=~/srt.json") == "out/x ../data/x"
    told = box.sh("true", "--srt-settings=~/srt.json").err
    for name in ["inner", "glob*", "link", "gone", "null"]:
        assert f"/{name} is left out" in told


def test_deny_write_may_hold_the_workspace(box):
    box.mkdir("group/one")
    flag, paths = "--srt-settings=../../srt.json", "x ../x ../../x"
    settle(box, allowWrite=["../.."])
    assert writable(box, paths, flag, cwd="group/one") == paths
    settle(box, allowWrite=["../.."], denyWrite=[".."])
    assert writable(box, paths, flag, cwd="group/one") == "../../x"


def test_a_link_that_deny_write_matches_shares_nothing(box):
    key, flag = box.write("~/key"), "--srt-settings=~/srt.json"
    out, project = box.mkdir("../out"), box.mkdir("~/project")
    settle(box, "~/srt.json", allowWrite=[".", str(out)], denyWrite=[f"{out}/*.lock"])
    box.sh(f"ln -s {box.home} {out}/a.lock", flag, cwd=project).ok()
    box.sh(f"cat {key}", flag, cwd=project).refused("a.lock", "holds the workspace")


def test_deny_write_beats_a_flag(box):
    box.write("kept/inner/x")
    box.mkdir(".vscode")
    settle(box, denyWrite=["kept"])
    assert writable(box, "new kept/inner/x", FLAG, "--write=.") == "new"
    for grant in ["kept", "kept/inner", "kept/inner:/inner", ".vscode"]:
        box.sh("echo ran", FLAG, f"--write={grant}").refused("--write", "is kept read-only")


def test_cow_needs_a_writable_workspace(box):
    settle(box)
    box.sh("echo ran", FLAG, "--cow").refused("--cow needs a writable workspace")
    settle(box, allowWrite=["."])
    assert writable(box, "new .ripgreprc", FLAG, "--cow", "--name=fix") == "new .ripgreprc"
    assert "held back .ripgreprc" in box.call("apply", "fix").err
    assert box.path("new").exists() and not box.path(".ripgreprc").exists()


def test_a_missing_deny_write_is_set_aside_if_it_is_made(box):
    settle(box, allowWrite=["."], denyWrite=["later/key", ".env"])
    done = box.sh("mkdir later; echo x | tee later/key later/other .env", FLAG)
    assert done.ok() == "x" and "later/key" in done.err and box.path("later/other").exists()
    assert not box.path("later/key").exists() and not box.path(".env").exists()
    box.call("create", "dev", FLAG).refused("filesystem.denyWrite", "later/key doesn't exist")
    box.write("later/key")
    assert writable(box, "later/key later/other", FLAG) == "later/other"


def test_settings_as_people_write_them(box):
    for name in ["key", "[id]/key", "i/key", "[id]/page", "i/page"]:
        box.write(name)
    network = {"default": "deny", "denyWrite": [], "httpProxyPort": None, "tlsTerminate": {}}
    top = {"_comment": "x", "enabled": True, "allowNestedUserNamespaces": False, "network": network}
    literal = [{"path": "[id]", "literal": True}]
    settle(box, top=top, denyRead=["key "], allowWrite=["."], denyWrite=literal)
    done = box.sh("cat key; for p in ?id?/page i/page; do echo >>$p && echo $p; done", FLAG)
    assert done.ok() == "i/page" and "'key' is denied too" in done.err


def test_what_srt_always_guards(box):
    paths = ".gitmodules a/b/.RIPGREPRC .vscode/x a/b/c/.ripgreprc"
    for name in paths.split():
        box.write(name)
    assert writable(box, paths, "--write=.vscode") == paths
    settle(box, allowWrite=[".", ".vscode"])
    assert writable(box, paths, FLAG) == "a/b/c/.ripgreprc"
    settle(box, top={"mandatoryDenySearchDepth": 4}, allowWrite=["."])
    assert writable(box, paths, FLAG) == ""
    told = box.sh("touch .ripgreprc", FLAG).err
    assert "hutch sets new ones aside" in told and not box.path(".ripgreprc").exists()


def test_git_is_written_only_as_allowed(repo):
    remote = "git remote add origin https://a.test/x; echo ran"
    for grants in [[], ["."]]:
        settle(repo, allowWrite=grants)
        assert repo.sh(remote, FLAG).ok() == "ran" and "a.test" not in repo.read(".git/config")
    settle(repo, allowWrite=["."], allowGitConfig=True)
    assert repo.sh(remote, FLAG).ok() == "ran" and "a.test" in repo.read(".git/config")

    repo.mkdir("sub")
    assert writable(repo, "x ../.git/x", cwd="sub") == "x ../.git/x"
    assert writable(repo, "x ../.git/x", "--srt-settings=../srt.json", cwd="sub") == "x"


def test_deny_read(box):
    paths = "open key a/b.pem é.txt dir/x dir/public/x ../data/c.pem ../data/netrc"
    for name in [*paths.split(), "../data/open"]:
        box.write(name)
    box.path("a/out").symlink_to("../../data")
    assert readable(box, paths, "--read=../data") == paths
    settle(
        box,
        top={"credentials": {"files": [{"path": "../data/netrc", "mode": "mask"}]}},
        denyRead=["key", "**/*.pem", "?.txt", "dir/**", "~/.ssh"],
        allowRead=[".", "dir/public", "../data"],
    )
    assert readable(box, f"{paths} ../data/open", FLAG) == "open ../data/open"
    told = box.sh("true", FLAG).err
    assert "dir/public is left out" in told and "the mask for ../data/netrc is left out" in told


def test_allow_read_lifts_no_mask(box):
    key = box.write("~/.netrc")
    credentials = {"credentials": {"files": [{"path": "~/.netrc", "mode": "mask"}]}}
    settle(box, allowRead=["~/.netrc"], denyRead=["~/.netrc"])
    assert readable(box, key, FLAG) == str(key)
    settle(box, top=credentials, allowRead=["~/.netrc"])
    assert readable(box, key, FLAG) == ""
    box.write("srt.json", json.dumps(credentials))
    box.call("trust", "--yes", "srt.json").ok()
    assert readable(box, key, FLAG, f"--read={key}") == ""


def test_a_slash_after_a_files_name(box):
    paths = " ".join(str(box.write(f"~/data/{name}")) for name in ["a", "b", "c"])
    a, b, c = paths.split()
    settle(box, allowWrite=["~/data/"], denyRead=["~/data/a/"], denyWrite=[f"{b}/."])
    assert readable(box, paths, FLAG) == f"{b} {c}" and writable(box, paths, FLAG) == c


def test_allow_read_within_deny_read(box):
    paths = "x ../../notes/x ../../bin/x ../../notes/key"
    for name in paths.split():
        box.write(f"~/src/app/{name}")
    box.env["PATH"] += f":{box.home}/bin"
    how, flag = {"cwd": "~/src/app"}, "--srt-settings=~/srt.json"
    assert readable(box, paths, "--read=~/notes", **how) == paths
    settle(box, "~/srt.json", denyRead=["~"])
    box.sh("echo ran", flag, **how).refused("denyRead", "holds the project")
    denials = ["~", "~/notes/key"]
    settle(box, "~/srt.json", denyRead=denials, allowRead=[".", "~/notes"], allowWrite=["."])
    assert readable(box, paths, flag, **how) == "x ../../notes/x"
    assert writable(box, paths, flag, **how) == "x"
    settle(box, "~/srt.json", denyRead=["~"], allowRead=["."], allowWrite=["x"])
    done = box.sh("echo >>x || cat x", flag, **how)
    assert done.ok() == SECRET and "an allowRead around it" in done.err


def test_host_sockets_are_out_of_reach(box):
    settle(box, allowWrite=["."])
    probe = "import socket; socket.socket(socket.AF_UNIX).connect('deep/socket')"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(box.mkdir("deep") / "socket"))
        listener.listen()
        box.path("deep/socket").chmod(0o777)
        box.host_python(probe).ok()
        assert "PermissionError" in box.python(probe, FLAG).err


def test_the_file_is_guarded(box):
    box.write("srt.json", '{"filesystem": {"allowWrite": ["."]}}')
    box.sh("echo ran", FLAG).refused("srt.json:filesystem.allowWrite loosens", "hutch trust")
    assert "filesystem.allowWrite  write: srt.json" in settle(box, allowWrite=[".", "srt.json"])
    assert writable(box, "srt.json new", FLAG) == "new"
    assert can(box, "mv $p moved", "srt.json new", FLAG) == "new"
    box.write("srt.json", box.read("srt.json") + " ")
    box.sh("echo ran", FLAG).refused("changed since you trusted it")
    box.path("link.json").symlink_to("srt.json")
    box.sh("echo ran", "--srt-settings=link.json").refused("is a link")


def test_other_definitions_only_tighten(box):
    for name in ["~/private", "key", "open"]:
        box.write(name)
    box.write("~/.config/hutch/hutch.yaml", "read: ~/private\nask: true\nask-timeout: 5s")
    box.write("hutch.yaml", "hide: key\nprofile: claude")
    box.call("trust", "--yes").ok()
    box.write("srt.json", '\ufeff{\r\n"network": {"allowedDomains": []}}\r\n')
    paths = f"{box.home}/private open"
    assert readable(box, f"key {paths}") == paths
    assert readable(box, f"key {paths}", FLAG) == "open"
    assert readable(box, f"key {paths}", FLAG, "--read=~/private") == paths
    assert box.explain(FLAG)["network"] == "none"
    assert box.explain(FLAG, "--profile=claude")["network"] == "filtered"
    assert "decides: read, ask" in box.sh("true", FLAG).err


def test_explain_and_create(box):
    box.mkdir("out")
    box.write("key")
    settle(box, allowWrite=["out"], denyRead=["key", "later"])
    assert "(--write, srt.json:filesystem.allowWrite)" in box.call("explain", FLAG).ok()
    box.create(FLAG)
    box.write("later")
    box.write("srt.json", "{}")
    box.call("stop", "dev").ok()
    box.call("start", "dev").ok()
    assert box.exec("cat key later; touch new out/new; ls new out/new").out == "out/new\n"
    box.call("update", "dev", FLAG).refused()


MISTAKES = {
    "": "srt.json:1: srt's settings must be plain JSON",
    '{"network": {},\n}': "srt.json:2:",
    '{"network": {}, "network": {}}': "duplicate",
    "[]": "expected an object",
    "{}".encode("utf-16-le").decode(): "UTF-16",
    " " * 65537: "larger than 64 KiB",
    '{"sandbox": {}}': "unknown key 'sandbox'",
    '{"filesystem": {"denyread": []}}': "Did you mean filesystem.denyRead",
    '{"filesystem.denyRead": []}': "unknown key",
    '{"filesystem": {"denyRead": "x"}}': "expected a list",
    '{"filesystem": {"denyRead": ["\\u001b"]}}': "control character",
    '{"filesystem": {"denyRead": ["**.pem"]}}': "**.pem: it can't be honoured",
    '{"filesystem": {"denyRead": ["[!a]"]}}': "can't be honoured",
    json.dumps({"filesystem": {"denyRead": ["x"] * 1025}}): "more than 1024 values",
    '{"network": {"httpProxyPort": 8080}}': "httpProxyPort can't be honoured",
    '{"network": {"denyWrite": ["a.test"]}}': "denyWrite can't be honoured",
    '{"filesystem": {"denyRead": ["\\u0000"]}}': "which no path or name can",
    '{"filesystem": {"denyRead": [{"path": "x"}]}}': '"literal": true',
    '{"network": {"strictAllowlist": true}}': "together with --ask",
    '{"network": {"deniedDomains": ["*:22"]}}': "together with --ask",
    '{"network": {"deniedResolvedAddresses": ["a.test"]}}': "not an address",
    '{"credentials": {"envVars": [{"name": "LANG", "mode": "deny"}]}}': "LANG can't be withheld",
    '{"credentials": {"files": [{"path": "x", "mode": "allow"}]}}': "deny or mask",
    '{"mandatoryDenySearchDepth": 11}': "from 1 to 10",
}
NO_DOMAINS = ["*", "@npm", "*.com", "10.0.0.0/8", "https://a.test", "a.test:*", "a.test:0", "::1"]


def test_mistakes_are_named(box):
    domains = {json.dumps({"network": {"allowedDomains": [d]}}): f"'{d}'" for d in NO_DOMAINS}
    for text, part in {**MISTAKES, **domains}.items():
        box.write("srt.json", text)
        box.sh("echo ran", FLAG, "--ask").refused("srt.json", part)
    box.sh("echo ran", FLAG, FLAG).refused("given twice")
    box.sh("echo ran", "--srt-settings=gone.json").refused("gone.json")
    box.write("hutch.yaml", "srt-settings: srt.json")
    box.sh("echo ran").refused("unknown key 'srt-settings'")


@pytest.mark.parametrize("is_on", [True, False])
def test_a_loosening_is_named_and_left_out(box, is_on):
    network = {"allowAllUnixSockets": is_on, "allowUnixSockets": ["/x"] * is_on}
    settle(box, top={"network": network, "enableWeakerNestedSandbox": is_on}, disabled=is_on)
    done = box.sh("touch new || echo kept", FLAG)
    assert done.ok() == "kept" and done.err.count("is left out") == 4 * is_on
