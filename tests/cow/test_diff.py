"""`hutch diff`, and what it marks."""

import itertools
import json
import os
import pty
import random
import shlex

import pytest
from harness import finish, picture
from trees import COW, changes

HOSTILE = r"""
import os
names = [b"\x1b]0;x\x07", b"new\nline", b"\xff\xfe", b'q"uo\\te', b"-rf", b"\xc2\x9b1m"]
for name in [*names, b"x" * 255]:
    open(name, "wb").write(b"\x1b[2J\r\x9b" + name + b"\n")
os.symlink(b"\x1b[2J", "odd-link")
"""


def on_terminal(box, *words, typed=b"", **variables):
    master, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout"], terminal)
    run = box.spawn([box.hutch, *words], env={**box.env, **variables}, **streams)
    os.close(terminal)
    os.write(master, typed)
    shown = b""
    try:
        while piece := os.read(master, 65536):
            shown += piece
    except OSError:
        os.close(master)
    return finish(run), shown


def test_git_apply_takes_the_patch(repo):
    repo.host("mkdir -p dir/sub tolink; ln -s a link").ok()
    repo.host("seq 99 | tee dir/sub/a tolink/a long tofolder crlf >run").ok()
    script = r"""
        chmod +x run; sed -i 's/^5.$/x/' long; printf 'a\r\nb' >crlf; : >empty; rm file
        ln -sf b link
        head -c 9999 /dev/urandom >binary; rm -r dir tolink tofolder; echo x >dir; ln -s dir tolink
        mkdir tofolder; echo x >'tofolder/a b'
    """
    repo.sh(script, *COW).ok()
    repo.python(HOSTILE, *COW).ok()
    repo.host(
        f"{repo.hutch} diff >../patch; cp -a . ../patched; cd ../patched; git apply ../patch"
    ).ok()
    assert not any(
        byte in (repo.top / "patch").read_bytes() for byte in [b"\x1b", b"\x9b", b"\x07"]
    )
    repo.call("apply").ok()
    assert picture(repo.top / "patched") == picture(repo.workspace)


def test_names_and_content_cannot_drive_the_terminal(repo):
    done = repo.python(HOSTILE, *COW)
    repo.sh("git add -A; git commit -qm \"$(printf '\\033[2J')\"", *COW).ok()
    for words in [["diff"], ["diff", "--stat"], ["diff", "--json"], ["ls"]]:
        shown = on_terminal(repo, *words, PAGER="", NO_COLOR="1")[1]
        assert shown.isascii() and b"\x1b" not in shown and b"\x07" not in shown and len(shown) > 50
    assert done.err.isascii()


def test_a_terminal_gets_colour_and_a_pager(repo):
    repo.sh("echo two >file", *COW).ok()
    shown = on_terminal(repo, "diff", PAGER="sed s/^/paged:/")[1]
    assert b"paged:\x1b[32m+two" in shown


def test_file_by_file(repo):
    repo.sh("mkdir new; touch a b new/c", *COW).ok()
    on_terminal(repo, "apply", "-i", typed=b"y\nq\n")
    assert not repo.path("a").exists()
    done, shown = on_terminal(repo, "apply", "-i", typed=b"y\nd\nn\ny\n")
    assert done.code == 0 and b"diff --git a/b b/b" in shown
    assert set(picture(repo.workspace)) == {"file", "a", "new", "new/c"} and list(
        changes(repo)
    ) == ["b"]
    repo.call("apply", "-i").refused("needs a terminal")


def test_stat_json_ignored_output_and_commits(repo):
    repo.write(".gitignore", "/build\n*.log\n")
    repo.host("echo x >kept.log; git add -f kept.log").ok()
    script = """
        mkdir -p build/x venv; touch build/a build/x/b; echo '*' >venv/.gitignore; touch venv/c
        echo y >kept.log; echo two >file; git commit -qam 'Say two'
    """
    repo.sh(script, *COW).ok()
    document = json.loads(repo.call("diff", "--json").ok())
    assert [(c["path"], c["status"], c["added_lines"]) for c in document["changes"]] == [
        ("file", "modified", 1),
        ("kept.log", "modified", 1),
    ]
    assert (
        document["ignored"]["files"] == 4
        and document["refs"][0]["commits"][0]["subject"] == "Say two"
    )
    text = repo.call("diff").ok()
    assert "not shown: 4 files" in text and "Say two" in text and "objects" not in text
    assert "+1 -1        file" in repo.call("diff", "--stat").ok()
    assert list(changes(repo, "--", "file")) == ["file"]


RISKS = {
    ".git/hooks/pre-commit": "echo x >{}; chmod +x {}",
    ".git/objects/info/alternates": "echo /x >{}",
    ".git/commondir": "echo ../x >{}",
    ".git/info/attributes": "echo '* filter=x' >{}",
    ".vscode/tasks.json": "echo x >{}",
    "sub/.claude/settings.json": "echo x >{}",
    "sub/.ENVRC": "echo x >{}",
    "hutch.yaml": "echo x >{}",
    "my-hooks/post-merge": "echo x >{}",
    "nested/.git/hooks/post-checkout": "git init -q nested; echo x >{}",
    "nested/.git/config": "git init -q nested; git -C nested config core.fsmonitor x",
    "build/bare/config": "git init -q --bare build/bare; git -C build/bare config core.pager x",
    ".git/logs/x/config": "printf '%040d\\n[core]\\nfsmonitor=x' 0 | tr 0 a >{}",
    "worktrees/a/.git/commondir": "git init -q worktrees/a; echo ../.. >{}",
    "pointer/.git": "echo 'gitdir: ../elsewhere' >{}",
    "linked/.git": "ln -s ../elsewhere {}",
}


@pytest.mark.parametrize("path", RISKS)
def test_risky_files_are_marked_and_held_back(repo, path):
    repo.host("git config core.hooksPath my-hooks; echo build >.gitignore").ok()
    repo.sh(
        f"mkdir -p {os.path.dirname(path) or '.'}; {RISKS[path].replace('{}', path)}; echo >safe",
        *COW,
    ).ok()
    assert changes(repo)[path]["risky"] and f"--allow-risky: {path} (" in repo.call("diff").ok()
    done = repo.call("apply")
    assert done.code == 0 and f"held back {path}" in done.err
    assert repo.path("safe").exists() and not os.path.lexists(repo.path(path))
    repo.call("apply", "--allow-risky").ok()
    assert os.path.lexists(repo.path(path)) and not changes(repo)


def test_workflows_and_install_scripts_are_marked_and_applied(repo):
    repo.sh("mkdir -p .github/workflows; touch .github/workflows/ci.yml setup.py plain", *COW).ok()
    marked = [path for path, change in changes(repo).items() if change["marked"]]
    assert marked == [".github/workflows/ci.yml", "setup.py"]
    repo.call("apply").ok()
    assert not changes(repo) and repo.path("setup.py").exists()


@pytest.mark.parametrize(
    "rules",
    [
        "x\r\n\r\nb/\r\n",
        "x\n \n\t\n\f\n/\n//\n!\n",
        "\ufeffb\n",
        "b/ \n/c  \n",
        "*\t\nc\\\n*.o\n",
        "*.o\n!b/*.o\nc\\ \n# c",
    ],
)
def test_new_ignore_rules_mean_what_they_do_to_git(repo, rules):
    script = f"""
        mkdir -p d/a/b d/b; touch d/c 'd/c ' d/a/c d/a/b/e.o d/b/e.o d/e.o
        printf %s {shlex.quote(rules)} >d/.gitignore
        git ls-files -z --others --exclude-standard d
    """
    listed = repo.sh(script, *COW).ok().split("\0")[:-1]
    shown = [change["path"] for change in json.loads(repo.call("diff", "--json").ok())["changes"]]
    assert len(listed) > 2 and sorted(p for p in shown if p.startswith("d/")) == sorted(listed)


def random_rules(pick):
    parts = ["a", "b", ".c", "[d]", "*", "?", "**", "[a-b]", "\\[d]", "*.o", "e.o", "[!a]*"]
    rules = []
    for _ in range(pick.randint(1, 4)):
        pattern = "/".join(pick.choices(parts, k=pick.choice([1, 1, 2, 3])))
        ends = pick.choice(["", "", "/"]) + pick.choice(["", " ", "\r"])
        rules.append(pick.choice(["", "", "!", "/", "!/"]) + pattern + ends)
    return "\n".join(rules)


def test_random_ignore_rules_of_both_sides_mean_what_they_do_to_git(repo):
    pick, lines = random.Random(1), []
    folders = ["", "a/", "a/b/", ".c/", "[d]/", "[d]/a/", "b/.c/a/"]
    for number, folder in itertools.product(range(60), folders):
        rules, where = random_rules(pick), f"top/{number}/{folder}"
        lines.append(f"mkdir -p '{where}'; touch '{where}e.o' '{where}f'")
        if (whose := pick.choice(["host", "sandbox", None])) == "host":
            repo.write(where + ".gitignore", rules)
        elif whose:
            lines.append(f"printf %s {shlex.quote(rules)} >'{where}.gitignore'")
    lines.append("git ls-files -z --others --exclude-standard top")
    repo.write("work.sh", "\n".join(lines))
    listed = repo.sh("sh work.sh", *COW).ok().split("\0")
    shown = [change["path"] for change in json.loads(repo.call("diff", "--json").ok())["changes"]]
    listed, shown = ({p for p in paths if p.endswith(("/e.o", "/f"))} for paths in [listed, shown])
    assert shown == listed and 200 < len(listed) < 700


@pytest.mark.parametrize("rules", ["~/.config/git/ignore", "~/named", ".gitignore"])
def test_rules_from_outside_the_workspace_count(repo, rules):
    repo.write(rules, "/sub/*.o\n")
    if rules == "~/named":
        repo.host("git config --global core.excludesFile '~/named'").ok()
    repo.mkdir("sub")
    repo.sh("touch a.c a.o", *COW, cwd="sub").ok()
    assert list(changes(repo, "fix")) == ["a.c"]


def test_ignoring_hides_neither_a_deletion_nor_a_commit(repo):
    repo.write(".gitignore", "*.db\n"), repo.write("my.db")
    repo.sh("rm my.db; mkdir d; echo '*' >d/.gitignore; echo x >d/sly; git add -f d/sly", *COW).ok()
    text = repo.call("diff").ok()
    assert "DELETED: 1 file (14B) in my.db" in text and "diff --git a/d/sly" in text
