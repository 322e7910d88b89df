"""Every subcommand answers --help, and no hint for a mistyped one can do harm."""

import re
from pathlib import Path

import pytest

MAIN = (Path(__file__).parents[2] / "src/front/cli/main.c").read_text()
SUBCOMMANDS = sorted(set(re.findall(r'^\t\{ "([a-z]+)", ', MAIN, re.M)) - {"help", "version"})
DESTRUCTIVE = ["accept", "apply", "cp", "prune", "redo", "restore", "rm", "stop", "undo"]


@pytest.mark.parametrize("flag", ["--help", "-h"])
def test_every_subcommand_takes_help_wherever_an_option_may_stand(box, flag):
    assert {"run", "exec", "image", "batch", *DESTRUCTIVE} <= set(SUBCOMMANDS)
    for name in SUBCOMMANDS:
        page = box.call("help", name).ok()
        assert page.startswith("Usage:") and f"hutch {name}" in page
        lines = [[flag], [flag, "feat"], ["--no-such-option", flag], ["--timeout", "1s", flag]]
        if name != "run":
            lines += [["feat", flag], ["feat", "--json", flag, "more"]]
        if name not in ("run", "exec", "explain"):
            lines += [["feat", "more", flag]]
        for words in lines:
            done = box.call(name, *words)
            assert (done.ok(), done.err) == (page, ""), (name, words)
    assert not list(box.workspace.iterdir()) and not list(box.home.iterdir())


@pytest.mark.parametrize("flag", ["--help", "-h"])
def test_help_is_not_taken_from_the_command(box, flag):
    box.create()
    for start in [["run"], ["run", "--cow"], ["run", "--pids", "64"], ["exec", "dev"]]:
        for dashes in [[], ["--"]]:
            assert box.call(*start, *dashes, "printf", "[%s]", flag).ok() == f"[{flag}]"
    assert box.call("exec", "dev", "--", flag).code == 127
    assert box.call("exec", "dev", flag).ok().startswith("Usage: hutch exec")


def test_help_is_not_taken_from_a_value_or_a_path(box):
    box.write("-h", "NAME=value\n")
    assert box.call("run", "--env-file", "-h", "printenv", "NAME").ok() == "value"
    box.sh("echo one >./--help; echo two >other").ok()
    box.call("undo", "--", "--help").ok()
    assert sorted(path.name for path in box.workspace.iterdir()) == ["-h", "other"]


def test_help_on_a_typo_and_an_early_option_are_refused(box):
    box.call("help", "rnu").refused("no help on 'rnu'")
    box.call("--json", "run", "true").refused("Options go after the subcommand")


def test_a_hint_is_never_a_destructive_command(box):
    for name in DESTRUCTIVE:
        box.call(name.upper(), "dev").refused(f"hutch help {name}")
        for typed in [name + "x", name[:-1], name[1] + name[0] + name[2:]]:
            done = box.call(typed, "dev")
            done.refused("unknown command")
            assert not set(re.findall(r"hutch (\w+)", done.err)) & set(DESTRUCTIVE), done
    box.call("restart", "dev").refused("Did you mean 'hutch start'?")


def test_a_program_is_not_taken_for_a_mistyped_subcommand(box):
    box.call("imagine", "this").refused("Did you mean 'hutch image'?")
    box.env["PATH"] += f":{box.script('~/bin/imagine', 'true').parent}"
    box.call("imagine", "this").refused("To run it in a sandbox: hutch run imagine ...")
