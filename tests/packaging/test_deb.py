"""The .deb, in a scratch Debian 12 root with no network and no /sys: `make test-slow`."""

import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE_S, Done
from installs import PLAIN_ENV, check_jobs, files_in, make_ok, output_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root: run `sudo make test-slow`"),
    pytest.mark.skipif(
        platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm",
        reason="the package suits the release that built it, and the scratch root is Debian 12",
    ),
]

# After chroot alone, no user namespace could be made.
ENTER = """
    mount --bind "$1" "$1"
    cd "$1"
    mount -t proc proc proc
    mount --bind -o ro "$2" srv
    mount -t devpts -o newinstance devpts dev/pts
    mount --move . /
    exec chroot . sh -ec "$3"
"""
APT = "DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends"
LINK = "/etc/apparmor.d/hutch"
PROFILE = "/usr/share/hutch/hutch.apparmor"

# As AppArmor's service reads them at boot.
LIST_PROFILES = "apparmor_parser --names /etc/apparmor.d"


class Root:
    def __init__(self, top, fixtures):
        self.top, self.fixtures = top, fixtures

    def sh(self, script):
        argv = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
        argv += ["sh", "-ec", ENTER, "sh", self.top, self.fixtures, script]
        done = subprocess.run(
            argv, env=PLAIN_ENV, input="", text=True, capture_output=True, timeout=PATIENCE_S
        )
        return Done(done.returncode, done.stdout, done.stderr)

    def as_user(self, script):
        return self.sh(f"runuser --login tester --command {shlex.quote(script)}")

    def add_release(self, name):
        source = f"deb [trusted=yes] file:/srv/{name} ./"
        self.sh(f"echo '{source}' >>/etc/apt/sources.list; {APT} update").ok()

    def install(self, packages):
        self.sh(f"{APT} install {packages}").ok()

    def play_a_kernel_with_apparmor(self):
        """The real parser gets each call. With no /sys, it can't load anything."""
        for name, body in [
            ("aa-enabled", "true"),
            ("apparmor_parser", 'echo "$*" >>/calls; exec /usr/sbin/apparmor_parser "$@"'),
        ]:
            path = self.top / "usr/local/sbin" / name
            path.write_text(f"#!/bin/sh\n{body}\n")
            path.chmod(0o755)

    def dpkg(self, words):
        return self.sh(f"PATH=/usr/local/sbin:$PATH dpkg {words}")


@pytest.fixture(scope="module")
def deb(scratch):
    make_ok("deb", f"DIST={scratch}/deb")
    [path] = (scratch / "deb").iterdir()
    return path


@pytest.fixture
def root(scratch, fixtures, deb):
    if not (fixtures / "deb").is_dir():
        pytest.skip("needs what `scripts/fixtures deb` fetches")
    top = Path(tempfile.mkdtemp(dir=scratch))
    output_of("tar", "--numeric-owner", "-xpf", fixtures / "deb/root.tar", "-C", top)
    shutil.copy(deb, top / "hutch.deb")
    (top / "etc/dpkg/dpkg.cfg.d/scratch").write_text("force-unsafe-io\n")
    made = Root(top, fixtures / "deb")
    made.add_release("bookworm")
    yield made
    shutil.rmtree(top)


def test_it_holds_what_make_install_does(deb, installed, tmp_path):
    output_of("dpkg-deb", "--extract", deb, tmp_path)
    packed = {
        name.removesuffix(".gz").replace("vendor-completions", "site-functions")
        for name in files_in(tmp_path)
    }
    assert packed == {f"usr/{name}" for name in files_in(installed) | {"share/doc/hutch/copyright"}}
    owners = {line.split()[1] for line in output_of("dpkg-deb", "--contents", deb).splitlines()}
    assert owners == {"root/root"}


def test_the_same_build_gives_the_same_package(deb, tmp_path):
    make_ok("deb", f"DIST={tmp_path}", umask=0o077)
    assert (tmp_path / deb.name).read_bytes() == deb.read_bytes()


def test_it_installs_runs_jobs_and_leaves_nothing(root):
    root.install("/hutch.deb")
    assert "not found" not in root.sh("ldd /usr/libexec/hutch/hutch-* /usr/lib/libhutch.so").ok()
    assert "libhutch.so.0" in root.sh("ldconfig -p").ok()
    assert root.sh("dpkg --verify hutch; dpkg --audit") == Done(0, "", "")

    root.install("man-db python3 zsh")
    root.sh("useradd --create-home tester; runuser -u tester mkdir /home/tester/project").ok()
    check_jobs(lambda script: root.as_user(f"cd project; {script}"))
    assert "--memory SIZE" in root.as_user("man hutch run").ok()
    assert (
        root.as_user("zsh -c 'autoload compinit; compinit -D; echo $_comps[hutch]'").ok()
        == "_hutch"
    )

    root.dpkg("--install /hutch.deb").ok()
    root.dpkg("--purge hutch").ok()
    assert root.sh("find /etc /usr /var/lib -name '*hutch*'").ok() == ""


def test_the_profile_waits_for_apparmor_4(root):
    root.install("apparmor")
    assert root.sh("apparmor_parser --version").ok().startswith("AppArmor parser version 3.")
    root.install("/hutch.deb")
    assert root.sh(f"apparmor_parser --names {PROFILE}").code != 0
    assert "hutch" not in root.sh(LIST_PROFILES).ok()

    root.add_release("trixie")
    root.install("apparmor")
    assert root.sh("apparmor_parser --version").ok().startswith("AppArmor parser version 4.")
    assert {"hutch", "hutch-command"} < set(root.sh(LIST_PROFILES).ok().split())

    root.dpkg("--remove apparmor").ok()
    assert not os.path.lexists(f"{root.top}{LINK}")


def test_under_apparmor_4_it_is_loaded_and_unloaded(root):
    root.add_release("trixie")
    root.install("apparmor /hutch.deb")
    root.play_a_kernel_with_apparmor()
    for words, action, complaint in [
        ("--install /hutch.deb", "--replace", "was not loaded"),
        ("--remove hutch", "--remove", "may stay loaded"),
    ]:
        done = root.dpkg(words)
        assert done.code == 0 and complaint in done.err and "suitable fs" in done.err, done
        call = (root.top / "calls").read_text().splitlines()[-1].split()
        assert (call[0], call[-1]) == (action, LINK)
    assert not os.path.lexists(f"{root.top}{LINK}")

    root.sh(f"echo '# my own' >{LINK}").ok()
    root.dpkg("--install /hutch.deb").ok()
    root.dpkg("--purge hutch").ok()
    assert root.sh(f"cat {LINK}").ok() == "# my own"
