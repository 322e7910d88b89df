"""The project's secrets are out of reach at any depth, and what only looks like one is not."""

import os
import signal
import socket
import time

import pytest
from harness import SECRET, finish, wait_until

KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}\n-----END OPENSSH PRIVATE KEY-----\n"
ACCOUNT = f'{{"type": "service_account", "private_key": "{SECRET}"}}'
HIDDEN = {
    **dict.fromkeys(
        [
            "apps/web/.env.local",
            "prod.env",
            "worker/.dev.vars",
            "a/b/.envrc",
            "apps/.ENV",
            "apps/.env~",
            "apps/.env.local.swp",
            "apps/#.env#",
            "apps/prod.env.bak",
            "build/out/.env",
            "node_modules/.cache/.env",
        ],
        f"TOKEN={SECRET}\n",
    ),
    "deploy/notes.txt": KEY,
    "deploy/windows": "\ufeff" + KEY.replace("\n", "\r\n"),
    "build/gcp.json": ACCOUNT,
    "ops/profile": f"[default]\naws_access_key_id = AKIA0\naws_secret_access_key = {SECRET}\n",
}
EVERYTHING = f"grep -rc {SECRET} . 2>/dev/null | grep -v ':0$'; true"


@pytest.mark.parametrize("is_repository", [True, False])
def test_secrets_are_hidden_at_any_depth(repo, is_repository):
    repo.write(".gitignore", "build\nnode_modules\n")
    repo.host("git add -A; git commit -qm two" if is_repository else "rm -rf .git").ok()
    for name, text in HIDDEN.items():
        repo.write(name, text)
    assert len(repo.host(EVERYTHING).ok().split()) == len(HIDDEN)
    for _ in range(2):
        assert repo.sh(EVERYTHING).ok() == ""
    assert not is_repository or repo.sh("git status --porcelain").ok() == ""

    reasons = {path["path"]: path["origin"] for path in repo.explain()["paths"]}
    assert reasons[str(repo.path("deploy/notes.txt"))] == "private key"
    assert all(str(repo.path(name)) in reasons for name in HIDDEN)
    for name in ["apps/web/.env.local", "deploy/notes.txt"]:
        assert repo.sh(EVERYTHING, "--read", name).ok() == f"./{name}:1"


def test_what_only_looks_like_a_secret_stays_visible(repo):
    for name in ["tests/fixtures/.env", "tests/tls/server.key"]:
        repo.write(name, KEY)
    repo.host("git add -A; git commit -qm fixtures").ok()
    names = [".env.example", "a/.env.local.sample", ".env/bin/activate", "prod.env/notes"]
    for name in names:
        repo.write(name)
    repo.write("node_modules/tls/package.json", "{}")
    repo.write("node_modules/tls/test.pem", KEY)
    repo.write("source.py", f'KEY = """{KEY}"""')
    assert repo.sh(EVERYTHING).ok() == repo.host(EVERYTHING).ok()
    assert repo.sh("git status --porcelain").ok() == repo.host("git status --porcelain").ok()


TOKENS = {
    ".npmrc": f"registry=https://npm.test/\n//npm.test/:_authToken={SECRET}\nx:_auth=${{NPM}}\n",
    "py/.pypirc": f"[pypi]\r\nusername = __token__\r\npassword = {SECRET}\r\n",
    ".mcp.json": f'{{"mcpServers": {{"a": {{"command": "serve", "env": {{"K": "{SECRET}"}}}}}}}}',
    "pip.conf": f"[global]\nindex-url = https://me:{SECRET}@pypi.test/simple\n",
}


def test_a_file_that_tools_need_is_shown_without_its_tokens(box):
    for name, text in TOKENS.items():
        box.write(name, text)
    box.write("plain/.npmrc", "save-exact=true\n")
    assert box.sh(EVERYTHING).ok() == ""
    assert box.sh("cat .npmrc").ok() == TOKENS[".npmrc"].replace(SECRET, "").strip()
    assert "https://pypi.test/simple" in box.sh("cat pip.conf").ok()
    read = "import json; print(json.load(open('.mcp.json'))['mcpServers']['a']['command'])"
    assert box.python(read).ok() == "serve"
    box.sh("echo fund=false >>plain/.npmrc").ok()
    assert SECRET in box.sh("cat .npmrc", "--read=.npmrc").ok()


@pytest.mark.parametrize("options", [[], ["--cow"]])
def test_tokens_in_gits_own_files_are_hidden_and_git_works(repo, options):
    url = f"https://bot:{SECRET}@a.test/r.git"
    repo.host(f"""set -e; git clone -q . ../far; git -C ../far commit -qm far --allow-empty
        git -c url.../far.insteadOf={url} pull -q {url} main; echo x {url} >>.git/FETCH_HEAD
        git init -q build/lib; git -C build/lib remote add origin {url}; echo build >.gitignore
        git config http.extraheader {SECRET}; cp .git/config .git/config.bak""").ok()
    assert len(repo.host(EVERYTHING).ok().split()) == 6
    script = f"git commit -qm inside --allow-empty && git gc -q && git reflog; {EVERYTHING}"
    done = repo.sh(script.replace("grep -r", "grep -R"), *options)
    assert len(done.ok().splitlines()) == 3 and SECRET not in done.out
    log = repo.host("git reflog").ok()
    assert SECRET in log and ("inside" in log) == (options == [])


def test_a_link_or_a_hard_link_to_a_secret_gives_nothing_away(box):
    box.write("apps/.env")
    box.write("conf/dev")
    box.host("ln apps/.env plain; ln -s ../conf/dev apps/.env.local").ok()
    box.sh("rm apps/.env.local")
    assert box.sh(EVERYTHING).ok() == ""


def test_moving_a_parent_neither_uncovers_nor_loses_a_secret(box):
    box.write("apps/web/.env")
    done = box.sh(f"mv apps moved; mv apps/web other; rm -rf apps moved other; {EVERYTHING}")
    assert done.ok() == "" and box.read("apps/web/.env") == SECRET
    box.host("mv apps elsewhere").ok()
    assert box.sh(EVERYTHING).ok() == ""


def test_a_package_file_does_not_make_a_secret_a_fixture(box):
    box.write("node_modules/.cache/.env")
    box.sh("echo {} >node_modules/.cache/package.json").ok()
    assert box.sh(EVERYTHING).ok() == ""


def test_a_folder_that_cannot_be_read_is_not_taken_for_empty(box):
    box.write("conf/.env")
    box.host("chmod 000 conf").ok()
    assert box.sh(f"chmod 755 conf; {EVERYTHING}").ok() == ""
    box.host("chmod 755 conf").ok()
    assert box.sh(EVERYTHING).ok() == "" and box.sh("ls -A conf").ok() == ".env"


def is_covered(running, path):
    with open(f"/proc/{running.pid}/task/{running.pid}/children") as children:
        init = children.read().split()[0]
    with open(f"/proc/{init}/mountinfo") as mounts:
        return str(path) in mounts.read().split()


@pytest.mark.parametrize("options", [[], ["--cow"]])
def test_a_secret_that_the_user_saves_during_a_run_is_covered(repo, options):
    repo.write(".npmrc", "fund=false\n")
    repo.write(".env")
    script = f"sleep 0.3; echo ready; read go; {EVERYTHING}; git status --porcelain -uall"
    running = repo.start(script, *options)
    late = {"apps/new/.env.local": SECRET, "key": KEY, ".npmrc": TOKENS[".npmrc"]}
    for name, text in {**late, ".env.swp": SECRET}.items():
        path = repo.write(name, text)
        wait_until(lambda path=path: is_covered(running, path))
    assert finish(running, "\n").ok() == ""
    assert repo.sh(EVERYTHING).ok() == ""
    repo.call("undo")
    assert repo.read("key") == KEY


def test_a_secret_saved_amid_the_commands_writing_is_hidden_from_later_runs(repo):
    busy = "for i in $(seq 3000); do echo $i >f$i; [ $i = 150 ] && echo ready; sleep 0.01"
    running = repo.start(f"{busy}; [ -e stop ] && break; done")
    repo.write("app/.env")
    time.sleep(0.2)
    repo.write("stop", "")
    finish(running).ok()
    assert repo.sh(EVERYTHING).ok() == "" and repo.read("app/.env") == SECRET


def test_a_secret_saved_while_the_run_is_suspended_is_covered_before_it_goes_on(box):
    def allow_suspension():
        os.setpgid(0, 0)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)

    script = f"sleep 0.3; echo ready; until [ -e .env ]; do :; done; {EVERYTHING}"
    running = box.start(script, preexec_fn=allow_suspension)
    running.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(running.pid, os.WUNTRACED)[1])
    box.host(f"sleep 0.2; echo {SECRET} >.env").ok()
    running.send_signal(signal.SIGCONT)
    assert finish(running).ok() == ""


def test_a_dotenv_that_the_command_makes_stays_its_own(box):
    box.write(".env.example", "A=1\n")
    script = """sleep 0.2; cp .env.example .env; mkdir a; echo B=1 >a/.env; touch c.env; sleep 0.3
        echo B=2 >>a/.env; mv a b; sleep 0.3; echo C=1 >c.env; sleep 0.1; cat .env b/.env c.env"""
    assert box.sh(script).ok().split() == ["A=1", "B=1", "B=2", "C=1"]
    assert box.sh("echo A=2 >>.env; cat .env; rm -r b").ok().split() == ["A=1", "A=2"]
    box.host(f"echo {SECRET} >>.env").ok()
    assert box.sh("cat .env").ok() == ""


def test_so_does_one_that_a_brief_command_makes(box):
    for number in range(10):
        box.sh(f"echo A={number} >{number}.env").ok()
    assert len(box.sh("cat *.env").ok().split()) == 10


def test_a_covered_secret_never_becomes_the_commands_own(box):
    box.write(".env")
    running = box.start("echo ready; until [ -e stop ]; do date >busy; rm busy; done")
    box.host(f"sleep 0.2; echo {SECRET} >>.env; sleep 0.2; touch stop").ok()
    finish(running).ok()
    assert box.sh("cat .env").ok() == ""


def listen(box, name):
    listener = socket.socket(socket.AF_UNIX)
    folder = os.open(box.mkdir(box.path(name).parent), os.O_PATH)
    listener.bind(f"/proc/self/fd/{folder}/{box.path(name).name}")
    os.close(folder)
    os.chown(box.path(name), box.uid, box.gid)
    listener.listen()
    return listener


def test_a_host_socket_is_covered_whatever_the_kernel_can_refuse(box):
    listen(box, "run/stale").close()
    serve = """import socket, os, time; os.unlink("run/stale"); own = socket.socket(socket.AF_UNIX)
own.bind("run/stale"); own.listen(); time.sleep(0.3)
socket.socket(socket.AF_UNIX).connect("run/stale")"""
    with listen(box, "run/live"):
        script = f"python3 -c '{serve}' && echo ready; read go; test -S run/live -o -S run/late"
        running = box.start(script)
        with listen(box, "run/late"):
            wait_until(lambda: is_covered(running, box.path("run/late")))
            assert finish(running, "\n").code == 1


def test_a_write_through_a_hard_link_stays_in_the_workspace(box):
    for name in ["a", "b"]:
        box.write(f"~/store/{name}", "kept", 0o755)
    box.write("node_modules/a/package.json", "{}")
    box.host("ln ~/store/a node_modules/a/index.js; ln ~/store/b b; echo x >c; ln c d").ok()
    done = box.sh("for f in node_modules/a/index.js b c; do echo more >>$f; done; ls -l b; cat d")
    assert done.ok().startswith("-rwxr-xr-x 1") and done.out.endswith("x\nmore\n")
    assert "2 hard links" in done.err and box.read("b") == "keptmore\n"
    assert box.read("~/store/a") == box.read("~/store/b") == "kept"
    assert box.sh("true").err == ""


def test_checkpoints_are_out_of_every_sandboxs_reach(box):
    box.write(".env")
    box.sh("true").ok()
    search = f"grep -rl {SECRET} {box.home}; true"
    assert "packs" in box.host(search).ok()
    assert box.sh(search, "--no-workspace", "--read", box.home).ok() == ""


def test_the_landlock_tier_refuses_what_it_cannot_hide(repo):
    tier = "--isolation=landlock"
    if repo.sh("true", tier).code != 0:
        pytest.skip("needs Linux 6.12")
    repo.write("a/b/.env")
    repo.sh("true", tier).refused("can't hide", "a/b/.env")
    repo.host(f"rm -r a; git remote add origin https://{SECRET}@a.test/r").ok()
    repo.sh("true", tier).refused("can't hide", ".git/config")
    repo.host("git remote remove origin").ok()
    running = repo.start("sleep 0.3; echo ready; sleep 60", tier)
    repo.host(f"sleep 0.2; echo {SECRET} >.env").ok()
    finish(running).refused("ended the run", ".env")


BLANKED = [
    (".pypirc", "[pypi]\npassword:{}\n"),
    (".mcp.json", '["--header", "X-API-Key: {}"]'.join(['{{"args": ', "}}"])),
    (".mcp.json", '["-H", "Authorization: {}"]'.join(['{{"args": ', "}}"])),
    (".mvn/settings.xml", "<p><name>Private-Token</name>\n<value>{}</value></p>"),
    (".bundle/config", '---\nBUNDLE_WITHOUT: "test:ci"\nBUNDLE_GEMS__CORP__TEST: "{}"\n'),
    (".codex/config.toml", 'auto_token_limit = 200000\nenv_key = "MY_KEY"\ntoken = "{}"\n'),
    (".cargo/config.toml", '[env]\nPROTOC = "protoc"\nOTHER = "{}"\n'),
    (".yarnrc.yml", 'npmAlwaysAuth: true\nnpmAuthToken: "{}"\n'),
]


@pytest.mark.parametrize(("name", "form"), BLANKED)
def test_just_the_token_is_blanked(box, name, form):
    box.write(name, form.format(SECRET))
    assert box.sh(f"cat {name}").out == form.format("")


def test_making_the_project_look_like_a_git_folder_uncovers_nothing(box):
    box.write("logs/.env")
    box.write("logs/key", KEY)
    done = box.sh("echo x >HEAD; mkdir objects refs logs/.vscode; echo x >logs/.vscode/tasks.json")
    assert "disarmed" in done.err and "+++ b/HEAD" in box.call("diff").out
    assert box.sh(EVERYTHING).ok() == ""


def test_a_secret_in_a_builds_folder_is_named(repo):
    repo.write(".gitignore", ".next\nnode_modules\n")
    repo.write(".next/standalone/.env")
    repo.write("node_modules/.cache/server.pem", KEY)
    done = repo.sh("rm -r node_modules")
    assert done.code == 0 and "a build can't remove" in done.err


def test_explain_names_a_secret_that_is_taken_for_a_commands(box):
    box.sh("echo A=1 >.env").ok()
    assert ".env is not hidden" in box.call("explain").ok()
    box.host("sleep 0.02; touch .env").ok()
    assert box.sh("cat .env").ok() == ""
