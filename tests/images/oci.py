"""Writes images byte by byte, for those that no tool would make; and reads what hutch stored."""

import gzip
import hashlib
import io
import json
import os
import platform
import stat
import tarfile
from pathlib import Path

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
TYPE = "application/vnd.oci.image."


def member(name, kind, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, len(data), 1_000_000_000
    info.mode = 0o755 if kind == tarfile.DIRTYPE else 0o644
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def file(name, text="", **fields):
    return member(name, tarfile.REGTYPE, text.encode(), **fields)


def folder(name, **fields):
    return member(name, tarfile.DIRTYPE, **fields)


def link(name, target):
    return member(name, tarfile.SYMTYPE, linkname=str(target))


def hard(name, target):
    return member(name, tarfile.LNKTYPE, linkname=str(target))


def tar(*members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Blobs(dict):
    def add(self, data, kind):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self[digest(data)] = data
        return {"mediaType": TYPE + kind, "digest": digest(data), "size": len(data)}

    def image(self, *layers, env=(), **config):
        """Each layer is a list of members, or a tar archive. Returns the manifest's descriptor."""
        tars = [layer if isinstance(layer, bytes) else tar(*layer) for layer in layers]
        rootfs = {"type": "layers", "diff_ids": [digest(data) for data in tars]}
        usual = {"os": "linux", "architecture": ARCH, "config": {"Env": list(env)}}
        self.layers = [self.add(gzip.compress(t, mtime=0), "layer.v1.tar+gzip") for t in tars]
        self.config = self.add({**usual, "rootfs": rootfs, **config}, "config.v1+json")
        manifest = {"schemaVersion": 2, "config": self.config, "layers": self.layers}
        return self.add(manifest, "manifest.v1+json")

    def index(self, *entries):
        return self.add({"schemaVersion": 2, "manifests": entries}, "index.v1+json")

    def write(self, path, **tagged):
        (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        for name, data in self.items():
            (path / "blobs/sha256" / name[7:]).write_bytes(data)
        key = "org.opencontainers.image.ref.name"
        entries = [{**entry, "annotations": {key: tag}} for tag, entry in tagged.items()]
        (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": entries}))
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        return path


def layout(path, *layers, **config):
    blobs = Blobs()
    return blobs.write(path, latest=blobs.image(*layers, **config))


def images(box):
    rows = json.loads(box.call("image", "ls", "--json").ok())["images"]
    return {row["name"]: row for row in rows}


def layers_of(box, name):
    return [Path(path) for path in images(box)[name]["layers"]]


def load(box, *layers, name="made"):
    """Imports these layers, and returns their folders, the topmost first."""
    return layers_of(box, box.call("image", "import", layout(box.top / name, *layers), name).ok())


def stored(box, part="*"):
    """All records, layers and drafts."""
    return sorted(box.home.glob(f".local/state/hutch/images/*/{part}/*"))


def merged(layers):
    """Where each path comes from, by the rules of overlayfs."""
    found, names = {}, {name for layer in layers for name in os.listdir(layer)}
    for name in sorted(names):
        paths = [layer / name for layer in layers if os.path.lexists(layer / name)]
        if not stat.S_ISCHR(paths[0].lstat().st_mode):
            found[name] = paths[0]
        folders = []
        for path in paths:
            if not stat.S_ISDIR(path.lstat().st_mode):
                break
            folders.append(path)
            if "user.overlay.opaque" in os.listxattr(path):
                break
        found.update({f"{name}/{inner}": path for inner, path in merged(folders).items()})
    return found


def content(layers):
    def read(path):
        if path.is_symlink():
            return f"-> {os.readlink(path)}"
        return path.read_text(errors="replace") if path.is_file() else None

    return {name: read(path) for name, path in merged(layers).items()}
