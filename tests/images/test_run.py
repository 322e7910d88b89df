"""`hutch run --image`, for each thing that it can name."""

import shutil
import tarfile

import pytest
from harness import wait_until
from oci import Blobs, file, images, layout, member, stored
from registries import OPEN, serve

PROBE = "cat /etc/version; ls /opt; test ! -e /etc/gone"
SEEN = "app\nnew"


def test_a_name_is_pulled_once(any_box, registries):
    first = any_box.sh(f"{PROBE} && echo $GREETING", "--image", f"{OPEN}/app")
    assert first.ok() == f"{SEEN}\nhello there" and "downloading layer 2 of 2" in first.err

    # With no helper beside it, hutch can neither fetch nor unpack.
    any_box.hutch = shutil.copy(any_box.hutch, any_box.top)
    again = any_box.sh(PROBE, "--image", f"{OPEN}/app:latest")
    assert (again.ok(), again.err) == (SEEN, "")
    any_box.sh(PROBE, "--image", f"{OPEN}/base").refused("needs hutch-image")


@pytest.mark.parametrize("form", ["layout", "oci-archive", "docker-archive", "folder"])
def test_a_path_is_read_once(box, tools, form):
    paths = {"layout": f"{tools.layout}:app", "folder": tools.root}
    path = paths.get(form) or tools.saved(form, ":app:1")
    assert box.sh(PROBE, "--image", path).ok() == SEEN
    again = box.sh(PROBE, "--image", path)
    assert (again.ok(), again.err) == (SEEN, "")
    assert set(images(box)) <= {str(path)}


@pytest.mark.parametrize("image", ["root.tar", "./root"])
def test_a_changed_source_is_never_stale(box, tools, image):
    box.host(f"cp -a {tools.root} root").ok()
    for version in ["one", "two"]:
        box.host(f"echo {version} >root/etc/version && tar -C root -cf root.tar .").ok()
        assert box.sh("cat /etc/version", "--image", image, "--sudo").ok() == version
        assert len(stored(box, "layers")) == 1


def test_a_running_sandbox_keeps_its_layers(any_box, tools):
    any_box.call("image", "import", f"{tools.layout}:app", "app").ok()
    process = any_box.start("echo ready; read _; cat /opt/new", "--image", "app")
    assert "stay for now" in any_box.call("image", "rm", "app").err
    assert process.communicate("\n")[0] == "new\n"


def test_as_many_layers_as_an_image_may_have(root_box, tools):
    shell = (tools.root / "bin/busybox").read_bytes()
    base = [member("bin/sh", tarfile.REGTYPE, shell, mode=0o755)]
    steps = [[file(f"steps/{i}"), file(f"steps/.wh.{i - 2}")] for i in range(127)]
    path = layout(root_box.top / "tall", base, *steps)
    assert root_box.sh("cd /steps && echo *", "--image", path).ok() == "125 126"


def test_the_workspace_cannot_choose_the_root(box, tools):
    box.host(f"cp -a {tools.root} debian && ln -s {tools.root} link").ok()
    box.sh(PROBE, "--image", "debian").refused("./debian", "docker.io/library/debian:latest")
    box.sh(PROBE, "--image", "./link").refused("could have planted it")
    box.sh(PROBE, "--image", box.top).refused("home folder")
    box.sh(PROBE, "--image", "./missing").refused("No such file")
    assert box.sh(PROBE, "--image", "./debian").ok() == SEEN


def test_a_root_folder_shows_nothing_that_is_hidden(box, tools):
    box.host(f"mkdir all && cp -a {tools.root} all/root && touch all/root/key.pem other").ok()
    for hidden in ["all/root/key.pem", "**/*.pem", "all"]:
        box.sh(PROBE, "--image", "./all/root", "--hide", hidden).refused("--hide can't cover")
    box.sh(PROBE, "--image", ".", cwd="all/root").refused("holds the workspace")
    assert box.sh(PROBE, "--image", "./all/root", "--hide", "other").ok() == SEEN
    assert box.sh(PROBE, "--image", ".", "--no-workspace", cwd="all/root").ok() == SEEN


def test_a_failed_pull_runs_nothing(box, registries):
    done, result = box.recorded("--image", f"{OPEN}/missing", "--", "true")
    done.refused(f"--image {OPEN}/missing", "404")
    assert done.err.count("--image") == 1
    assert not result["started"] and stored(box) == []


def test_a_pull_ends_with_its_run(box, mocks):
    web, blobs = mocks.web(ports=[6000]), Blobs()
    top = blobs.image([file("a")])
    path = f"/v2/app/blobs/{blobs.layers[0]['digest']}"
    web.routes[path] = lambda request: None
    serve(web, blobs, top)
    process = box.spawn([box.hutch, "run", "--image", "localhost:6000/app", "--", "true"])
    wait_until(lambda: f"GET {path}" in web.seen())
    assert stored(box, "drafts")
    process.kill()
    wait_until(lambda: not box.survivors())
    assert stored(box) == []


def test_an_image_cannot_supply_a_secret(box):
    made = layout(box.top / "layout", [file("a")], env=["TOKEN=the-images-own"])
    options = ["--image", made, "--secret=TOKEN@a.test", "--add-host=a.test=127.0.0.1"]
    box.sh("true", *options).refused("TOKEN", "not set")
