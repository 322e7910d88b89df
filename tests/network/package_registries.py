"""Mocks of npm's registry and of PyPI, whose packages have ages."""

import base64
import email.utils
import gzip
import hashlib
import html
import io
import json
import posixpath
import re
import shutil
import tarfile
import time
import urllib.parse
import zipfile
from pathlib import Path

import pytest
from mocks import pins

NPM, YARN, PYPI, FILES = HOSTS = [
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "pypi.org",
    "files.pythonhosted.org",
]
PINS = pins(*HOSTS)
ABBREVIATED = "application/vnd.npm.install-v1+json"
SIMPLE_JSON = "application/vnd.pypi.simple.v1+json"
DAY_S = 86400


def find_client(name):
    """Options that bring a program of ours inside, wherever it is installed."""
    if not (found := shutil.which(name)):
        pytest.skip(f"needs {name}")
    prefix = Path(found).parent.parent
    grant = [] if prefix in [Path("/usr"), Path("/")] else [f"--read={prefix}"]
    return [*grant, f"--env=PATH={Path(found).parent}:/usr/bin:/bin"]


def iso(days):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(time.time() - days * DAY_S))


def tar(files, mode="w:gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Registries:
    def __init__(self, web):
        self.files, self.packuments, self.projects = {}, {}, {}
        self.web, web.routes["/"] = web, self.serve

    def npm(self, name, ages, more=None, **tags):
        """`ages` has the days since each version was published. The last is the latest."""
        versions = {}
        for version, days in ages.items():
            manifest = {"name": name, "version": version, **(more or {})}
            code = f"console.log('{version}')"
            data = tar({"package/package.json": json.dumps(manifest), "package/index.js": code})
            path = f"/{name}/-/{posixpath.basename(name)}-{version}.tgz"
            self.files[path] = data, days
            digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
            dist = {"tarball": f"https://{NPM}{path}", "integrity": f"sha512-{digest}"}
            versions[version] = {**manifest, "dist": dist}
        times = {version: iso(days) for version, days in ages.items()}
        self.packuments[name] = {
            "name": name,
            "dist-tags": {"latest": list(ages)[-1], **tags},
            "versions": versions,
            "time": {"created": min(times.values()), "modified": max(times.values()), **times},
        }
        return self.packuments[name]

    def wheel(self, name, version, days, tag="py3", **more):
        """Returns its path."""
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        info = f"{name}-{version}.dist-info"
        data = zipped({
            f"{name}.py": f"print('{version}')",
            f"{info}/METADATA": metadata,
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            f"{info}/RECORD": "",
        })  # fmt: skip
        filename = f"{name}-{version}-{tag}-none-any.whl"
        digest = hashlib.blake2b(data, digest_size=32).hexdigest()
        path = f"/packages/{digest[:2]}/{digest[2:4]}/{digest[4:]}/{filename}"
        self.files[path], self.files[f"{path}.metadata"] = (data, days), (metadata.encode(), days)
        self.projects.setdefault(name, {}).setdefault(version, []).append({
            "core-metadata": {"sha256": sha256(metadata.encode())},
            "filename": filename,
            "hashes": {"sha256": sha256(data)},
            "requires-python": ">=3",
            "size": len(data),
            "upload-time": iso(days),
            "url": f"https://{FILES}{path}",
            "yanked": False,
            **more,
        })  # fmt: skip
        return path

    def serve(self, handler):
        """It is lenient about paths, and about the method for a file."""
        path = urllib.parse.unquote(handler.path.split("?")[0]).split(";")[0]
        path = "/" + posixpath.normpath(path).lstrip("/")
        if path in self.files:
            return send_file(handler, *self.files[path])
        if path.startswith("/-/npm/v1/security/") or handler.command not in ["GET", "HEAD"]:
            return send(handler, {})
        serve = self.serve_pypi if handler.headers["host"] == PYPI else self.serve_npm
        try:
            serve(handler, path)
        except (KeyError, TypeError):
            send(handler, {"error": "Not found"}, status=404)

    def serve_npm(self, handler, path):
        name, version = re.fullmatch(r"/((?:@[^/]+/)?[^/]+)/?(.*)", path).groups()
        whole = self.packuments[name]
        if version:
            return send(handler, whole["versions"][whole["dist-tags"].get(version, version)])
        if ABBREVIATED not in (handler.headers["accept"] or ""):
            return send(handler, whole)
        short = {key: whole[key] for key in ["name", "dist-tags", "versions"]}
        send(handler, {**short, "modified": whole["time"]["modified"]}, ABBREVIATED)

    def serve_pypi(self, handler, path):
        api, name, *rest = path[1:].split("/")
        releases = self.projects[name]
        files = [file for release in releases.values() for file in release]
        if api == "pypi":
            return send(handler, describe(name, releases, rest[0] if rest[1:] else None))
        if SIMPLE_JSON not in (handler.headers["accept"] or ""):
            links = (f'<a href="{f["url"]}">{html.escape(f["filename"])}</a>' for f in files)
            return send(handler, "".join(links).encode(), "text/html")
        meta = {"api-version": "1.4"}
        index = {"files": files, "meta": meta, "name": name, "versions": list(releases)}
        send(handler, index, SIMPLE_JSON)


def describe(name, releases, asked):
    keys = {"upload-time": "upload_time_iso_8601", "requires-python": "requires_python"}
    releases = {
        version: [{keys.get(key, key): file[key] for key in file} for file in files]
        for version, files in releases.items()
    }
    version = asked or list(releases)[-1]
    info = {"name": name, "version": version, "requires_dist": [f"only-for-{version}"]}
    return {"info": info, "urls": releases[version], **({} if asked else {"releases": releases})}


def send(handler, document, kind="application/json", status=200):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    headers = {"Content_Type": kind, "ETag": '"tag"', "Cache_Control": "public, max-age=300"}
    if handler.headers["if-none-match"]:
        return handler.reply("", 304, **headers)
    if "gzip" in (handler.headers["accept-encoding"] or ""):
        body, headers["Content_Encoding"] = gzip.compress(body, 1), "gzip"
    handler.reply(body, status, **headers)


def send_file(handler, data, days):
    headers = {"Content_Type": "application/octet-stream"}
    if days is not None:
        headers["Last_Modified"] = email.utils.formatdate(time.time() - days * DAY_S, usegmt=True)
    if not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", handler.headers["range"] or "")):
        return handler.reply(data, **headers)
    first, last = map(int, span.groups())
    headers["Content_Range"] = f"bytes {first}-{last}/{len(data)}"
    handler.reply(data[first : last + 1], 206, **headers)
