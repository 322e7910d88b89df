"""Presses Tab in the real shells. A stand-in for hutch prints the line that came of it."""

import pytest
from installs import subcommands, table_flags

pytestmark = [pytest.mark.costly, pytest.mark.parametrize("box", ["user"], indirect=True)]

# Each shell has to find the installed file by itself.
STARTS = {
    "bash": "bash --rcfile /usr/share/bash-completion/bash_completion",
    "zsh": "zsh --no-globalrcs",
    "fish": "fish",
}
ZSHRC = "fpath=({}/share/zsh/site-functions $fpath); autoload compinit; compinit -D -u"

LINES = {
    "--vers\t": "--version",
    "help snap\t": "help snapshot",
    "run clau\t": "run claude",
    "run --isolation gv\t": "run --isolation gvisor",
    "run --isolation=land\t": "run --isolation=landlock",
    "run --vm-accel t\t": "run --vm-accel tcg",
    "run --allow @np\t": "run --allow @npm",
    "run --allow @npm --allow @pyp\t": "run --allow @npm --allow @pypi",
    "run --memory no\t": "run --memory none",
    "run --profile min\t": "run --profile mine",
    "run --env MADE_U\t": "run --env MADE_UP",
    "run --read notes.\t": "run --read notes.txt",
    "run --read=notes.\t": "run --read=notes.txt",
    "run --read two\t": "run --read two words",
    "run --workspace note\t": "run --workspace notebook",
    "run --cow --name f\t": "run --cow --name fix",
    "run --timeout 1s own-to\t": "run --timeout 1s own-tool",
    "run --read a:/b --pids=9 -- own-to\t": "run --read a:/b --pids=9 -- own-tool",
    "run -- cat notes.\t": "run -- cat notes.txt",
    "run --read a:/b -- cat -n two\t": "run --read a:/b -- cat -n two words",
    "run own-tool --memo\t": "run own-tool --memo",
    "create dev --sud\t": "create dev --sudo",
    "create dev --resul\t": "create dev --resul",
    "exec f\t": "exec fix",
    "exec fix --time\t": "exec fix --timeout",
    "exec fix -- own-to\t": "exec fix -- own-tool",
    "exec fix --timeout 1s cat notes.\t": "exec fix --timeout 1s cat notes.txt",
    "exec fix -- cat --time\t": "exec fix -- cat --time",
    "update fix --remo\t --publ\t": "update fix --remove --publish",
    "rm fix f\t": "rm fix fix",
    "cp f\tx": "cp fix:x",
    "restore fix be\t": "restore fix before",
    "diff --st\t": "diff --stat",
    "apply fix -- notes.\t": "apply fix -- notes.txt",
    "approve a.test al\t": "approve a.test always",
    "batch --on no\t --memo\t 1G notes.\t": "batch --on nomad --memory 1G notes.txt",
    "pause f\t": "pause fix",
    "serve --tls-c\t notes.\t --memo\t 1G": "serve --tls-cert notes.txt --memory 1G",
    "image pu\t --plat\t": "image pull --platform",
    "image ls --j\t": "image ls --json",
}


@pytest.fixture(params=STARTS)
def complete(request, box, terminal, installed):
    box.script("~/bin/hutch", 'echo "<<$*>>"')
    box.script("~/bin/own-tool", "")
    box.write("~/.zshrc", ZSHRC.format(installed))

    # Without these, fish would first read all of the system's man pages.
    for folder in ["~/.local/share", "~/.cache"]:
        box.mkdir(f"{folder}/fish/generated_completions")
    settings = f"TERM=dumb PATH=~/bin:/usr/bin:/bin XDG_DATA_DIRS={installed}/share:/usr/share"
    terminal.resize(24, 200)
    terminal.run(f"exec env {settings} MADE_UP=1 {STARTS[request.param]}")

    def line_after(keys):
        terminal.type(f"hutch {keys}\n")
        shown = terminal.expect("<<")
        assert "_hutch" not in shown and "not found" not in shown, shown

        # The shells differ on the slash after a folder.
        return terminal.expect(">>").rstrip("/")

    return line_after


def test_values_names_and_inner_commands(box, complete):
    for name in ["notes.txt", "two words", "notebook/page", "~/.config/hutch/profiles/mine.yaml"]:
        box.write(name, "")
    box.sh("true >made", "--cow", "--name", "fix").ok()
    box.call("snapshot", "fix", "before").ok()
    found = {keys: complete(keys) for keys in LINES}
    wrong = [line for keys, line in found.items() if line != LINES[keys]]
    assert not wrong, "\n".join(wrong)


def test_tab_runs_nothing_of_the_projects(box, complete):
    """The shells' own completions for make and ls run them, on the host."""
    box.write("Makefile", "$(shell touch ran)\ntarget:\n")
    box.script("ls", "touch ran")
    for keys in ["run -- make targ\t", "exec fix make targ\t", "run -- ./ls --almost\t"]:
        complete(keys)
        assert not (box.workspace / "ran").exists(), keys


def test_a_name_from_disk_stays_one_word(box, complete):
    for start, rest in [("one", ";touch ran"), ("two", "$(touch ran)"), ("six", "`touch ran`")]:
        name = f"odd-{start}{rest}"
        box.script(f"~/bin/{name}", "")
        box.write(f"~/.config/hutch/profiles/{name}.yaml", "")
        box.write(name, "")
        for before in ["run --", "run --profile", "run --read", "run -- cat"]:
            assert complete(f"{before} odd-{start}\t") == f"{before} {name}"


def test_every_subcommand_and_option(complete):
    for before, words in [("", subcommands()), ("run ", table_flags())]:
        for word in words:
            start = word[:-1]
            if [other for other in words if other.startswith(start)] == [word]:
                assert complete(f"{before}{start}\t") == before + word
