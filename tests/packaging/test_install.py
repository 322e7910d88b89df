"""`make install` and `make uninstall`."""

import re
import stat

import island
import pytest
from installs import BUILD, PLAIN_ENV, check_jobs, files_in, make, make_ok

pytestmark = pytest.mark.costly


def test_the_installed_copy_runs_jobs(box, installed, scratch):
    island.enter(scratch)
    box.env["PATH"] = f"{installed}/bin:/usr/bin:/bin"
    check_jobs(box.host)


def test_every_helper_is_installed(installed):
    built = {path.name for path in BUILD.glob("hutch-*") if path.is_file()}
    assert "hutch-broker" in built
    assert files_in(installed / "libexec/hutch") == built


def test_the_readme_leads_to_installed_pages(installed):
    docs = installed / "share/doc/hutch"
    links = set(re.findall(r"\]\(([^):#]+\.md)[#)]", (docs / "README.md").read_text()))
    assert "docs/usage.md" in links
    assert links <= files_in(docs)


def test_modes_do_not_depend_on_the_umask(tmp_path):
    make_ok("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/with space", umask=0o077)
    prefix = tmp_path / "opt/with space"
    assert (prefix / "lib/libhutch.so").readlink().name == "libhutch.so.0"
    for path in prefix.rglob("*"):
        runs = path.is_dir() or path.read_bytes().startswith(b"\x7fELF")
        assert stat.S_IMODE(path.stat().st_mode) == (0o755 if runs else 0o644), path


def test_uninstall_takes_all_of_hutch_and_nothing_else(tmp_path):
    home = {"env": {**PLAIN_ENV, "HOME": str(tmp_path)}}
    prefix = tmp_path / ".local"
    others = {"bin/other", "share/man/man1/other.1", "state/hutch/sandboxes/dev/kept"}
    for name in [*others, "libexec/hutch/hutch-of-an-older-version"]:
        (prefix / name).parent.mkdir(parents=True)
        (prefix / name).touch()
    for _ in range(2):
        make_ok("install", "PREFIX=~/.local", **home)
        assert {"bin/hutch", "share/man/man1/hutch.1"} < files_in(prefix)
    for _ in range(2):
        make_ok("uninstall", "PREFIX=~/.local", **home)
        assert files_in(prefix) == others


def test_a_prefix_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    done = make("install", f"PREFIX={tmp_path}/file")
    assert done.returncode != 0
    assert done.stderr.startswith("can't install hutch: ")
