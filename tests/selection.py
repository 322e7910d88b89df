"""Which tests `make test` leaves to `make test-all`, and which need more than the build does.

A name is a folder, a file, a test or one of its cases, from this folder down. "*" is any text.
"""

import re

import pytest

# These start a server or an engine, or take long. So do those that are marked as costly, and those
# that use the `fixtures` fixture.
EXTRA = """
    docs faults images packaging verdicts
    network/test_aws.py network/test_broker.py network/test_browsers.py network/test_clients.py
    network/test_git_forges.py network/test_grpc.py network/test_package_age.py
    network/test_registry_logins.py network/test_ssh.py
    tiers/test_disk_reserve.py tiers/*[*gvisor* tiers/*[*vm* tiers/*[*wasm*
"""

# Without the program, these are skipped. A helper that runs one calls need() instead.
NEEDS = {
    "busybox": "e2e/test_own_root.py::test_root_gets_only_what_anyone_may_read_*",
    "curl": """
        definition/test_logins.py
        embed/test_mcp.py network python/test_python_commands.py::test_denials_are_typed
        tiers/test_conformance_network.py
    """,
    "git": """
        cow e2e/test_git.py e2e/test_host_runs.py lasting/test_guards.py
        e2e/test_environment.py::test_a_tracked_dotenv_file_is_shown
        e2e/test_files.py::test_a_linked_home_and_dangling_links_work
    """,
    "ps": """
        e2e/test_lifecycle.py::test_init_reaps_* embed/test_library.py::test_a_caller[*cancelling]
        embed/test_mcp.py lasting/test_exec.py lasting/test_state.py python/test_python_ending.py
    """,
    "strace": """
        cow/test_apply.py::test_cut_off_* e2e/test_layers.py::test_debuggers_work_inside
        e2e/test_cli.py::test_a_step_that_fails_stops_the_run
    """,
    "update-ca-certificates": "definition/test_logins.py definition/test_profiles.py network",
}
FIXTURE_NEEDS = {"authority": "openssl", "repo": "git", "small_root": "busybox"}


def named(items, names, config):
    """The items that the names stand for. With all tests collected, each must stand for some."""
    found = set()
    for name in names.split():
        pattern = re.compile(re.escape(f"tests/{name}").replace(r"\*", ".*") + r"($|/|::|\[)")
        matches = {item for item in items if pattern.match(item.nodeid)}
        if not matches and config.getoption("file_or_dir") in [[], ["tests"]]:
            report = pytest.CollectReport(name, "failed", f"{name} is listed, but is no test", [])
            config.hook.pytest_collectreport(report=report)
        found |= matches
    return found
