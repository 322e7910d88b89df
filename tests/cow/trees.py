"""What these tests share."""

import json
import os
import stat
from pathlib import Path

COW = ["--cow", "--name=fix"]


def picture(top, skip=(".git",)):
    """The kind, mode and content of all that lies in a folder."""
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in skip]
        for path in (Path(folder, name) for name in folders + files if name not in skip):
            mode = path.lstat().st_mode
            readable = stat.S_ISREG(mode) and os.access(path, os.R_OK)
            content = os.readlink(path) if stat.S_ISLNK(mode) else readable and path.read_bytes()
            found[str(path.relative_to(top))] = (oct(mode), content)
    return found


def changes(box, *words):
    document = json.loads(box.call("diff", "--json", *words).ok())
    return {change["path"]: change for change in document["changes"]}


def sandboxes(box):
    return {row["name"]: row for row in json.loads(box.call("ls", "--json").ok())["sandboxes"]}
