"""The package installs with no network, and its manual is true."""

import re
import shutil
import sys
import zipfile

import pytest
from harness import finish
from python_support import REPOSITORY

OFFLINE = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
FIVE_LINES = """
import hutch, importlib.metadata as about
with hutch.Sandbox(memory="512M") as box:
    print(box.run(["echo", "hutch", about.version("hutch"), hutch.__file__]).stdout)
"""


def test_the_manuals_examples(user):
    manual = (REPOSITORY / "docs/python.md").read_text()
    source = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    done = finish(user.spawn([sys.executable, "-X", "dev", "-W", "error", "-c", source]))
    assert sorted(done.ok().splitlines()) == ["3", "stderr two", "stdout one"]
    assert "Warning" not in done.err and user.states() == {}


def copy_source(host):
    source = host.mkdir(host.top / "source")
    leftovers = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
    for folder in ["python", "docs"]:
        shutil.copytree(REPOSITORY / folder, source / folder, ignore=leftovers)
    for name in ["pyproject.toml", "LICENSE", ".gitignore"]:
        shutil.copy(REPOSITORY / name, source)
    commit = "git -c user.name=Test -c user.email=test@example.org commit -qm one"
    host.host(f"git init -q && git add . && {commit}", cwd=source).ok()
    return source


def pip(host, *words):
    finish(host.spawn([sys.executable, "-m", "pip", *words, *OFFLINE])).ok()


def check_install(host, what):
    site = host.top / "site"
    pip(host, "install", "--target", site, "--no-compile", what)
    env = host.env | {"PYTHONPATH": str(site), "PATH": f"{host.top}/bin:/usr/bin:/bin"}
    said = finish(host.spawn([sys.executable, "-c", FIVE_LINES], env=env)).ok()
    assert said == f"{host.call('--version').ok()} {site}/hutch/__init__.py"
    assert (site / "hutch/py.typed").exists()


@pytest.mark.costly
def test_the_wheel(host):
    source = copy_source(host)
    host.write(source / "build/lib/stray.py", "")
    before = sorted((source / "build").rglob("*"))
    pip(host, "wheel", "--wheel-dir", source / "dist", source)
    assert sorted((source / "build").rglob("*")) == before
    assert host.host("git status --porcelain", cwd=source).ok() == ""

    [wheel] = (source / "dist").glob("hutch-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        [metadata] = [name for name in archive.namelist() if name.endswith("/METADATA")]
        assert all(name.startswith(("hutch/", "hutch-")) for name in archive.namelist())
        assert b"Requires-Dist" not in archive.read(metadata)
    check_install(host, wheel)


@pytest.mark.costly
def test_a_git_url(host):
    check_install(host, f"git+file://{copy_source(host)}")
