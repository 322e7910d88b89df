"""What the members of a layer become on disk."""

import os
import random
import stat
import tarfile
from pathlib import Path

import pytest
from harness import wait_until
from oci import (
    Blobs,
    content,
    file,
    folder,
    hard,
    layers_of,
    layout,
    link,
    load,
    member,
    merged,
    stored,
    tar,
)


def owner(path, layer):
    """As the image has it, whether it is kept on disk or noted."""
    if layer.parent.parent.name == "own":
        noted = "user.hutch.owner" in os.listxattr(path)
        return os.getxattr(path, "user.hutch.owner").decode() if noted else "0:0"
    uid, gid = map(int, layer.parent.parent.name.split("."))
    return f"{path.lstat().st_uid - uid}:{path.lstat().st_gid - gid}"


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def test_owners_modes_and_times_are_kept_but_no_privilege(any_box):
    keys = ["user.note", "user.overlay.opaque", "user.hutch.owner", "trusted.x", "security.x"]
    xattrs = {f"SCHILY.xattr.{key}": "y" for key in keys}
    members = [
        folder("shut", mode=0, uid=5, gid=6),
        file("shut/file", "kept", mode=0, uid=7, gid=8),
        folder("shared", mode=0o3775, gid=50, pax_headers=xattrs),
        file("shared/setuid", mode=0o6755),
        file("far", uid=70000),
        member("device", tarfile.CHRTYPE, devmajor=1, devminor=3),
        hard("device-too", "device"),
        member("fifo", tarfile.FIFOTYPE),
        file("na\u0308me-é-\udcff"),
    ]
    [layer] = load(any_box, members)
    names = ["far", "fifo", "na\u0308me-é-\udcff", "shared", "shut"]
    assert sorted(os.listdir(layer)) == names
    assert (mode(layer), owner(layer, layer)) == (0o755, "0:0")
    assert (mode(layer / "shut"), owner(layer / "shut", layer)) == (0, "5:6")
    assert (mode(layer / "shut/file"), owner(layer / "shut/file", layer)) == (0, "7:8")
    assert (mode(layer / "shared"), owner(layer / "shared", layer)) == (0o3775, "0:50")
    assert (mode(layer / "shared/setuid"), owner(layer / "shared/setuid", layer)) == (0o755, "0:0")
    assert owner(layer / "far", layer) == "65534:0"
    assert set(os.listxattr(layer / "shared")) - {"user.hutch.owner"} == {"user.note"}
    assert {(layer / name).stat().st_mtime for name in ["shut", "far"]} == {1_000_000_000}
    any_box.call("image", "rm", "made").ok()
    assert stored(any_box) == []


def test_a_layer_may_lack_its_padding_or_be_empty(box):
    blobs = Blobs()
    unpadded = tar(file("a", "one"), file("b", "two"))[: 3 * 512 + 3]
    blobs.image(unpadded, b"", b"")
    layers = [*blobs.layers[:2], blobs.add(b"", "layer.v1.tar")]
    manifest = {"schemaVersion": 2, "config": blobs.config, "layers": layers}
    path = blobs.write(box.top / "made", latest=blobs.add(manifest, "manifest.v1+json"))
    name = box.call("image", "import", path, "made").ok()
    assert content(layers_of(box, name)) == {"a": "one", "b": "two"}


def test_whiteouts_hide_only_what_is_below(any_box):
    names = ["a/1", "b/1", "c/1", "d/1", "e/1", "gone", "kept"]
    upper = [
        *[file("a/2"), file("a/.wh..wh..opq")],
        *[file(".wh.b"), folder("b"), file("b/2")],
        *[folder("c"), file("c/2"), file(".wh.c")],
        *[file("d"), folder("d")],
        *[file(".wh.e"), file("e/2")],
        *[file(".wh.gone"), file("kept", "new"), file(".wh.kept")],
        *[file("f/.wh.never"), file(".wh..wh.plnk/1")],
    ]
    layers = load(any_box, [file(name) for name in names], upper)
    folders = dict.fromkeys("abcdef")
    assert content(layers) == {**folders, "a/2": "", "b/2": "", "c/2": "", "e/2": "", "kept": "new"}
    assert (layers[0] / "gone").lstat().st_rdev == 0 and os.listdir(layers[0] / "f") == []


def test_an_opaque_root_drops_the_layers_below(box):
    layers = load(box, [file("old")], [file(".wh..wh..opq"), file("new")])
    assert content(layers) == {"new": ""} and stored(box, "layers") == layers


def test_a_layer_builds_on_the_folders_links_and_files_below(any_box):
    lower = [
        folder("home", mode=0o750, uid=9, gid=9),
        *[folder("usr"), folder("usr/lib"), link("lib", "usr/lib"), link("usr/up", "../../home")],
        file("usr/tool", "tool", mode=0o711, uid=3),
    ]
    upper = [file("lib/so"), file("usr/up/rc"), file("new/deep/file"), hard("again", "/usr/tool")]
    layers = load(any_box, lower, upper)
    top, seen = layers[0], content(layers)
    assert (seen["lib"], seen["usr/lib/so"], seen["home/rc"]) == ("-> usr/lib", "", "")
    assert (mode(top / "home"), owner(top / "home", top)) == (0o750, "9:9")
    assert (mode(top / "new/deep"), owner(top / "new/deep", top)) == (0o755, "0:0")
    assert (seen["again"], mode(top / "again"), owner(top / "again", top)) == ("tool", 0o711, "3:0")
    assert (top / "again").samefile(top / "usr/tool")


def test_a_layer_is_shared_unless_it_leans_on_those_below(box):
    whole, leaning = [folder("opt"), file("opt/a")], [file("lib/so")]
    one = load(box, [folder("usr"), link("lib", "usr")], whole, leaning, name="one")
    two = load(box, [folder("lib")], whole, leaning, name="two")
    assert one[1] == two[1] and one[0] != two[0]
    assert "usr/so" in content(one) and "lib/so" in content(two)


def test_the_same_layer_twice_is_stacked_once(box):
    again = [file("file", "first"), file("file", "again")]
    layers = load(box, again, [file("file", "between"), file("other")], again, [], [])
    assert len(set(layers)) == len(layers) == 3
    assert content(layers) == {"file": "again", "other": ""}


def test_no_link_leads_out(any_box):
    outside = any_box.write("outside/file", "untouched")
    inside = str(outside.parent)[1:]
    lower = [link("absolute", outside.parent), link("climbs", "../" * 20 + inside)]
    upper = [
        *[file("absolute/a"), file("climbs/b"), file("absolute/.wh.file"), file(f"/{inside}/c")],
        *[link("swap", outside), file("swap", "written", mode=0o777)],
        *[link("twin", outside), hard("twin-too", "twin")],
    ]
    seen = content(load(any_box, lower, upper))
    assert {f"{inside}/{name}" for name in "abc"} <= set(seen)
    assert (seen["swap"], seen["twin-too"]) == ("written", f"-> {outside}")
    for target in [outside, "absolute/file"]:
        path = layout(any_box.top / "thief", lower, [hard("stolen", target)])
        any_box.call("image", "import", path).refused("stolen", "not a file of the image")
    assert os.listdir(outside.parent) == ["file"] and outside.read_text() == "untouched"
    assert (mode(outside), outside.stat().st_nlink) == (0o644, 1)


def claims(size):
    info, _ = file("huge")
    info.size = size
    return info.tobuf()


@pytest.mark.parametrize(
    "layer, cause",
    [
        ([file("a/../../b")], "'..'"),
        ([hard("a", "../b")], "'..'"),
        ([file("a/.wh...")], "names no file"),
        ([file(".wh.a/b")], "beneath a whiteout"),
        ([file("a"), file("a/b")], "Not a directory"),
        ([link("a", "a"), file("a/b")], "Too many levels"),
        ([folder("a"), hard("b", "a")], "not a file of the image"),
        ([file("a/" * 300 + "b")], "over 256 parts"),
        ([file(("a" * 200 + "/") * 21)], "over 4000 bytes"),
        ([file("a" * 256)], "over 255 bytes"),
        ([file("\033[2J/..")], "\\x1b[2J"),
        (claims(65 << 30), "over 64 GiB"),
        (tar(file("a", "x" * 5000))[:2000], "damaged"),
        (tar(file("a", "one"))[: 512 + 2], "damaged"),
        (b"no archive at all" * 100, "not a tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_layer_is_refused_and_leaves_nothing(root_box, layer, cause):
    path = layout(root_box.top / "bad", [file("good")], layer)
    root_box.call("image", "import", path).refused("layer 2", cause)
    assert stored(root_box) == []


def descendants(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [found for child in children for found in [child, *descendants(child)]]


def test_the_unpacker_is_confined(any_box):
    """Its progress line goes to a full pipe, which holds it still at its first read."""
    read_fd, write_fd = os.pipe2(os.O_NONBLOCK)
    os.write(write_fd, bytes(1 << 20))
    os.set_blocking(write_fd, True)
    argv = [any_box.hutch, "image", "import", layout(any_box.top / "image", [file("a")])]
    process = any_box.spawn(argv, stderr=write_fd, env={**any_box.env, "KEY": "made-up-key"})
    found = []

    def is_held():
        try:
            found[:] = [Path("/proc", pid) for pid in descendants(process.pid)[-1:]]
            return any("pipe_write" in (proc / "wchan").read_text() for proc in found)
        except (FileNotFoundError, ProcessLookupError):
            return False

    wait_until(is_held)
    [proc] = found
    assert os.listdir(proc / "root") == os.listdir(proc / "cwd") == []
    for kind in ["net", "pid", "mnt", "user", "ipc"]:
        assert os.readlink(proc / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}")
    status = (proc / "status").read_text()
    assert "CapPrm:\t000000000000001b" in status and "NoNewPrivs:\t1" in status
    assert b"made-up-key" not in (proc / "environ").read_bytes()
    assert len(os.listdir(proc / "fd")) == 3
    os.close(read_fd)
    os.close(write_fd)
    assert process.wait() == 0


def random_layer(chance, tree):
    """Changes `tree`, a map from paths to whether each is a folder, as a build step might."""
    members, touched = [], set()
    for _ in range(8):
        parent = chance.choice(["", *(f"{path}/" for path in sorted(tree) if tree[path])])
        name = chance.choice("abc")
        kind = chance.choice(["file", "folder", "folder", "gone", "link"])
        path = parent + name
        if any(f"{other}/".startswith(f"{path}/") for other in touched):
            continue
        touched.add(path)
        if kind != "folder" or not tree.get(path):
            for other in [other for other in tree if f"{other}/".startswith(f"{path}/")]:
                del tree[other]
        if kind == "gone":
            members.append(file(f"{parent}.wh.{name}"))
            continue
        tree[path] = kind == "folder"
        bits = 0o700 | chance.randrange(0o100)
        made = {"file": file(path, str(chance.random()), mode=bits), "link": link(path, "x")}
        members.append(made.get(kind, folder(path, mode=bits)))
        if kind == "folder" and chance.random() < 0.3:
            members.append(file(f"{path}/.wh..wh..opq"))
            for other in [other for other in tree if other.startswith(f"{path}/")]:
                del tree[other]
    return members


@pytest.mark.parametrize("seed", range(6))
def test_random_layers_stack_up_as_umoci_unpacks_them(root_box, tools, seed):
    chance, tree = random.Random(seed), {}
    layers = load(root_box, *[random_layer(chance, tree) for _ in range(6)])
    tools.sh(f"cd {root_box.top} && umoci raw unpack --image made:latest expected")
    expected = [root_box.top / "expected"]
    assert content(layers) == content(expected) and set(content(layers)) == set(tree)
    modes = [{name: mode(path) for name, path in merged(x).items()} for x in [layers, expected]]
    assert modes[0] == modes[1]
