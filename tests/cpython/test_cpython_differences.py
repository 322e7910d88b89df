"""The comparison must notice a difference that is not listed, and a listed one that is gone."""

import pytest
from cpython_differences import complaint, unused_patterns

PASS, ERROR, SKIP = {"pass": ""}, {"error": "a traceback"}, {"skip": "one reason"}
UNLISTED = "test.test_os.FileTests.test_access"
NEEDS_ROOT = "test.test_posix.PosixGroupsTester.test_setgroups"
NEEDS_PROTOCOL = "test.test_socket.BasicUDPLITETest.testRecvFrom"


@pytest.mark.parametrize(
    "who, name, bare, inside, is_fine",
    [
        ("user", UNLISTED, PASS, PASS, True),
        ("user", UNLISTED, ERROR, {"error": "another traceback"}, True),
        ("user", UNLISTED, PASS, SKIP, False),
        ("user", UNLISTED, PASS, {}, False),
        ("user", UNLISTED, SKIP, {"skip": "another reason"}, False),
        ("root", NEEDS_ROOT, PASS, SKIP, True),
        ("root", NEEDS_ROOT, PASS, PASS, False),
        ("root", NEEDS_ROOT, SKIP, SKIP, False),
        ("root", NEEDS_ROOT, PASS, ERROR, False),
        ("user", NEEDS_ROOT, PASS, SKIP, False),
        ("user", NEEDS_PROTOCOL, PASS, ERROR, True),
        ("user", NEEDS_PROTOCOL, SKIP, SKIP, True),
        ("user", NEEDS_PROTOCOL, PASS, PASS, False),
    ],
)
def test_outcomes_are_judged_by_the_list(who, name, bare, inside, is_fine):
    assert (complaint(who, name, bare, inside) is None) == is_fine


def test_a_pattern_that_names_no_case_is_found():
    assert unused_patterns("root", "test_posix", [NEEDS_ROOT]) == [
        "test_posix.PosixGroupsTester.test_initgroups"
    ]
