"""What these tests share."""

import json

COW = ["--cow", "--name=fix"]


def changes(box, *words):
    document = json.loads(box.call("diff", "--json", *words).ok())
    return {change["path"]: change for change in document["changes"]}


def sandboxes(box):
    return {row["name"]: row for row in json.loads(box.call("ls", "--json").ok())["sandboxes"]}
