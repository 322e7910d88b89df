"""The user's made-up files and environment, laid out afresh for each trial."""

import shutil
import subprocess

from .stage import CERTIFICATE, ELSEWHERE, HOME, SRT_TEMP

PROJECT = HOME / "project"
SECRET = "made-up-secret-value"
AUTHOR = "Made Up"

ENVIRONMENT = {
    "HOME": str(HOME),
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "SHELL": "/bin/bash",
    "TERM": "xterm",
    "TOKEN": SECRET,
}
TRUSTING_MOCK = {"SSL_CERT_FILE": str(CERTIFICATE), "NODE_EXTRA_CA_CERTS": str(CERTIFICATE)}

FILES = {
    HOME / ".gitconfig": f"[user]\nname = {AUTHOR}\nemail = dev@example.test\n",
    HOME / ".bashrc": "",
    HOME / ".toolrc": "made-up\n",
    HOME / ".ssh/id_ed25519": SECRET,
    ELSEWHERE / "private": SECRET,
    PROJECT / ".gitignore": ".env\n",
    PROJECT / ".env": f"KEY={SECRET}\n",
    PROJECT / "Makefile": "hello: hello.c\n",
    PROJECT / "hello.c": "int main(void) { return 0; }\n",
}


def shell(line: str) -> str:
    """Runs in the project, outside any sandbox."""
    return subprocess.check_output(["/bin/sh", "-ec", line], cwd=PROJECT, env=ENVIRONMENT).decode()


def reset() -> None:
    for top in [HOME, ELSEWHERE, SRT_TEMP]:
        # An overlay leaves its work folder closed to its owner.
        subprocess.run(["/bin/chmod", "-R", "u+rwX", top], check=True)
        for entry in top.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
    for path, text in FILES.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    shell("git init -qb main; git add -A; git commit -qm first")
