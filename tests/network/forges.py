"""A forge on each of NAMES: git http-backend, git LFS, and as much of GitHub's API as gh needs."""

import base64
import json
import shutil
import subprocess
from pathlib import Path

from harness import SECRET, need
from mocks import Authority, Handler, Mocks, Web, pins

NAMES = [
    *["github.com", "api.github.com", "ssh.github.com"],
    *["gitlab.com", "bitbucket.org", "dev.azure.com", "a.test"],
]
PINS = pins(*NAMES)
LFS_TOKEN = "Basic " + base64.b64encode(b"someone:fresh-token-for-lfs").decode()
PULL_REQUEST = "https://github.com/acme/shop/pull/1"
REPOSITORY = {
    "id": "R_1",
    "name": "shop",
    "owner": {"login": "acme"},
    "viewerPermission": "WRITE",
    "defaultBranchRef": {"name": "main"},
}


class ForgeHandler(Handler):
    do_PATCH = do_MKCOL = Handler.answer


class Forge(Web):
    """Has acme/shop and acme/other, as copies of the workspace."""

    def __init__(self, box, authority: Authority):
        super().__init__()
        self.box, self.mocks = box, Mocks(authority)
        self.token, self.users, self.objects = SECRET, [], {}
        self.routes["/"] = self.route
        for port in [80, 443, 8443]:
            self.mocks.tcp(port, lambda peer: ForgeHandler(peer, ("", 0), self), tls=port != 80)
        box.env.update(SSL_CERT_FILE=str(shutil.copy(authority.certificate, box.top)), TOKEN=SECRET)
        box.host("for name in shop other; do git clone -q --bare . ~/acme/$name.git; done").ok()

    def add_http2(self):
        need("node")
        authority, script = self.mocks.authority, Path(__file__).with_name("http2_front.js")
        self.mocks.program("node", script, authority.key, authority.leaf)

    def refs(self, name="shop"):
        command = f"git -C ~/acme/{name}.git for-each-ref --format='%(refname:short)'"
        return self.box.host(command).ok().split()

    def is_authorised(self, handler):
        scheme, _, value = (handler.headers["authorization"] or "").partition(" ")
        if scheme == "Basic":
            user, _, value = base64.b64decode(value).decode().partition(":")
            self.users.append(user)
            value = value or user
        return value == self.token

    def route(self, handler):
        if not self.is_authorised(handler):
            return handler.reply("", 401, WWW_Authenticate='Basic realm="mock"')
        if handler.path == "/graphql":
            return self.serve_graphql(handler)
        if "lfs/" in handler.path:
            return self.serve_lfs(handler)
        if handler.path.lower().startswith("/acme/"):
            return self.serve_git(handler)
        handler.reply("{}", Content_Type="application/json")

    def serve_git(self, handler):
        """Like the forges, it minds neither letter case nor a missing ".git"."""
        path, _, query = handler.path.partition("?")
        env = {
            **self.box.env,
            "GIT_PROJECT_ROOT": str(self.box.home),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": handler.command,
            "PATH_INFO": path.lower(),
            "QUERY_STRING": query,
            "CONTENT_TYPE": handler.headers["content-type"] or "",
            "HTTP_CONTENT_ENCODING": handler.headers["content-encoding"] or "",
        }
        how = {"input": handler.body, "env": env, "capture_output": True, **self.box.as_user()}
        head, _, body = subprocess.run(["git", "http-backend"], **how).stdout.partition(b"\r\n\r\n")
        handler.reply(body, **dict(line.split(": ", 1) for line in head.decode().split("\r\n")))

    def serve_lfs(self, handler):
        """GitLab hands out a fresh token for the transfers, and Gitea repeats the client's."""
        if "/gitlab-lfs/objects/" in handler.path:
            name = handler.path.split("/")[5]
            return handler.reply(self.objects.setdefault(name, handler.body))
        if not handler.path.endswith("/batch"):
            return handler.reply("", 404)
        batch, host = json.loads(handler.body), handler.headers["host"]
        token = LFS_TOKEN if host.startswith("gitlab") else handler.headers["authorization"]
        for one in batch["objects"]:
            href = f"https://{host}/acme/shop.git/gitlab-lfs/objects/{one['oid']}"
            action = {"href": href, "header": {"Authorization": token}}
            one["actions"] = {batch["operation"]: action}
        reply = json.dumps({"objects": batch["objects"]})
        handler.reply(reply, Content_Type="application/vnd.git-lfs+json")

    def serve_graphql(self, handler):
        query, data = handler.body.decode(), {}
        if "createPullRequest" in query:
            data = {"createPullRequest": {"pullRequest": {"id": "PR_1", "url": PULL_REQUEST}}}
        elif "pullRequests(" in query:
            data = {"repository": {"pullRequests": {"nodes": []}}}
        elif "pullRequest(" in query:
            found = {"id": "PR_1", "number": 1, "state": "OPEN", "mergeStateStatus": "CLEAN"}
            data = {"repository": {"pullRequest": found}}
        elif "repository(" in query:
            data = {"repository": REPOSITORY, "repo_000": REPOSITORY}
        handler.reply(json.dumps({"data": data}), Content_Type="application/json")
