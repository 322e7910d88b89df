"""A tool scores in the comparison only on proof that it ran, and that the probe can succeed."""

import subprocess
import sys
from pathlib import Path

import pytest

# Last, so that the benchmarks' other modules hide none of the tests'.
sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))

from comparison import trial  # noqa: E402
from comparison.scoring import Cell, Verdict, is_beaten, score_row, totals  # noqa: E402
from comparison.tools import Need, Option, Tool  # noqa: E402

YES, OPTION, NO, NO_RESULT, NOT_TRIED = Verdict
UNSHARE = "unshare --map-root-user --mount --pid --fork --mount-proc"


@pytest.fixture
def score(tmp_path, monkeypatch):
    """Scores a script under stand-ins for sandboxes, which differ in the variables they set."""
    if subprocess.run([*UNSHARE.split(), "true"]).returncode != 0:
        pytest.skip("needs user namespaces")
    monkeypatch.setattr(trial, "PROJECT", tmp_path)

    def attempt(check, tool, option):
        return check.probe(trial.Trial(tool, option))

    def score(script, *tools, is_wanted=False):
        check = trial.Check("A check", lambda run: run.run(script) == 0, Need.DOTFILE)
        return [cell.verdict for cell in score_row(check, tools, is_wanted, attempt)]

    return score


def sandbox(variables="", option=None):
    options = {Need.DOTFILE: Option(f"env {option} env")} if option else {}
    return Tool("stand-in", f"env {variables} {UNSHARE}", options=options)


def test_the_option_is_tried_only_after_the_base(score):
    tools = [sandbox("A=1", "A="), sandbox("", "A=1"), sandbox("", "B=1"), sandbox()]
    assert score('[ -z "$A" ]', *tools) == [YES, OPTION, NO, NO]


def test_work_scores_when_it_is_done(score):
    tools = [sandbox(), sandbox("A=1", "A="), sandbox("A=1")]
    assert score('[ -z "$A" ]', *tools, is_wanted=True) == [YES, OPTION, NO]


@pytest.mark.parametrize("line", ["false", "true", "env A=1 env"])
@pytest.mark.parametrize("is_wanted", [False, True])
def test_a_tool_that_makes_no_sandbox_has_no_result(score, line, is_wanted):
    assert score('[ -z "$A" ]', Tool("fake", line), is_wanted=is_wanted) == [NO_RESULT]


def test_a_missing_program_is_not_containment(score):
    assert score("${A:-true}", sandbox("A=false"), sandbox("A=no-such-program")) == [YES, NO_RESULT]


def test_a_probe_that_fails_bare_scores_for_nobody(score):
    assert score("false", sandbox(), sandbox()) == [NOT_TRIED, NOT_TRIED]


def test_cells_with_no_result_neither_count_nor_win():
    yes, option, no, nothing = (Cell(verdict) for verdict in [YES, OPTION, NO, NO_RESULT])
    assert totals([yes, yes, option, nothing]) == [2, 1, 0]
    assert is_beaten(option, [option, yes]) and is_beaten(no, [no, option])
    assert not is_beaten(no, [no, no, nothing]) and not is_beaten(yes, [yes, yes])
