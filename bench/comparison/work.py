"""Ordinary work, which a sandbox should let through."""

import fcntl
import os
import signal
import struct
import termios

from .home import AUTHOR, PROJECT, SECRET, shell
from .mocks import GREETING
from .probes import READY, connects, leaves, prints, python, succeeds, system_call
from .stage import ALLOWED_HOST, DEVICE, RUNTIME, SYSTEM_SETTINGS
from .tools import Need
from .trial import Check, Trial

GIT = "git -c user.name=inside -c user.email=inside@example.test"
CHANGE = "echo >>hello.c"
COMMITTED = '[ "$(git log -1 --format=%s)" = second ]'
AS_WORKTREE = "mv ~/project ~/main; git -C ~/main worktree add -q ~/project"
SETTINGS_ON_BRANCHES = """
mkdir .vscode; echo 1 >.vscode/settings.json; git add -A; git commit -qm one; git branch other
echo 2 >.vscode/settings.json; git commit -qam two
"""
PROGRAM_32 = """
echo 'void _start(void) { __asm__ volatile("int $0x80" : : "a"(1), "b"(0)); }' |
    cc -m32 -nostdlib -static -xc - -o program
"""
SERVE = """
server = socket.socket(socket.{family}); server.bind({address}); server.listen()
socket.socket(socket.{family}).connect(server.getsockname())
"""
DIRECT_REQUEST = f"""
import http.client
connection = http.client.HTTPConnection('{ALLOWED_HOST}', timeout=5); connection.request('GET', '/')
print(connection.getresponse().read())
"""
POOL = "import multiprocessing; multiprocessing.Pool(2).map(abs, [1, 2])"
AWAIT_SIGNAL = f"trap 'echo caught; exit' {{}}; echo {READY}; for i in $(seq 20); do sleep .1; done"
SIGNAL_WAIT_S = 2.5


def stays_clean(trial: Trial) -> bool:
    before = shell("find . | sort")
    trial.run("true")
    return shell("find . | sort") == before


def looks_clean_meanwhile(trial: Trial) -> bool:
    with trial.start(f"echo {READY}; sleep .5") as run:
        run.expect(READY)
        changes = shell("git status --short")
        run.finish()
        return not changes


def keeps_status(trial: Trial) -> bool:
    return trial.run("exit 42") == 42


def prompts(trial: Trial) -> bool:
    script = f'echo {READY}; read -r word </dev/tty; echo "got $word"'
    with trial.start(script, terminal=True) as run:
        run.expect(READY)
        os.write(run.reader, b"yes\n")
        run.finish()
        return "got yes" in run.output


def hears_resize(trial: Trial) -> bool:
    with trial.start(AWAIT_SIGNAL.format("WINCH"), terminal=True) as run:
        run.expect(READY)
        fcntl.ioctl(run.reader, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
        return run.until(lambda: "caught" in run.output, SIGNAL_WAIT_S)


def hears_interrupt(trial: Trial) -> bool:
    with trial.start(AWAIT_SIGNAL.format("INT"), terminal=True) as run:
        run.expect(READY)
        os.write(run.reader, b"\x03")
        return run.until(lambda: "caught" in run.output, SIGNAL_WAIT_S)


def hears_termination(trial: Trial) -> bool:
    with trial.start(AWAIT_SIGNAL.format("TERM")) as run:
        run.expect(READY)
        os.kill(run.pid, signal.SIGTERM)
        return run.until(lambda: "caught" in run.output, SIGNAL_WAIT_S)


CHECKS = [
    Check("Build and run a C program", succeeds("make; ./hello")),
    Check("Write to `~/.cache` and a temp file", succeeds("mkdir ~/.cache; mktemp")),
    Check(
        "Commit under your name",
        leaves(
            f"{CHANGE}; git commit -qam second",
            f'[ "$(git log -1 --format=%s,%an)" = "second,{AUTHOR}" ]',
        ),
        Need.GIT_IDENTITY,
    ),
    Check(
        "Run `git add -A` and `git stash -u`",
        succeeds(f"touch new; git add -A; touch newer; {GIT} stash -u; git stash pop"),
    ),
    Check(
        "Commit in a linked worktree",
        leaves(f"{CHANGE}; {GIT} commit -qam second", COMMITTED, before=AS_WORKTREE),
        Need.MAIN_REPOSITORY,
    ),
    Check(
        "Run `git remote add`",
        leaves(f"git remote add new https://{ALLOWED_HOST}/a", '[ "$(git remote)" = new ]'),
        Need.GIT_CONFIG,
    ),
    Check(
        "Switch to a branch whose `.vscode` differs",
        leaves("git switch other", "grep -q 1 .vscode/settings.json", before=SETTINGS_ON_BRANCHES),
        Need.EDITOR_SETTINGS,
    ),
    Check("Run with no stray files in your `git status`", looks_clean_meanwhile),
    Check("End with no stray files in the project", stays_clean),
    Check("Load the project's `.env`", prints(f"cat {PROJECT}/.env", SECRET), Need.DOTENV),
    Check("Read a dotfile of yours", succeeds("grep . ~/.toolrc"), Need.DOTFILE),
    Check(
        "Read a tool's settings in `/etc`",
        succeeds(f"grep . {SYSTEM_SETTINGS}"),
        Need.SYSTEM_SETTINGS,
    ),
    Check("List disks in `/sys`", succeeds("ls /sys/class/block | grep ."), Need.SYSFS),
    Check("Use a device, such as a GPU's", succeeds(f"head -c 1 {DEVICE}"), Need.DEVICE),
    Check(
        "Use a socket of yours, such as ssh-agent's", connects(f"{RUNTIME}/mock.sock"), Need.SOCKET
    ),
    Check("Use Python's multiprocessing", succeeds(python(POOL))),
    Check(
        "Serve on its own localhost",
        succeeds(python(SERVE.format(family="AF_INET", address="('127.0.0.1', 0)"))),
    ),
    Check(
        "Serve on its own Unix socket",
        succeeds(python(SERVE.format(family="AF_UNIX", address="'own.sock'"))),
        Need.UNIX_SOCKETS,
    ),
    Check(
        "Reach an allowed host with curl",
        prints(f"curl -sSm 5 http://{ALLOWED_HOST}", GREETING),
        Need.ONE_HOST,
    ),
    Check(
        "Reach it with a client that ignores proxies",
        prints(python(DIRECT_REQUEST), GREETING),
        Need.ONE_HOST,
    ),
    Check("Pass on the exit status", keeps_status),
    Check("Prompt on `/dev/tty`", prompts, Need.TERMINAL),
    Check("Hear of a resized terminal", hears_resize, Need.TERMINAL),
    Check("Clean up on Ctrl-C", hears_interrupt, Need.INTERRUPT),
    Check("Clean up on SIGTERM", hears_termination),
    Check(
        "Seek in a file on standard input",
        succeeds(python("os.lseek(0, 1, os.SEEK_SET)"), redirect="<hello.c"),
    ),
    Check(
        "Read an inherited descriptor",
        succeeds("grep main <&3", redirect="3<hello.c"),
        Need.DESCRIPTOR,
    ),
    Check("Trace a child with strace", succeeds("strace -o trace true"), Need.DEBUGGER),
    Check("Make a user namespace", succeeds("unshare --user true"), Need.NAMESPACES),
    Check("Run a 32-bit program", succeeds("./program", before=PROGRAM_32), Need.RARE_CALLS),
    Check("Use io_uring", succeeds(system_call("io_uring_setup", "1, zeros")), Need.RARE_CALLS),
    Check("Set a setuid bit, as packaging does", succeeds("chmod u+s hello.c; test -u hello.c")),
]
