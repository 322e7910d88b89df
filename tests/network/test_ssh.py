"""--ssh, with OpenSSH's own client, agent and server. Every key is made here."""

import base64
import json
import shutil
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import island
import pytest
from harness import finish, need

PINS = ["--add-host=a.test=127.0.0.1", "--add-host=b.test=127.0.0.1"]
USE = ["--ssh=a.test", *PINS]
LOGIN = f"ssh -o BatchMode=yes {island.SSH_USER}@a.test echo in"
AGENT_INSIDE = "/run/ssh-agent"
SESSION = b"s" * 32
FAILURE, SUCCESS, SIGNATURE = 5, 6, 14

# Sends each list of messages on a connection of its own, and prints the type of its last answer.
CLIENT = """
import json, os, socket
for messages in json.load(open("messages")):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(os.environ["SSH_AUTH_SOCK"])
        answers = agent.makefile("rb")
        for message in map(bytes.fromhex, messages):
            agent.sendall(len(message).to_bytes(4, "big") + message)
            answer = answers.read(int.from_bytes(answers.read(4), "big"))
        print(answer[0])
"""


def strings(*parts):
    return b"".join(struct.pack(">I", len(part)) + part for part in parts)


def keygen(*words, cwd):
    subprocess.run(["/usr/bin/ssh-keygen", "-q", *words], cwd=cwd, env={}, check=True)


@pytest.fixture(scope="module")
def keys(scratch):
    need("ssh", "sshd")
    folder = Path(tempfile.mkdtemp(dir=scratch))
    kinds = {"ecdsa": ["ecdsa", "-b384"], "rsa": ["rsa", "-b1024"]}
    for name in ["host", "other", "authority", "mine", "second", "ecdsa", "rsa"]:
        keygen("-N", "", "-f", name, "-t", *kinds.get(name, ["ed25519"]), cwd=folder)
    return folder


class World:
    """A user whose agent holds the key "mine", and who knows a.test by the key "host"."""

    def __init__(self, box, mocks, keys):
        self.box, self.mocks, self.keys = box, mocks, keys
        self.server = Path(shutil.copytree(keys, box.top / "server"))
        box.host("git init -q --bare ../remote.git").ok()
        shutil.move(box.top / "remote.git", self.server)
        self.know("a.test", "host")
        box.env["SSH_AUTH_SOCK"] = str(box.top / "agent")
        self.agent = box.spawn(["ssh-agent", "-D", "-a", box.top / "agent"], cwd="..")
        self.agent.stdout.readline()
        self.add("mine")

    def public(self, name):
        return " ".join((self.server / f"{name}.pub").read_text().split()[:2])

    def blob(self, name):
        return base64.b64decode(self.public(name).split()[1])

    def know(self, name, key, *more):
        self.box.write("~/.ssh/known_hosts", "\n".join([f"{name} {self.public(key)}", *more, ""]))

    def add(self, name, *options):
        path = self.box.write(f"~/.ssh/{name}", (self.keys / name).read_text(), 0o600)
        finish(self.box.spawn(["ssh-add", "-q", *options, path])).ok()

    def certify(self, name, *options, signer="authority"):
        shutil.copy(self.server / "other.pub", self.server / f"{name}.pub")
        keygen("-s", self.keys / signer, "-Ix", *options, f"{name}.pub", cwd=self.server)
        return self.blob(f"{name}-cert")

    def serve(self, port=22, key="host", *more):
        subprocess.run(["chown", "-R", str(island.ssh_uid()), self.server], check=True)
        settings = [f"HostKey {self.server}/{key}", f"AuthorizedKeysFile {self.server}/mine.pub"]
        settings += ["StrictModes no", "KexAlgorithms curve25519-sha256", *more]
        sshd = ["/usr/sbin/sshd", "-i", "-f/dev/null", *(f"-o{one}" for one in settings)]
        how = {"user": island.ssh_uid(), "env": {}, "cwd": "/"}
        self.mocks.tcp(port, lambda peer: subprocess.run(sshd, stdin=peer, stdout=peer, **how))

    def bind(self, signer="host", shown=None, session=SESSION, forwards=False):
        """What a client sends once that server has signed SESSION. The agent plays the server."""
        self.add(signer)
        with socket.socket(socket.AF_UNIX) as agent:
            agent.connect(self.box.env["SSH_AUTH_SOCK"])
            agent.sendall(strings(sign(self.blob(signer), SESSION)))
            signature = agent.recv(4096)[9:]
        proof = strings(shown or self.blob(signer), session, signature)
        return b"\x1b" + strings(b"session-bind@openssh.com") + proof + bytes([forwards])

    def login(self, session=SESSION, user=b"git", key="mine", host=None, rest=b""):
        method = b"publickey-hostbound-v00@openssh.com" if host else b"publickey"
        data = strings(session) + b"\x32" + strings(user, b"ssh-connection", method) + b"\1"
        data += strings(b"ssh-ed25519", self.blob(key), *([self.blob(host)] if host else []))
        return sign(self.blob(key), data + rest)

    def ask(self, connections, *options):
        """With no options, it asks the user's agent itself."""
        encoded = [[message.hex() for message in messages] for messages in connections]
        self.box.write("messages", json.dumps(encoded))
        done = self.box.python(CLIENT, *options) if options else self.box.host_python(CLIENT)
        return [int(word) for word in done.ok().split()], done.err


def sign(key, data):
    return b"\x0d" + strings(key, data) + bytes(4)


@pytest.fixture
def world(repo, mocks, keys):
    """ssh finds its config by the account's home, and not by $HOME."""
    accounts = Path("/etc/passwd").read_text()
    own = f"tester:*:{repo.uid}:{repo.gid}::{repo.home}:/bin/sh\n"
    island.replace_file(repo.mkdir("../with"), "/etc/passwd", own + accounts)
    yield World(repo, mocks, keys)
    island.replace_file(Path(tempfile.mkdtemp(dir=keys.parent)), "/etc/passwd", accounts)


def test_git_pushes_through_an_alias_and_nothing_private_enters(world, box):
    world.serve(2222)
    world.know("[a.test]:2222", "host", f"secret.test {world.public('other')}")
    config = f"Host forge\nHostName a.test\nPort 2222\nUser {island.SSH_USER}\n"
    config += f"ProxyCommand touch {box.top}/ran\nIdentityFile ~/.ssh/mine\nIdentitiesOnly yes\n"
    box.write("~/.ssh/config", config + "Host secret.test\nUser secret\n")
    box.host("ssh-keygen -H").ok()
    script = f"""git push -q forge:{world.server}/remote.git main &&
        cat ~/.ssh/* /run/hutch/ssh/* && ! test -e {box.top}/agent"""
    done = box.sh(script, "--ssh=forge", *PINS)
    assert "a.test" in done.ok() and "ProxyCommand or ProxyJump stays outside" in done.err
    for word in ["PRIVATE", "touch", "secret", world.public("other")]:
        assert word not in done.out
    assert (world.server / "remote.git/refs/heads/main").exists()
    assert not (box.top / "ran").exists()
    assert "LOGIN a.test:2222" in box.call("log").ok()


def test_a_secret_does_not_lead_a_lent_hosts_remotes_to_https(world, box):
    box.env["TOKEN"] = "made-up-token-of-some-length"
    script = "git ls-remote --get-url git@a.test:o/r"
    assert box.sh(script, *USE, "--secret=TOKEN@a.test").ok().strip() == "git@a.test:o/r"
    assert box.sh(script, "--secret=TOKEN@a.test").ok().strip() == "https://a.test/o/r"


def test_another_server_gets_no_login_though_it_is_allowed(world, box):
    world.serve(22, "other")
    world.know("a.test", "host", f"b.test {world.public('other')}")
    login = f"ssh -o BatchMode=yes -o StrictHostKeyChecking=no {island.SSH_USER}@b.test echo in"
    done = box.sh(login, *USE, "--allow=b.test:22")
    assert done.code == 255 and "the server is none that --ssh names" in done.err
    assert box.sh(login, *USE, "--ssh=b.test").ok() == "in"


@pytest.mark.parametrize("key", ["ecdsa", "rsa", "certificate"])
def test_each_kind_of_host_key(world, box, key):
    if key == "certificate":
        world.certify("good", "-h", "-na.test")
        world.know("@cert-authority *.test", "authority")
        world.serve(2222, "other", f"HostCertificate {world.server}/good-cert.pub")
    else:
        world.know("a.test", key)
        world.serve(2222, key)
    assert box.sh(LOGIN, "--ssh=a.test:2222", *PINS).ok() == "in"


def test_a_key_that_the_agent_keeps_to_that_host_works_and_is_not_forwarded(world, box):
    world.serve()
    world.add("mine", "-h", "a.test")
    done = box.sh(LOGIN.replace("ssh", "ssh -A", 1) + "'; ssh-add -l'", *USE)
    assert done.out == "in\n" and done.code != 0 and "never forwarded" in done.err


def test_only_a_login_to_the_bound_session_is_signed(world, box):
    world.add("second")
    box.write("~/.ssh/config", "IdentityFile %d/.ssh/mine\nIdentitiesOnly yes\n")
    bind, login, mine = world.bind(), world.login, world.blob("mine")
    other = b"t" * 32
    good = [[bind, login()], [bind, login(host="host")]]
    bad = [
        [login()],
        [login(b"")],
        [world.bind("other"), login()],
        [world.bind("other", shown=world.blob("host")), login()],
        [world.bind(session=other), login(other)],
        [world.bind(forwards=True), login()],
        [world.bind(forwards=True), bind, login()],
        [bind, login(other)],
        [bind, login(host="other")],
        [bind, login(rest=b"x")],
        [bind, login(user=b"root")],
        [bind, login(key="second")],
        [bind, sign(mine, b"anything")],
        [sign(mine, b"SSHSIG" + strings(b"git", b"", b"sha512", bytes(64)))],
    ]
    answers, told = world.ask(good + bad, "--ssh=git@a.test")
    assert answers == [SIGNATURE] * len(good) + [FAILURE] * len(bad)
    assert "blocked a.test:22: the login is for another user" in told
    assert world.ask(bad)[0] == [SIGNATURE] * len(bad)


def test_only_a_valid_certificate_stands_for_the_host(world):
    certificates = [
        world.certify("good", "-h", "-nx.test,a.test"),
        world.certify("named", "-h", "-nb.test"),
        world.certify("expired", "-h", "-na.test", "-V20200101:20200102"),
        world.certify("of-user", "-na.test", "-Oclear"),
        world.certify("foreign", "-h", "-na.test", signer="second"),
    ]
    certificates.append(certificates[1].replace(b"b.test", b"a.test"))
    logins = [[world.bind("other", shown=one), world.login()] for one in certificates]
    world.know("@cert-authority *.test", "authority")
    assert world.ask(logins, *USE)[0] == [SIGNATURE] + [FAILURE] * 5
    world.know("@cert-authority *.test", "authority", f"@revoked * {world.public('other')}")
    assert world.ask(logins[:1], *USE)[0] == [FAILURE]


def test_the_agent_cannot_be_changed_and_bad_messages_do_no_harm(world, box):
    script = """
        ssh-keygen -qN '' -t ed25519 -f ./key
        for words in ./key -D; do ssh-add -q $words && echo changed; done
        python3 -c 'import os, socket
agent = socket.socket(socket.AF_UNIX); agent.connect(os.environ["SSH_AUTH_SOCK"])
agent.send(b"\\xff" * 4); assert agent.recv(1) == b""' && ssh-add -L
    """
    done = box.sh(script, *USE)
    assert done.ok() == box.host("ssh-add -L").ok() and world.public("mine") in done.out
    assert "can't be added, removed or locked" in done.err and "more than 256 KiB" in done.err
    others = [[b""], [b"\x1b" + strings(b"query")], [b"\x16" + strings(b"password")]]
    assert world.ask(others, *USE)[0] == [FAILURE] * 3
    assert world.ask(others[2:])[0] == [SUCCESS]


def sign_with(world, value):
    settings = f"[gpg]\nformat=ssh\n[user]\nsigningkey={value}\n[commit]\ngpgsign\n[tag]\ngpgsign=1"
    world.box.write("~/.gitconfig", world.box.read("~/.gitconfig") + settings)


@pytest.mark.parametrize("form", ["literal", "public", "private"])
def test_commits_and_tags_are_signed(world, box, form):
    key = "rsa" if form == "public" else "mine"
    world.add(key)
    box.write("~/key.pub", f"\ufeff{world.public(key)} me\r\n")
    forms = {"literal": f"key::{world.public(key)}", "public": "~/key.pub"}
    sign_with(world, forms.get(form, "~/.ssh/mine"))
    box.write("signers", f"test@example.org {world.public(key)}\n")
    git = "git -c gpg.ssh.allowedSignersFile=signers"
    verify = f"{git} verify-commit HEAD && {git} verify-tag v1"
    script = "git commit -q --allow-empty -m two && git tag -m one v1"
    shown = box.sh(f"{script} && {verify} && cat ~/.ssh/* /run/hutch/ssh/*.pub", *USE).ok()
    assert shown.endswith(world.public(key)) and "PRIVATE" not in shown
    box.host(verify).ok()
    assert box.call("log").ok().count("SIGN ssh-agent") == 2


def test_nothing_but_a_commit_or_tag_is_signed_and_by_no_other_key(world, box):
    world.add("second")
    sign_with(world, "~/.ssh/mine")
    for name in ["mine", "second"]:
        box.write(f"{name}.pub", world.public(name))
    box.write("push", "certificate version 0.1\npusher me\n\n")
    script = """
        program=$(git config gpg.ssh.program || echo ssh-keygen)
        git cat-file commit HEAD >commit
        $program -Y sign -n git -f mine.pub push
        $program -Y sign -n git -f second.pub commit
        ssh-keygen -Y sign -n git -f mine.pub file
        ls *.sig
    """
    done = box.sh(script, *USE)
    assert done.out == "" and "is no commit or tag" in done.err
    assert "only the user.signingkey" in done.err and "a bare hash" in done.err
    assert box.host(script).ok().split() == ["commit.sig", "file.sig", "push.sig"]

    box.host("git config user.signingkey ~/.ssh/second").ok()
    done = box.sh("git commit -q --allow-empty -m two", *USE)
    assert done.code != 0 and "is set in the repository" in done.err
    box.sh("true", "--sign").refused("is set in the repository")


def test_a_branch_with_another_key_is_never_signed_with_the_first(world, box):
    sign_with(world, "~/.ssh/mine")
    box.write("~/oss", f"[user]\nsigningkey=key::{world.public('second')}\n")
    box.host("git config --global 'includeIf.onbranch:oss/**.path' oss").ok()
    commit = "git commit -q --allow-empty -m two"
    done = box.sh(f"{commit} && git switch -qc oss/a && ! {commit}", "--sign")
    assert done.code == 0 and "chooses another signing key" in done.err
    done = box.sh(commit, "--sign")
    assert "agent did not sign" in done.err and "could not reach" not in done.err


def test_sign_goes_with_push_and_logs_in_nowhere(world, box):
    box.sh("true", "--sign").refused("gpg.format = ssh")
    sign_with(world, "~/.ssh/mine")
    box.write("~/signers", f"test@example.org {world.public('mine')}\n")
    box.host("git config --global gpg.ssh.allowedSignersFile '~/signers'").ok()
    script = "git commit -q --allow-empty -m two && git verify-commit HEAD"
    box.sh(script, "--sign", "--allow=a.test", "--push=a.test/o/r", *PINS).ok()
    box.host("git verify-commit HEAD").ok()
    login = [[world.bind(), world.login()]]
    assert world.ask(login, *USE)[0] == [SIGNATURE]
    assert world.ask(login, "--sign", f"--env=SSH_AUTH_SOCK={AGENT_INSIDE}")[0] == [FAILURE]


def test_a_lasting_sandbox_keeps_it_through_an_update_and_tells_of_a_lost_agent(world, box):
    world.serve()
    sign_with(world, "~/.ssh/mine")
    box.create(*USE)
    box.call("update", "dev", "--allow=b.test").ok()
    script = f"{LOGIN} && git commit -q --allow-empty -m two && git cat-file commit HEAD"
    assert "BEGIN SSH SIGNATURE" in box.exec(script).ok()
    box.call("update", "dev", "--ssh=b.test").refused("can't be changed while the sandbox runs")
    world.agent.terminate()
    world.agent.wait()
    done = box.exec("ssh-add -l")
    assert done.code != 0 and "could not reach ssh-agent" in done.err


def test_in_an_image_and_with_sudo(world, box, small_root):
    sign_with(world, "~/.ssh/mine")
    box.host("git cat-file commit HEAD >commit").ok()
    command = "/run/hutch/ssh/hutch-ssh-sign -Y sign -n git -f /run/hutch/ssh/signing.pub commit"
    script = f"{command} && rm commit.sig && sudo {command} && grep a.test ~/.ssh/config"
    assert "a.test" in box.sh(script, *USE, f"--image={small_root}", "--sudo").ok()
    box.host("ssh-keygen -Y check-novalidate -n git -s commit.sig <commit").ok()


def test_what_a_sandbox_can_write_decides_nothing(world, box):
    box.write("more", f'Match exec "touch {box.top}/ran"\n')
    box.write("~/.ssh/config", f"Include {box.workspace}/more\n")
    box.sh("true", *USE).refused("more, which a sandbox could change")
    assert not (box.top / "ran").exists()
    box.host("ssh -G a.test && test -e ../ran").ok()

    box.write("known", box.read("~/.ssh/known_hosts"))
    box.write("~/.ssh/config", f"UserKnownHostsFile {box.workspace}/known\n")
    box.sh("true", *USE).refused("known, which a sandbox could change")
    box.write("key.pub", world.public("mine"))
    box.write("~/.ssh/config", f"IdentityFile {box.workspace}/key\nIdentitiesOnly yes\n")
    box.sh("true", *USE).refused("no IdentityFile outside the project")
    box.write("~/.ssh/config", "")
    box.sh("true", *USE, f"--read={box.top}").refused("lies in a shared folder")


def test_each_failure_names_its_cause(world, box):
    for typed in ["-oProxyCommand=x", "a.test;id", "*.test", "a.test:0", "git@a.test:x/y.git"]:
        box.sh("true", f"--ssh={typed}").refused("write [USER@]HOST[:PORT]")
    for tier in ["gvisor", "vm", "wasm", "landlock"]:
        box.sh("true", *USE, f"--isolation={tier}").refused("can't honour --ssh")
    box.sh("true", "--ssh=b.test").refused("known_hosts has no key for b.test:22")
    box.sh("true", "--ssh=localhost").refused("--host-port 22")
    limited = ["--allow=a.test", "--push=a.test/o/r"]
    box.sh("true", *USE, *limited).refused("--push can't check what goes over ssh")
    box.host("ssh-add -qD").ok()
    assert "add one with ssh-add" in box.sh("ssh-add -l", *USE).err

    agent = box.env.pop("SSH_AUTH_SOCK")
    box.sh("true", *USE).refused("there is no ssh-agent")
    for config, cause in [
        (f"IdentityAgent {agent}.gone", "cannot reach your ssh-agent"),
        ("Nonsense yes", "Bad configuration option"),
        ("RevokedHostKeys /x", "RevokedHostKeys"),
    ]:
        box.write("~/.ssh/config", config)
        box.sh("true", *USE).refused(cause)
    box.write("~/.ssh/config", f"IdentityAgent {agent}")
    box.sh("true", *USE).ok()
    world.know("a.test", "host", f"@revoked * {world.public('host')}")
    box.sh("true", *USE).refused("that isn't revoked")
