"""An ordinary user builds the last commit from a tarball and from a git URL: `make test-slow`."""

import shutil
import subprocess
import tarfile

import island
import pytest
from installs import TOP, check_jobs, files_in, make, output_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (TOP / ".git").exists(), reason="needs a git clone"),
    pytest.mark.parametrize("box", ["user"], indirect=True),
]

BUILD_PATIENCE_S = 1800


@pytest.fixture
def install_from(box, scratch, installed):
    """The script leaves the shell in the source, which is gone before hutch first runs."""
    island.enter(scratch)
    box.env["PATH"] = f"{box.home}/.local/bin:/usr/bin:/bin"

    # Where there is ccache, the second build takes what the first compiled.
    cache = scratch / "ccache"
    if not cache.exists():
        box.mkdir(cache)
    box.env |= {"CCACHE_DIR": str(cache), "CCACHE_NOHASHDIR": "1"}

    def install(script):
        source = box.mkdir("~/source")
        argv = ["sh", "-ec", f"{script}; make install PREFIX=~/.local"]
        building = box.spawn(argv, cwd=source, stderr=subprocess.STDOUT)
        log, _ = building.communicate(timeout=BUILD_PATIENCE_S)
        assert building.returncode == 0, log
        shutil.rmtree(source)
        assert files_in(box.home / ".local") == files_in(installed)

    return install


def test_the_tarball(box, install_from):
    version = box.call("--version").ok().split()[1]
    for folder in ["first", "second"]:
        assert make("dist", f"DIST={box.top / folder}", umask=0o022).returncode == 0
    tarball = box.top / f"first/hutch-{version}.tar.gz"
    assert tarball.read_bytes() == (box.top / "second" / tarball.name).read_bytes()
    with tarfile.open(tarball) as archive:
        assert {name.split("/")[0] for name in archive.getnames()} == {f"hutch-{version}"}

    install_from(f"tar -xf {tarball}; cd hutch-{version}")
    check_jobs(box.host)


def test_a_git_url(box, install_from):
    origin = box.top / "hutch.git"
    output_of("git", "clone", "--quiet", "--bare", "--depth=1", TOP.as_uri(), origin)
    output_of("chown", "-R", f"{box.uid}:{box.gid}", origin)

    install_from(f"git clone {origin.as_uri()}; cd hutch")
    check_jobs(box.host)
