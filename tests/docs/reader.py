"""Someone who types a page's examples at a terminal, with a mock for each host that they name."""

import os
import re
import shutil

from mocks import Authority, Mocks
from pages import TOP, matches
from terminal import Terminal

HOSTS = [
    "api.anthropic.com",
    "platform.claude.com",
    "cdn.jsdelivr.net",
    "api.github.com",
    "pypi.org",
    "files.pythonhosted.org",
    "deb.debian.org",
    "security.debian.org",
    "example.org",
]
KEY = "made-up-key"

SHOWN_HOME = "/home/me"

# These come of the pins to the mocks, or of the host that runs the tests.
LOCAL_NOTICE = re.compile(
    r"^hutch: (--add-host opens nothing|overlayfs can't serve|this kernel has no usable).*\n", re.M
)
COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Reader:
    def __init__(self, box):
        self.box = box
        authority = Authority(box.top / "authority", HOSTS)
        self.mocks = Mocks(authority)
        self.web = self.mocks.web()
        box.env |= {
            "SSL_CERT_FILE": shutil.copy(authority.certificate, box.top),
            "PYTHONPATH": str(shutil.copytree(TOP / "python/hutch", box.top / "py/hutch").parent),
            "ANTHROPIC_API_KEY": KEY,
            "GITHUB_TOKEN": KEY,
            "PAGER": "cat",
        }
        box.write("~/.gitconfig", "[user]\nname = Me\nemail = me@example.org\n")
        pins = "".join(f"  {host}: 127.0.0.1\n" for host in HOSTS)
        box.write("~/.config/hutch/hutch.yaml", f"add-host:\n{pins}")
        box.write("~/.local/bin/claude", (TOP / "tests/docs/agent").read_text(), 0o755)
        self.terminal = Terminal(box)
        self.type("PS2=; PATH=~/.local/bin:$PATH; cd")

    def close(self):
        self.mocks.close()
        os.close(self.terminal.master)
        os.close(self.terminal.far)

    def type(self, command):
        """Returns the exit status, and what the terminal showed."""
        for line in command.splitlines():
            self.terminal.run(line)
        shown = self.terminal.expect("prompt> ")
        self.terminal.run("echo $?")
        status = int(self.terminal.expect("prompt> "))
        shown = COLOUR.sub("", shown).replace("\r", "").replace(str(self.box.home), SHOWN_HOME)
        return status, LOCAL_NOTICE.sub("", shown)

    def follow(self, steps):
        """Returns what went otherwise than the page says."""
        surprises = []
        for step in steps:
            status, printed = self.type(step.command)
            print(f"$ {step.command}\n{printed}", end="")
            if status != step.status:
                surprises.append(f"$ {step.command}\nexits {status}")
            elif step.output is not None and not matches(step.output, printed):
                surprises.append(f"$ {step.command}\n{printed}")
        return surprises
