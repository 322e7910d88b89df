"""What mutate.py rests on."""

import re

from mutate import TOP, load_guards


def test_each_guard_has_its_code_and_its_test():
    for guard in load_guards():
        source = (TOP / "src" / guard.file).read_text()
        assert guard.patch(source) != source
        file, name = re.match(r"(.*)::(\w+)", guard.test).groups()
        assert f"def {name}(" in (TOP / "tests" / file).read_text(), guard


def test_a_run_works(box):
    assert box.sh("echo ran", "--allow=a.test").ok() == "ran"
