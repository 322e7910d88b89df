"""Variables, toolchains and .env files."""

import pytest
from harness import SECRET, need


def test_only_listed_variables_pass(box):
    box.env.update(API_KEY=SECRET, LC_SECRET=SECRET, TERM="xterm", WANTED="yes")
    box.write("vars", "A=file\nB=file\n")
    options = ["--env", "WANTED", "--env", "A=flag", "--env-file", "vars"]
    seen = dict(line.split("=", 1) for line in box.call("run", *options, "env").ok().splitlines())
    assert SECRET not in seen.values()
    assert [seen[name] for name in ["TERM", "WANTED", "A", "B"]] == ["xterm", "yes", "flag", "file"]


def test_proc_shows_nothing_of_the_launcher(box):
    box.env["API_KEY"] = SECRET
    probe = "cat /proc/*/environ /proc/*/cmdline /proc/1/task/*/environ"
    assert SECRET in box.host(probe).out
    done = box.sh(probe, "--hide", box.write(f"../{SECRET}"))
    assert "PATH=" in done.out and SECRET not in done.out


def on_path(box, *folders):
    box.env["PATH"] = ":".join([*(str(box.path(folder)) for folder in folders), box.env["PATH"]])


def assert_works_without_leaks(box, command):
    assert box.host(command).ok() == box.sh(command).ok() == "works"
    assert SECRET in box.host(f"grep -r made-up {box.top}").out
    assert box.sh(f"grep -R made-up {box.top}").out == ""


def test_version_managers_work_without_their_credentials(box):
    box.script("~/.pyenv/shims/snake", 'exec ~/.pyenv/versions/"$(cat ~/.pyenv/version)"/bin/snake')
    box.write("~/.pyenv/version", "3.99", 0o600)
    box.script("~/.pyenv/versions/3.99/bin/snake", "crab")
    box.script(
        "~/.cargo/bin/crab", "test -e ~/.rustup/settings.toml && ~/.rustup/toolchains/t/crab"
    )
    box.write("~/.rustup/settings.toml", "")
    box.script("~/.rustup/toolchains/t/crab", "echo works")
    for name in ["~/.cargo/credentials.toml", "~/.cargo/config.toml", "~/.pyenv/.netrc"]:
        box.write(name, f'token = "{SECRET}"')
    on_path(box, "~/.pyenv/shims", "~/.cargo/bin")
    assert_works_without_leaks(box, "snake")
    assert box.sh("echo x >>~/.cargo/bin/crab").code != 0


@pytest.mark.parametrize("prefix", ["~/.nvm/versions/node/v99", "~/miniconda3", "../opt/tool"])
def test_an_installation_is_shared_by_its_listed_parts(box, prefix):
    box.script(f"{prefix}/bin/tool", f"cat {box.path(prefix)}/lib/text")
    box.write(f"{prefix}/lib/text", "works")
    for name in ["etc/npmrc", ".condarc", "credentials", "../token"]:
        box.write(f"{prefix}/{name}")
    on_path(box, f"{prefix}/bin")
    assert_works_without_leaks(box, "tool")


def test_a_toolchain_beneath_a_closed_folder_works(box):
    box.script("../closed/tool/bin/tool", "echo works")
    box.path("../closed").chmod(0o700)
    on_path(box, "../closed/tool/bin")
    assert box.sh("tool").ok() == "works"


def test_links_in_local_bin_bring_their_installations(box):
    venv = "~/.local/share/pipx/venvs/tool"
    box.script("~/pythons/3.99/bin/python3", "cat ~/pythons/3.99/lib/text")
    box.write("~/pythons/3.99/lib/text", "works")
    box.script(f"{venv}/bin/tool", f"{venv}/bin/python")
    box.write(f"{venv}/pyvenv.cfg", "")
    box.mkdir("~/.local/bin")
    for name in ["~/.local/share/keyrings/login", f"{venv}/token", "~/.ssh/key", "~/.local/token"]:
        box.write(name)
    box.host(f"ln -s ~/pythons/3.99/bin/python3 {venv}/bin/python").ok()
    box.host(f"ln -s {venv}/bin/tool ~/.ssh/key ~/.ssh ~/.local/bin/").ok()
    on_path(box, "~/.local/bin")
    assert_works_without_leaks(box, "tool")


def test_a_path_entry_never_grants_a_home_or_its_parent(box):
    box.script("~/bin/tool", "echo works")
    for name in ["~/.netrc", "~/lib/token", "~/.config/token", "~/.cargo/credentials.toml"]:
        box.write(name)
    on_path(box, "~/bin", box.home, box.top, "~/.config", "~/.cargo", "/")
    assert_works_without_leaks(box, "tool")


@pytest.mark.parametrize("cwd", [".", "../elsewhere"])
def test_links_planted_in_a_venv_grant_nothing_to_a_later_run(box, cwd):
    key, token = box.write("~/.ssh/key", mode=0o700), box.write("~/.config/gh/hosts")
    plant = f"ln -s {key} venv/share; ln -s {token.parent} venv/include; ln -s {key} venv/bin/k"
    box.sh(f"mkdir -p venv/bin; {plant}").ok()
    on_path(box, "venv/bin")
    done = box.sh(f"cat {key} {token}", "--no-workspace", cwd=box.mkdir(cwd))
    assert done.out == "" and done.err.count("No such file") == 2


def test_path_entries_in_the_workspace_grant_nothing(box):
    victim = box.script("~/private/bin/tool", f"echo {SECRET}")
    box.sh(f"mkdir bin && ln -s {victim} bin/tool && ln -s {victim.parent} sbin").ok()
    on_path(box, "bin", "sbin")
    assert box.host("tool").ok() == SECRET
    assert box.sh("tool").code == 127


@pytest.mark.parametrize(
    "command",
    [
        "python3 -c 'import ssl, sqlite3, getpass; print(len(getpass.getuser()) > 0)'",
        "node -p 'os.userInfo().homedir == process.env.HOME'",
        "java -Xmx32m -version 2>&1",
        "awk 'BEGIN { print 1 }'",
    ],
)
def test_system_runtimes_start_under_a_memory_cap(box, command):
    need(command.split()[0])
    box.env["USER"] = "someone"
    assert box.sh(command, "--memory", "256M").ok() not in ["", "false", "False"]


def test_dotenv_files_are_hidden_and_git_does_not_notice(repo):
    for name in [".env", ".env.local"]:
        repo.write(name)
    repo.write(".env.example", "sample")
    assert repo.sh("cat .env .env.local .env.example").ok() == "sample"
    assert repo.sh("git status --porcelain").ok() == "?? .env.example"
    repo.sh("git stash -qu && git stash pop -q && git add -A && git commit -qm all").ok()
    assert repo.host("git ls-files").ok().split() == [".env.example", "file"]
    repo.sh("echo x >.env; rm -f .env.local; mv .env moved")
    assert repo.read(".env") == repo.read(".env.local") == SECRET


def test_a_dotenv_file_can_be_shared(box):
    box.write(".env")
    assert box.sh("cat .env").ok() == ""
    assert box.sh("cat .env; echo x >.env", "--read", ".env").out == SECRET
    box.sh("sed -i s/made/changed/ .env", "--write", ".env").ok()
    assert box.read(".env").startswith("changed")


def test_dotenv_files_are_found_in_a_large_folder_whatever_was_remembered(box):
    box.write(".env")
    box.host("seq -f file-%g 3000 | xargs touch; sleep 0.1").ok()
    assert box.sh("cat .env").ok() == box.sh("cat .env").ok() == ""
    state = box.path("~/.local/state/hutch")
    assert state.stat().st_mode & 0o777 == 0o700

    for damage in [
        lambda whole: whole[: whole.index(b".env")],
        lambda whole: whole.replace(b".env", bytes(4)),
        lambda whole: b"",
    ]:
        manifest = max(state.glob("workspaces/*/manifest-*"))
        manifest.write_bytes(damage(manifest.read_bytes()))
        assert box.sh("cat .env").ok() == ""
    box.write(".env.new")
    assert box.sh("cat .env .env.new").ok() == ""


def test_a_virtual_environment_called_env_is_left_alone(box):
    box.write(".env/pyvenv.cfg", "visible")
    assert box.sh("cat .env/pyvenv.cfg").ok() == "visible"


@pytest.mark.parametrize(
    "init",
    [
        "git init -q",
        "git init -q --object-format=sha256",
        "git init -q; git config index.version 4",
    ],
)
def test_a_tracked_dotenv_file_is_shown(box, init):
    for number in range(600):
        box.write(f".a/folder/file-{number}", "")
    box.write(".env", "DEFAULTS=1")
    box.host(f"{init}; git add -A").ok()
    assert box.sh("cat .env").ok() == "DEFAULTS=1"

    box.write(".env")
    done = box.sh("cat .env")
    assert done.out == "" and "differs from what git holds" in done.err


def test_forging_the_index_does_not_unhide_a_dotenv_file(repo):
    repo.write(".env")
    repo.sh("git add -f .env").ok()
    assert ".env" in repo.host("git ls-files").ok()
    assert repo.sh("cat .env; git show :.env").out == ""


def test_hiding_a_tracked_file_warns_and_never_commits_it_empty(repo):
    done = repo.sh("git commit -qam emptied", "--hide", "file")
    assert "git tracks it" in done.err
    assert repo.host("git show HEAD:file").ok() == "one"


def test_the_command_has_the_cores_of_its_caller(box):
    cores = "grep Cpus_allowed_list /proc/self/status"
    assert box.sh(cores).ok() == box.host(cores).ok()
