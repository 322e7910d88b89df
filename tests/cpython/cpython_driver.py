"""Runs one module of CPython's tests, or the named cases of it, and prints each outcome as JSON.

Usage: python3 cpython_driver.py MODULE [CASE...]
"""

import faulthandler
import gc
import json
import os
import sys
import unittest

from test import support

CASE_LIMIT_S = 300

# No network namespace contains these sockets.
UNCONTAINED = ["VSOCK", "QIPCRTR"]


class Recorder(unittest.TestResult):
    """A case can have several outcomes, through its subtests and fixtures."""

    def __init__(self, cases):
        super().__init__()
        self.outcomes = {case.id(): {} for case in cases}

    def startTest(self, case):
        faulthandler.dump_traceback_later(CASE_LIMIT_S, exit=True, file=sys.__stderr__)

    def record(self, case, outcome, detail=""):
        name = getattr(case, "test_case", case).id()
        if name in self.outcomes:
            self.outcomes[name][outcome] = detail
            return
        # A fixture is named like "setUpClass (module.Class)", and counts for all beneath it.
        owner = name.partition("(")[2].rstrip(")")
        beneath = [each for each in self.outcomes if each.startswith(owner + ".")]
        for each in beneath or [name]:
            self.outcomes.setdefault(each, {})[outcome] = detail

    def addSuccess(self, case):
        self.record(case, "pass")

    def addSkip(self, case, reason):
        self.record(case, "skip", reason)

    def addFailure(self, case, error):
        self.record(case, "fail", self._exc_info_to_string(error, case))

    def addError(self, case, error):
        self.record(case, "error", self._exc_info_to_string(error, case))

    def addSubTest(self, case, subtest, error):
        if error and issubclass(error[0], case.failureException):
            self.addFailure(case, error)
        elif error:
            self.addError(case, error)

    def addExpectedFailure(self, case, error):
        self.record(case, "expected failure")

    def addUnexpectedSuccess(self, case):
        self.record(case, "unexpected success")


def flatten(suite):
    for member in suite:
        if isinstance(member, unittest.TestSuite):
            yield from flatten(member)
        else:
            yield member


def main(module, *names):
    # What the tests print must not mix with the report.
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    faulthandler.enable()
    support.verbose = 0
    support.use_resources = ["subprocess"]

    suite = unittest.TestSuite(
        case
        for case in flatten(unittest.defaultTestLoader.loadTestsFromName(f"test.{module}"))
        if not any(word in case.id() for word in UNCONTAINED) and (not names or case.id() in names)
    )
    recorder = Recorder(suite)

    # Many cases collect garbage, and would spend most of their time on what is loaded by now.
    gc.freeze()
    suite.run(recorder)
    with report:
        json.dump(recorder.outcomes, report)


if __name__ == "__main__":
    main(*sys.argv[1:])
