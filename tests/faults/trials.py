"""Runs a test's cases: all of them, or a seeded sample."""

import collections
import os
import random
import re

import pytest
from harness import IS_SANITIZED

SEED = os.environ.get("HUTCH_TEST_SEED", "1")


def params(names, also_sanitized):
    """Parameters for a fixture, of which most are left out of the sanitized pass."""
    return [
        pytest.param(one, marks=[] if one in also_sanitized else pytest.mark.costly)
        for one in names
    ]


def kind_of(case):
    return re.match(r"[\d ]*(\w+)", str(case))[1]


class Trials:
    def __init__(self, name, is_whole):
        self.name, self.is_whole = name, is_whole

        # The sanitizers make each case several times as slow.
        self.has_fixed_cases = not is_whole and not IS_SANITIZED
        self.random = random.Random(f"{SEED} {name}")

    def choose(self, cases, sampled):
        cases, sampled = list(cases), max(1, sampled // 3) if IS_SANITIZED else sampled
        return cases if self.is_whole else self.random.sample(cases, min(sampled, len(cases)))

    def run(self, cases, attempt):
        """An attempt names its outcome. One that fails doesn't keep the others from being made."""
        outcomes, failures = collections.Counter(), []
        for case in cases:
            try:
                outcomes[kind_of(case), attempt(case)] += 1
            except AssertionError as failure:
                failures.append(f"{case}: {str(failure).splitlines()[0]}")
                print(failures[-1], flush=True)
        print(f"{self.name}: {dict(outcomes)}")  # `pytest -s` shows this
        assert outcomes or failures, "there was no case"
        assert not failures, "\n".join([f"with HUTCH_TEST_SEED={SEED}", *failures])
