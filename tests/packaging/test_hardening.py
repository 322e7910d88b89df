"""What the compiler and the linker have left in the programs."""

import platform
import re

import pytest
from harness import IS_SANITIZED
from installs import BUILD, output_of

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="the sanitized programs are not shipped")

BRANCH_MARKS = {"x86_64": "x86 feature: IBT, SHSTK", "aarch64": "AArch64 feature: BTI, PAC"}
BY_COMPILER = {"stack protector", "fortify", "branch protection"}
BY_LINKER = {"PIE", "RELRO", "BIND_NOW", "non-executable stack"}


def lacks(program, objects):
    """The objects are asked too, since a static program has the C library's own guards in it."""
    headers = output_of("readelf", "--wide", "--segments", "--dynamic", program)
    calls = output_of("nm", "--undefined-only", *objects)
    marks = output_of("readelf", "--notes", *objects).count(BRANCH_MARKS[platform.machine()])
    found = {
        "PIE": "Elf file type is DYN" in headers and "TEXTREL" not in headers,
        "RELRO": "GNU_RELRO" in headers,
        "BIND_NOW": "BIND_NOW" in headers,
        "non-executable stack": re.search(r"GNU_STACK .* RW  0x", headers),
        "stack protector": "__stack_chk_fail" in calls,
        "fortify": re.search(r" __\w+_chk$", calls, re.M),
        "branch protection": marks == len(objects),
    }
    return {name for name, is_there in found.items() if not is_there}


def test_each_installed_program_is_hardened(installed):
    programs = [installed / "bin/hutch", installed / "lib/libhutch.so.0"]
    programs += (installed / "libexec/hutch").iterdir()
    found = {path.name: lacks(path, list(BUILD.glob(f"{path.name}.p/*.o"))) for path in programs}

    # It is loaded into programs with any C library, so it calls none.
    assert found.pop("hutch-shim.so") == {"stack protector", "fortify"}

    # Their own objects call no function that has a checked form.
    assert found.pop("hutch-libgit2") | found.pop("hutch-login") <= {"fortify"}
    assert found == dict.fromkeys(found, set())
    assert not lacks(installed / "bin/hutch", list(BUILD.glob("src/libcore.a.p/*.o")))


def test_a_program_with_no_hardening_is_found_out(tmp_path):
    source = '#include <stdio.h>\nint main(int n) { char s[9]; sprintf(s, "%d", n); puts(s); }'
    off = ["-O2", "-U_FORTIFY_SOURCE", "-fno-stack-protector", "-fno-pie"]
    off += [
        "-fcf-protection=none" if platform.machine() == "x86_64" else "-mbranch-protection=none"
    ]
    output_of("cc", *off, "-xc", "-c", "-", "-o", tmp_path / "soft.o", input=source)
    output_of("cc", "-no-pie", "-Wl,-z,norelro,-z,lazy,-z,execstack", "soft.o", cwd=tmp_path)
    assert lacks(tmp_path / "a.out", [tmp_path / "soft.o"]) == BY_COMPILER | BY_LINKER
