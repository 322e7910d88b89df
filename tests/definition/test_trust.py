"""A project's file tightens freely, and loosens only once it is trusted."""

import os
import pty

import pytest
from harness import SECRET, finish

USERS = "~/.config/hutch/hutch.yaml"
SHARES = "read: ~/private\n"
PROBE = "cat ~/private"


@pytest.fixture(autouse=True)
def private(box):
    box.write("~/private")


def test_trust_is_for_its_grants_in_one_place(box):
    box.write("hutch.yaml", SHARES)
    box.sh(PROBE).refused("hutch.yaml:1 loosens the sandbox (read: ~/private)", "hutch trust")
    box.call("explain").refused("hutch trust")
    assert "These loosen the sandbox:\n   1  read: ~/private" in box.call("trust", "--yes").ok()
    assert box.sh(PROBE).ok() == SECRET

    box.write("../other/hutch.yaml", SHARES)
    box.sh(PROBE, cwd="../other").refused("not trusted")
    box.write("hutch.yaml", SHARES + "sudo: true")
    box.sh(PROBE).refused("changed since you trusted it")
    box.write("hutch.yaml", SHARES)
    box.sh(PROBE).ok()
    box.call("trust", "--forget").ok()
    box.sh(PROBE).refused("not trusted")


def test_what_tightens_needs_no_trust(box):
    box.write("key")
    box.write(USERS, "ask: true\npids: 9000")
    box.write("hutch.yaml", "hide: key\ndeny: a.test\nask: false\npids: 8000\ncow: true\ncpus: 64")
    assert box.sh("touch new; cat key").code == 1 and not box.path("new").exists()
    assert box.explain()["network"] == "none"


@pytest.mark.parametrize("cow", ["cow: false", "cow: true", "cow-copy: true"])
def test_what_needs_no_trust_uncovers_nothing(repo, cow):
    repo.host(f"git remote add origin https://me:{SECRET}@a.test/x; ln -s ~/private link").ok()
    repo.write(".env")
    repo.write("sub/key")
    probe = "cat .git/config .env link sub/key ~/private; echo ran"
    for paths in [".git, sub", ".git/config, .env, link, sub/key, ~/private"]:
        repo.write("hutch.yaml", f"{cow}\nprotect: [{paths}]")
        shown = repo.sh(probe, "--hide=sub/key").ok()
        assert SECRET not in shown and shown.endswith("ran")
    assert repo.host(probe).out.count(SECRET) == 5


def test_all_that_loosens_needs_it(box):
    box.write(USERS, "timeout: 1h\ncow-copy: true")
    box.write("~/.config/hutch/profiles/strict.yaml", "cpus: 1")
    lines = """workspace: .|read: x|write: x|keep: /x|file: /x=y|name: x|image: x|sudo: true
        setup: x|env: X|env: X=1|env-file: x|allow: a.test|add-host: a.test=10.0.0.1|ask: true
        secret: X@a.test|publish: 1|host-port: 1|result: x|profile: none|cow: false|cow-copy: false
        timeout: 61m|timeout: none|cpus: 2|pids: 4097|memory: none|memory: 900T|disk: 900T
        disk: none|from: dev"""
    for line in lines.replace("\n", "|").split("|"):
        box.write("hutch.yaml", line.strip())
        box.sh("echo ran", "--profile=strict").refused("loosens the sandbox")
    assert os.listdir(box.workspace) == ["hutch.yaml"]


def test_a_shared_project_cannot_shed_its_guards(box):
    box.write("hutch.yaml", "no-workspace: true")
    box.sh("true").ok()
    box.sh("true", "--write", box.top).refused("loosens")


def test_a_refusal_reaches_only_the_result_that_a_flag_names(box):
    box.write("hutch.yaml", "result: ~/private")
    box.sh("true").refused("loosens")
    result = box.recorded("true")[1]
    assert not result["started"] and "loosens" in result["message"]
    assert box.read("~/private") == SECRET


def test_with_no_terminal_it_takes_a_flag(box):
    box.write("hutch.yaml", SHARES)
    done = finish(box.spawn([box.hutch, "trust"]), "y\n")
    assert done.code == 125 and "--yes" in done.err
    box.sh(PROBE).refused("not trusted")


def answer(box, reply, meanwhile=lambda: None):
    ours, theirs = pty.openpty()
    process = box.spawn([box.hutch, "trust"], stdin=theirs, stdout=theirs)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(ours, 4096)
    meanwhile()
    os.write(ours, reply)
    code = finish(process).code
    os.close(ours)
    os.close(theirs)
    return code


def test_on_a_terminal_it_asks_and_records_what_it_showed(box):
    box.write("hutch.yaml", SHARES)
    assert answer(box, b"\n") == 1
    box.sh(PROBE).refused("not trusted")
    assert answer(box, b"y\n", lambda: box.write("hutch.yaml", "write: ~/private")) == 0
    box.sh(PROBE).refused("changed since")
    box.write("hutch.yaml", SHARES)
    assert box.sh(PROBE).ok() == SECRET


def test_a_grant_cannot_hide_in_the_layout(box):
    box.write("hutch.yaml", '# a comment\rask: true\n# more\u2028"\\x73udo": true\n# \u202e')
    shown = box.call("trust", "--yes").ok()
    assert "  ask: true\n" in shown and "  sudo: true\n" in shown
    assert "\\x0d" in shown and shown.isascii()


@pytest.mark.parametrize("name", ["hutch.yaml", "jobs/strict.yaml"])
def test_a_command_cannot_take_the_guards_away(box, name):
    box.write(name, "pids: 100")
    script = f"echo >{name}; rm -f {name}; mv jobs away"
    box.sh(script, f"--config={name}")
    assert box.read(name) == "pids: 100"
    box.sh(f"echo >{name}", f"--config={name}", f"--write={name}").ok()


def test_a_command_cannot_trust_for_the_user(box):
    box.write("hutch.yaml", SHARES)
    box.call("trust", "--yes").ok()
    box.host("mv ~/.local/state/hutch/trusted .").ok()
    plant = "cp -r trusted ~/.local/state/hutch/"
    assert box.sh(plant, "--config=none", "--write=~").code == 1
    box.sh(PROBE).refused("not trusted")
    box.host(plant).ok()
    box.sh(PROBE).ok()


def test_the_loss_of_trusted_guards_is_pointed_out(box):
    box.write("hutch.yaml", "pids: 100")
    box.call("trust", "--yes").ok()
    assert box.sh("true").err == ""
    box.write("hutch.yaml", "")
    assert "has changed since you trusted it" in box.sh("true").err
    box.path("hutch.yaml").unlink()
    assert "which you trusted, is gone" in box.sh("true").err
    box.call("trust", "--forget").ok()
    assert box.sh("true").err == ""


@pytest.mark.parametrize("name", ["hutch.yaml", "profiles/cat.yaml"])
def test_the_users_files_need_trust_within_a_commands_reach(box, name):
    target = box.write("../dotfiles/file", SHARES)
    box.mkdir("~/.config/hutch/profiles")
    box.path(f"~/.config/hutch/{name}").symlink_to(target)
    words = ["run", "cat", box.path("~/private")]
    assert box.call(*words).ok() == SECRET
    box.call(*words, cwd="../dotfiles").refused(f"hutch trust {target}")
    box.call("trust", "--yes", target).ok()
    assert box.call(*words, cwd="../dotfiles").ok() == SECRET


def test_a_trusted_file_follows_no_planted_link_from_any_folder(repo):
    repo.write("hutch.yaml", "read: ['data:/in']\n")
    repo.call("trust", "--yes").ok()
    repo.path("data").symlink_to(repo.write("~/.ssh/key").parent)
    repo.sh("cat /in/key", cwd=repo.mkdir("sub")).refused("planted")
    config = f"--config={repo.workspace}/hutch.yaml"
    repo.sh("cat /in/key", config, cwd=repo.mkdir("../elsewhere")).refused("planted")


def test_an_untrusted_file_cannot_shed_the_users_cow(box):
    box.write("~/.config/hutch/hutch.yaml", "cow: true\n")
    box.write("hutch.yaml", "no-workspace: true\n")
    box.sh("true").ok()
    box.sh("touch made", "--workspace=.").ok()
    assert not box.path("made").exists()


def test_with_no_workspace_path_does_not_bring_the_project_in(box):
    box.write(".env")
    env = {**box.env, "PATH": f"{box.workspace}:{box.env['PATH']}"}
    assert "No such file" in box.sh(f"cat {box.workspace}/.env", "--no-workspace", env=env).err


def test_the_users_guards_hold_from_anywhere_in_or_outside_the_project(repo):
    repo.write("~/.config/hutch/hutch.yaml", "hide: [private]\n")
    probe = f"cat {repo.write('private')}"
    assert repo.sh(probe, cwd=repo.mkdir("sub")).code == 1
    assert repo.sh(probe, f"--workspace={repo.workspace}", cwd=repo.home).code == 1


def test_a_flag_can_take_back_an_image_and_its_set_up(box):
    box.write("~/.config/hutch/hutch.yaml", "image: ./missing\nsetup: [false]\n")
    box.sh("true").refused("missing")
    box.sh("true", "--image=none", "--setup=none").ok()
