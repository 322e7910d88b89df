"""The shipped profile, and --apparmor.

Only Ubuntu's kernel has the switch that restricts user namespaces. Here a profile stands in for it.
"""

from pathlib import Path

import pytest

LIBRARIES = "/opt/apparmor4/usr/lib/x86_64-linux-gnu"
PARSER = (
    f"{LIBRARIES}/ld-linux-x86-64.so.2 --library-path {LIBRARIES}"
    " /opt/apparmor4/usr/sbin/apparmor_parser"
    " --config-file /dev/null --skip-cache --base /opt/apparmor4/etc/apparmor.d"
)
SHIPPED = "/usr/local/share/hutch/hutch.apparmor"
PROFILES = """
abi <abi/4.0>,
profile restricted flags=(attach_disconnected) {
  /{,**} rwlkm, /** ix, /usr/local/bin/hutch pix, capability, network, unix, signal, ptrace, dbus,
}
profile strict flags=(attach_disconnected) {
  /{,**} rwlkmix, signal, ptrace, network, unix, capability, deny /**/diary r,
}
profile second flags=(attach_disconnected) { /{,**} rwlkmix, signal, ptrace, deny /**/notes r, }
profile deaf flags=(attach_disconnected) { /{,**} rwlkmix, }
profile lax flags=(attach_disconnected, complain) { }
"""
LABEL = "cat /proc/self/attr/apparmor/current"
# The program that aa-exec starts keeps that profile. The next may have its own.
RESTRICTED = "aa-exec -p restricted -- env"


@pytest.fixture(scope="module", autouse=True)
def profiles(root):
    Path("/run/profiles").write_text(PROFILES)
    root(f"{PARSER} --replace /run/profiles").ok()


@pytest.fixture
def shipped(root):
    root(f"{PARSER} --replace {SHIPPED}").ok()
    yield
    root(f"{PARSER} --remove {SHIPPED}").ok()


def test_without_the_profile_nothing_runs(tester):
    tester.sh("unshare --user true").ok()
    assert tester.sh(f"{RESTRICTED} unshare --user true").code == 1
    tester.sh(f"{RESTRICTED} hutch run -- echo ran").refused("--isolation landlock")


@pytest.mark.parametrize("tier", ["process", "landlock"])
def test_hutch_gets_the_right_and_its_command_does_not(tester, shipped, tier):
    run = f"{RESTRICTED} hutch run --isolation {tier} --"
    assert "hutch-command" in tester.sh(f"{run} {LABEL}").ok()
    assert tester.sh(f"{run} unshare --user true").code == 1

    # Inside, seccomp refuses it first. So the profiles are tried by themselves too.
    tester.sh("aa-exec -p hutch -- unshare --user true").ok()
    assert tester.sh("aa-exec -p 'hutch//&hutch-command' -- unshare --user true").code == 1


def test_ordinary_work_goes_on_under_the_profile(tester, shipped):
    work = "git init -q . && echo 'int main(){}' >a.c && gcc a.c && strace -o /dev/null ./a.out"
    tester.sh(f'{RESTRICTED} hutch run --cow --name fix -- sh -c "{work}"').ok()
    assert "a.c" in tester.sh(f"{RESTRICTED} hutch diff fix; hutch rm --force fix").out
    assert tester.run("--timeout 2s", "sleep 100")[1]["outcome"] == "timeout"


def test_a_lasting_sandbox_has_both_on_each_command(tester, shipped):
    tester.sh(f"{RESTRICTED} hutch create dev --apparmor strict").ok()
    try:
        for _ in range(2):
            label = tester.sh(f"hutch exec dev -- {LABEL}").ok()
            assert "hutch-command" in label and "strict" in label
        assert tester.sh("hutch exec dev --timeout 2s -- sleep 100").code == 124
    finally:
        tester.sh("hutch stop dev; hutch rm dev").ok()


@pytest.mark.parametrize("tier", ["process", "landlock"])
def test_named_profiles_confine_the_command(login, tier):
    login.sh("chmod 755 .; echo diary >diary; echo notes >notes").ok()
    options, read = f"--isolation {tier}", "cat diary notes"
    assert login.run(options, read)[0].ok().split() == ["diary", "notes"]
    done, result = login.run(f"{options} --apparmor strict", read)
    assert done.out == "notes\n" and "apparmor" in result["layers"], done
    done, _ = login.run(f"{options} --apparmor strict --apparmor second", f"{read}; echo ran")
    assert done.out == "ran\n"


def test_set_up_lines_are_under_the_profile(tester, small_root):
    options = f"--image {small_root} --apparmor strict --setup '{LABEL} >/label'"
    assert "strict" in tester.run(options, "cat /label")[0].ok()


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ("missing", "no such profile"),
        ("lax", "not enforced"),
        ("unconfined", "not enforced"),
        ("deaf", "signal receive"),
    ],
)
def test_a_profile_that_would_not_hold_is_refused(tester, profile, cause):
    tester.run(f"--apparmor {profile}", "echo ran")[0].refused(profile, cause)
