"""What the command sees of the host's files."""

import os
import stat

import pytest
from harness import SECRET, finish


def test_home_and_neighbours_are_out_of_reach(box):
    for path in [box.write("~/.ssh/id_ed25519"), box.write("../other/notes")]:
        assert box.host(f"cat {path}").ok() == SECRET
        assert "No such file" in box.sh(f"cat {path}").err
    assert box.sh("ls -A ~").ok() == ""


def test_the_root_is_an_allow_list(box):
    names = set(box.sh("ls /").ok().split())
    assert {"usr", "etc", "dev", "proc", "tmp"} <= names
    assert not names & {"boot", "home", "root", "opt", "srv", "mnt"}
    assert not set(box.sh("ls /etc").ok().split()) & {"shadow", "ssh", "sudoers", "fstab"}
    assert set(box.sh("ls /dev").ok().split()) == set(
        "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split()
    )


def test_the_root_is_read_only(box):
    done = box.sh("touch /x /usr/x /etc/passwd /dev/x /run/hutch/README")
    assert done.err.count("Read-only") == 5, done


def test_every_host_mount_but_the_workspace_is_read_only(box):
    writable = box.sh("awk '$6 ~ /^rw/ { print $5 }' /proc/self/mountinfo").ok().split()
    private = {"/tmp", "/var/tmp", "/run", "/dev/shm", "/dev/pts", str(box.home)}
    assert {path for path in writable if not path.startswith("/proc")} == private | {
        str(box.workspace)
    }


def test_private_folders_are_writable_and_thrown_away(box):
    name = box.top.name + ".probe"
    folders = "~ /tmp /var/tmp /run /dev/shm"
    box.sh(f"for d in {folders}; do echo x >$d/new && mv $d/new $d/{name} || exit; done").ok()
    for look in [box.sh, box.host]:
        assert look(f"for d in {folders}; do test ! -e $d/{name} || exit; done").code == 0


def test_proc_is_masked(box):
    assert box.host("head -c 9 /proc/cmdline").ok() != ""
    assert box.sh("cat /proc/cmdline /proc/kallsyms /proc/keys /proc/kcore").out == ""
    assert box.sh("echo 1 >/proc/sys/kernel/ns_last_pid").code != 0
    assert len(box.sh("echo /proc/[0-9]*").ok().split()) == 2


def test_the_guide_tells_what_is_allowed(box):
    box.write(".env")
    guide = box.sh('cat "$HUTCH"', "--timeout", "90s").ok()
    assert str(box.path(".env")) in guide and "--timeout 90s" in guide and "no network" in guide


def test_broad_workspaces_must_be_named(box):
    box.write("~/notes", "mine")
    for folder in ["/", box.home, box.top, "/etc"]:
        box.sh("true", cwd=folder).refused(f"--workspace {folder}")
    assert box.sh("cat notes", "--workspace", box.home).ok() == "mine"
    assert box.sh("touch ~/x && ls -d /home", "--workspace", "/").ok().endswith("/home")
    assert box.sh("pwd", "--no-workspace", cwd="/").ok() == str(box.home)


def test_a_granted_home_keeps_its_settings_and_hutchs_state(box):
    box.write("~/.bashrc", "kept")
    box.write("~/.local/state/hutch/record")
    script = "cd; echo x >>.bashrc; cat .bashrc .local/state/hutch/record"
    assert box.sh(script, "--workspace", box.home).out == box.read("~/.bashrc") == "kept"


def test_read_and_write_grants(box):
    data, out = box.write("../data/file", "text").parent, box.mkdir("../out")
    grants = ["--read", data, "--write", f"{out}:/a/b"]
    box.sh(f"cp {data}/file /a/b/copy", *grants).ok()
    assert (out / "copy").read_text() == "text"
    for change in ["echo x >file", "rm file", "chmod 777 file", "touch file", "ln file /a/b/link"]:
        assert box.sh(f"cd {data} && {change}", *grants).code != 0
    assert box.sh("echo x >/f", "--write", f"{data}/file:/f").code == 0
    assert (data / "file").read_text() == "x\n"


def test_grants_may_replace_parts_of_the_base(box):
    own = box.write("../hosts", "127.0.0.1 mock\n")
    assert box.sh("cat /etc/hosts", "--read", f"{own}:/etc/hosts").ok() == "127.0.0.1 mock"
    box.sh("touch /tmp/made", "--write", f"{box.mkdir('../scratch')}:/tmp").ok()
    assert box.path("../scratch/made").exists()
    assert box.sh("cat /etc/passwd; touch /x", "--read", "/").out == box.read("/etc/passwd")
    assert box.sh("test -e /etc/ld.so.cache", "--hide", "/etc/ld.so.cache").code == 1


def test_a_read_grant_in_the_workspace_protects_it(box):
    box.write("docs/api/spec", "kept")
    for options in [("--read", "docs/api"), ("--read", "docs/api", "--write", "docs/api")]:
        box.sh("echo x >docs/api/spec; mv docs old; rm -rf docs; touch other", *options).ok()
        assert box.read("docs/api/spec") == "kept"


@pytest.mark.parametrize("hide_first", [True, False])
def test_hide_wins_in_any_order(box, hide_first):
    secret = box.write("../data/keys/key")
    for hidden in [secret, secret.parent]:
        for grant in [f"{secret}:/in/keys/key", f"{secret.parent}:/in/keys", f"{box.top}/data:/in"]:
            assert box.sh("cat /in/keys/key", "--read", grant).ok() == SECRET
            options = [["--hide", hidden], ["--write", grant]][:: 1 if hide_first else -1]
            done = box.sh("echo ran; cat /in/keys/key", *options[0], *options[1])
            assert done.out == "ran\n"


def test_hide_takes_globs_links_and_inside_paths(box):
    for name in ["a.pem", ".b.pem", "deep/er/c.pem", "target", "../data/key"]:
        box.write(name)
    box.host("ln -s target link").ok()
    everything = "grep -rh made-up . /in | wc -l"
    grant = ["--read", f"{box.top}/data:/in"]
    assert box.sh(everything, *grant).ok() == "5"
    assert box.sh(everything, *grant, "--hide", "*.pem").ok() == "3"
    hides = ["--hide", "**/*.pem", "--hide", "link", "--hide", "/in/key"]
    assert box.sh(everything, *grant, *hides).ok() == "0"
    assert "matches nothing" in box.sh("true", "--hide", "*.none").err


def test_a_hidden_file_cannot_be_moved_from_under_its_name(box):
    box.write("conf/prod/key")
    script = "mv conf a; mv conf/prod conf/b; mv conf/prod/key c; ln conf/prod/key d; rm -rf conf"
    script += "; chmod 644 conf/prod/key; echo x >conf/prod/key; echo ran"
    assert box.sh(script, "--hide", "conf/prod/key").ok() == "ran"
    assert os.listdir(box.workspace) == ["conf"] and box.read("conf/prod/key") == SECRET


def test_a_folder_that_the_user_removes_takes_no_other_guard_along(box):
    names = ["a", "b", "c"]
    for name in names:
        box.write(f"{name}/key")
    script = "echo ready; read go; mv a a2; mv c c2; echo ran"
    process = box.start(script, *(f"--protect={name}/key" for name in names))
    box.host("rm -r b").ok()
    assert finish(process, "go\n").ok() == "ran"
    assert sorted(os.listdir(box.workspace)) == ["a", "c"]


def test_rename_and_link_work_across_folders(box):
    box.write("conf/key")
    box.write("conf/file")
    box.mkdir("other")
    box.mkdir("out")
    source = "import os; os.link('conf/file', 'other/a'); os.rename('conf/file', 'out/b')"
    box.python(source, "--hide", "conf/key", "--write", "out").ok()
    assert box.path("other/a").samefile(box.path("out/b"))


@pytest.mark.parametrize("option", ["--read", "--write", "--env-file"])
def test_a_planted_link_grants_nothing(box, option):
    secret = box.write("~/.aws/credentials", f"KEY={SECRET}")
    box.sh(f"ln -s {secret.parent} data").ok()
    assert box.sh("cat data/credentials").code != 0
    box.sh("true", option, "data/credentials").refused("planted", str(secret))
    box.sh("true", option, secret).ok()


def test_a_planted_link_does_not_redirect_a_later_job(box):
    key = box.write("~/.ssh/key")
    box.write(".env")
    box.write(".vscode/settings.json", "kept")
    box.sh(
        f"ln -s {key} data.csv; ln -s {key.parent} out; ln -s .env input; ln -s .vscode logs"
    ).ok()
    for options in [
        "--no-workspace --read data.csv:/in/data.csv",
        "--no-workspace --write out:/out",
        "--read input",
        "--write logs",
        "--result logs/settings.json",
    ]:
        box.sh("true", *options.split()).refused("planted")
    assert box.read(".vscode/settings.json") == "kept"


def test_a_linked_home_and_dangling_links_work(box):
    box.write("../dotfiles/gitconfig", "[user]\nname = Linked\n")
    box.host("ln -s home ../alias; ln -s ../dotfiles/gitconfig ~/.gitconfig").ok()
    box.host("ln -s gone .env; ln -s gone .envrc; ln -s .vscode .vscode; ln -s gone ~/bin").ok()
    box.env.update(HOME=f"{box.top}/alias", PATH=f"{box.top}/alias/bin:/usr/bin:/bin")
    done = box.sh("touch ~/x && echo $HOME && git config user.name")
    assert (done.ok(), done.err) == (f"{box.top}/alias\nLinked", "")


def test_a_link_made_just_before_the_start_is_not_taken_for_replaced(box):
    script = f"for i in $(seq 30); do ln -sfn gone .envrc; {box.hutch} run true || exit; done"
    done = box.host(script)
    assert (done.ok(), done.err) == ("", "")
    assert "busy" in box.sh("rm .envrc").err


def test_nothing_appears_in_the_workspace(repo):
    repo.write(".env")
    listing = "find . | sort; stat -c %y . .git"
    before = repo.host(listing).ok()
    running = repo.start("cat .env; echo ready; read go")
    assert repo.host(listing).ok() == before
    finish(running, "\n").ok()
    assert repo.host(listing).ok() == before


def test_looking_at_the_workspace_changes_no_access_time(repo):
    repo.write("old", "text")
    repo.host("touch -a -d @1 old").ok()
    repo.sh("mkdir new; echo text >new/file; touch -d @1 new new/file").ok()
    assert repo.host("stat -c %X old new new/file").ok().split() == ["1"] * 3
    assert "+text" in repo.call("diff").ok()


def test_a_strict_umask_leaves_the_state_usable(box):
    assert box.sh("umask; touch new", umask=0o177).ok() == "0077"
    box.call("undo").ok()
    assert not box.path("new").exists()


def test_parallel_runs_share_a_folder(repo):
    repo.write(".env")
    script = "cat .env; git config branch.b$0.description d$0"
    runs = [repo.spawn([repo.hutch, "run", "sh", "-c", script, i]) for i in range(8)]
    for done in map(finish, runs):
        assert done.ok() == "" and "covered again" not in done.err
    assert repo.host("git config --get-regexp description | wc -l").ok() == "8"


SETID_PROBE = """
import os, stat
open("plain", "w").close()
for attempt in [
    lambda: os.chmod("plain", 0o4755),
    lambda: os.chmod("plain", 0o2755),
    lambda: os.fchmod(os.open("plain", os.O_RDONLY), 0o6755),
    lambda: os.open("opened", os.O_CREAT, 0o4755),
    lambda: os.mknod("made", stat.S_IFREG | 0o4755),
]:
    try:
        attempt()
    except PermissionError:
        print("refused")
"""


def test_no_setuid_file_is_left_behind(box):
    def setid_files():
        bits = stat.S_ISUID | stat.S_ISGID
        return [path for path in box.workspace.iterdir() if path.stat().st_mode & bits]

    assert box.python(SETID_PROBE).ok().split() == ["refused"] * 5
    assert setid_files() == []
    box.host_python(SETID_PROBE).ok()
    assert len(setid_files()) == 3
    box.host("rm plain opened made").ok()


def test_setgid_folders_work(repo):
    repo.host("git config core.sharedRepository group; mkdir -m 2775 team team/in ../shared").ok()
    script = """set -e
        cp -a team copy; chmod -R u+w team; chmod u-rx team; chmod u+rx team
        tar cf /tmp/t team; mkdir x; tar xpf /tmp/t -C x
        python3 -c 'import shutil; shutil.copytree("team", "tree")'; chmod g+s $PWD/x
        echo two >file; git commit -qam two; stat -c %a copy/in x/team/in tree/in x"""
    assert repo.sh(script).ok().split() == ["2775", "2775", "2775", "2755"]


def test_setgid_reaches_no_folder_that_chmod_would_not(box):
    shown, unseen = box.mkdir("../shown"), box.mkdir("../unseen")
    targets = f"{shown} {unseen} ../unseen link /proc/1/cwd/../unseen /proc/self/root{unseen}"
    script = (
        f"for t in {targets}; do python3 -c \"import os; os.chmod('$t', 0o2777)\" && echo $t; done"
    )
    assert box.sh(f"ln -s {unseen} link; {script}; echo ran", "--read", shown).ok() == "ran"
    assert stat.S_IMODE(shown.stat().st_mode) == stat.S_IMODE(unseen.stat().st_mode) == 0o755


def test_roots_command_cannot_read_root_only_files(root_box):
    box = root_box
    box.script("../tools/bin/tool", "true")
    private = box.write("../tools/bin/private", mode=0o640)
    box.env["PATH"] += f":{private.parent}"
    assert box.host(f"cat {private}").ok() == SECRET
    assert "Permission denied" in box.sh(f"tool && cat {private}").err
    assert box.sh(f"cat {private}", "--read", private).ok() == SECRET


@pytest.mark.parametrize("owner", [(0, 0), (0, 50), (4321, 4322)])
def test_what_roots_command_writes_belongs_to_the_owner(root_box, owner):
    box = root_box
    out = box.mkdir("../out")
    os.chown(box.workspace, *owner)
    os.chown(box.write("other-group", mode=0o600), owner[0], 77)
    box.workspace.chmod(0o700)
    box.sh("mkdir d && touch d/f /out/f && echo x >other-group", "--write", f"{out}:/out").ok()
    made = box.path("d/f").stat()
    assert (made.st_uid, made.st_gid, (out / "f").stat().st_uid) == (*owner, 0)


def test_root_is_refused_where_it_could_only_write_as_root(root_box):
    mount = "unshare -m sh -c 'mount -t ramfs none . && cd $PWD && %s'"
    run = f"{root_box.hutch} run touch ran"
    root_box.host(mount % run).refused("id-mapped", "chown")
    assert root_box.host(mount % f"chown 4321:4321 . && {run} && stat -c %u ran").ok() == "4321"


def test_no_mount_reaches_a_host_that_shares_its_mounts(root_box):
    root_box.write(".env")
    count = "wc -l </proc/self/mountinfo"
    script = f"mount --make-rshared / && {count} && {root_box.hutch} run test ! -s .env && {count}"
    before, after = root_box.host(f"unshare -m sh -c '{script}'").ok().split()
    assert before == after
