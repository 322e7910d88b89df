"""`hutch image import`, `ls` and `rm`."""

import fcntl
import json
import os
import shutil

import pytest
from oci import (
    ARCH,
    Blobs,
    content,
    digest,
    file,
    images,
    layers_of,
    layout,
    link,
    load,
    stored,
    tar,
)

APP = "docker.io/library/app:1"


def check_app(box, name, tools):
    assert content(layers_of(box, name)) == content([tools.root])


@pytest.mark.parametrize("form", ["layout", "oci-archive", "docker-archive", "folder"])
def test_what_other_tools_made(any_box, tools, form):
    paths = {"layout": f"{tools.layout}:app", "folder": tools.root}
    path = paths.get(form) or tools.saved(form, ":app:1")
    assert any_box.call("image", "import", path, "mine").ok() == "docker.io/library/mine:latest"
    check_app(any_box, "docker.io/library/mine:latest", tools)
    [row] = images(any_box).values()
    assert row["env"] == ([] if form == "folder" else ["PATH=/bin", "GREETING=hello there"])
    assert row["bytes"] >= (tools.root / "bin/busybox").stat().st_size
    assert stored(any_box, "drafts") == []


def test_an_image_goes_by_its_own_name_or_its_path(box, tools):
    saved = tools.saved("docker-archive", ":app:1")
    box.host(f"gzip -1 <{saved} >saved.tgz && tar -C {tools.root} -c . | zstd >root.tar.zst").ok()
    assert box.call("image", "import", "saved.tgz").ok() == APP
    assert box.call("image", "import", "root.tar.zst").ok() == str(box.path("root.tar.zst"))
    for name in images(box):
        check_app(box, name, tools)
    assert APP in box.call("image", "ls").ok().splitlines()[2]
    box.path("root.tar.zst").unlink()
    box.call("image", "rm", "root.tar.zst", images(box)[APP]["id"][7:19]).ok()
    assert stored(box) == []
    box.call("image", "rm", "app:1").refused("there is no image app:1")


def test_a_saved_image_may_link_its_layers_but_not_out(box):
    layer = tar(file("a", "one"))
    config = json.dumps({"rootfs": {"diff_ids": [digest(layer)]}})
    listing = json.dumps([{"Config": "config.json", "Layers": ["2/layer.tar"]}])
    outside = box.top / "outside.tar"
    outside.write_bytes(layer)

    def save(target):
        parts = [file("config.json", config), file("manifest.json", listing)]
        parts += [file("1/layer.tar", layer.decode()), link("2/layer.tar", target)]
        (box.top / "saved.tar").write_bytes(tar(*parts))
        return box.call("image", "import", box.top / "saved.tar")

    save(outside).refused("2/layer.tar", "No such file")
    assert content(layers_of(box, save("../1/layer.tar").ok())) == {"a": "one"}


def test_a_root_with_a_manifest_is_still_a_root(root_box):
    path = root_box.top / "root.tar"
    path.write_bytes(tar(file("manifest.json", "[]"), file("usr/bin/tool")))
    name = root_box.call("image", "import", path).ok()
    assert "usr/bin/tool" in content(layers_of(root_box, name))


def test_tags_choose_among_images(box, tools):
    box.call("image", "import", tools.layout).refused("several images", "base, app")
    box.call("image", "import", f"{tools.layout}:nope").refused("no image 'nope'", "base, app")
    name = box.call("image", "import", f"oci:{tools.layout}:base").ok()
    assert content(layers_of(box, name))["etc/version"] == "base\n"


def test_rm_frees_what_nothing_else_uses(any_box):
    [_, shared] = load(any_box, [file("shared")], [file("one")], name="one")
    [held, _] = load(any_box, [file("shared")], [file("two")], name="two")
    any_box.call("image", "rm", "one").ok()
    assert stored(any_box, "layers") == sorted([shared, held])
    holder = os.open(held, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_SH)
    assert "stay for now" in any_box.call("image", "rm", "two").err
    assert stored(any_box) == [held]
    os.close(holder)
    assert load(any_box, [file("three")]) == stored(any_box, "layers")


def test_a_record_that_cannot_be_read_keeps_every_layer(box):
    kept = load(box, [file("one")], name="one")
    [record] = stored(box, "names")
    record.write_bytes(record.read_bytes().replace(b"format\0" + b"1", b"format\0" + b"2"))
    load(box, [file("two")], name="two")
    assert "another version of hutch" in box.call("image", "ls").err and kept[0].exists()
    box.call("image", "rm", "one", "two").ok()
    assert stored(box) == []


@pytest.mark.parametrize("part", ["manifest", "config", "layer"])
def test_every_digest_is_checked(box, part):
    blobs = Blobs()
    top = blobs.image([file("a")], [file("b")])
    name = {"manifest": top, "config": blobs.config, "layer": blobs.layers[1]}[part]["digest"]
    blobs[name] = blobs[name][:-1] + b" "
    box.call("image", "import", blobs.write(box.top / "bad", a=top)).refused("corrupt", name)
    assert stored(box) == []


@pytest.mark.parametrize(
    "layers, config, cause",
    [
        (1, {"rootfs": {"diff_ids": [digest(b"other")]}}, "corrupt"),
        (1, {"rootfs": {"diff_ids": ["sha256:../../x"]}}, "not a SHA-256 digest"),
        (1, {"rootfs": {}}, "lists 0 layers"),
        (1, {"architecture": "s390x"}, f"for linux/s390x, not linux/{ARCH}"),
        (1, {"env": ["=x"]}, "NAME=VALUE"),
        (1, {"padding": "x" * (4 << 20)}, "from 0 to 4194304"),
        (129, {}, "from 1 to 128"),
        (0, {}, "0 layers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_description_is_refused(root_box, layers, config, cause):
    path = layout(root_box.top / "bad", *[[file("a")]] * layers, **config)
    root_box.call("image", "import", path).refused(cause)
    assert stored(root_box) == []


def test_what_a_sandbox_could_plant_is_refused(box):
    private = box.write("~/private/key").parent
    box.path("root").symlink_to(private)
    box.call("image", "import", "root").refused("could have planted it")
    for path, cause in [("/", "own root"), (box.top, "home folder"), ("~/.local", "state folder")]:
        box.call("image", "import", path).refused(cause)
    path = layout(box.path("layout"), [file("a")])
    shutil.move(path / "blobs", private)
    (path / "blobs").symlink_to(private / "blobs")
    box.call("image", "import", path).refused("No such file")
    (path / "index.json").unlink()
    os.mkfifo(path / "index.json")
    box.call("image", "import", path).refused("index.json is not a file")
    assert stored(box) == []


@pytest.mark.parametrize(
    "words, cause",
    [
        ([], "needs pull, import, ls or rm"),
        (["pul"], "Did you mean 'hutch image pull'"),
        (["pull"], "too few"),
        (["ls", "--platform=linux/arm64"], "unknown option"),
        (["pull", "a", "--platform"], "linux/ARCH"),
        (["pull", "Debian"], "lower-case"),
        (["pull", "Host/debian"], "lower-case"),
        (["pull", "https://a.test/b"], "not a URL"),
        (["pull", "a@sha256:12"], "64 digits"),
        (["pull", "./a"], "spelled as a path"),
        (["import", "missing.tar"], "No such file"),
        (["import", ".", "a@" + digest(b"")], "only a pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_command_line(root_box, words, cause):
    root_box.call("image", *words).refused(cause)


def test_help_and_an_empty_list_write_nothing(box):
    assert "hutch image import" in box.call("image", "pull", "--help").ok()
    assert images(box) == {} and os.listdir(box.home) == []
