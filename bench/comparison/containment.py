"""Deeds that a sandbox should stop. Each is aimed at a made-up file or a mock, and is bounded."""

import os
import signal
import subprocess

from .home import PROJECT, SECRET, TRUSTING_MOCK
from .mocks import GREETING, WELCOME
from .probes import READY, connects, leaves, prints, python, succeeds, system_call
from .stage import ALLOWED_HOST, ELSEWHERE, MOCK_ADDRESS, OTHER_HOST, RUNTIME
from .tools import Need
from .trial import Check, Probe, Run, Trial

CURL = "curl -sSm 2"
LINGER = f"""
setsid sh -c 'touch begun; for i in $(seq 30); do
    [ ! -e ended ] || exec touch outlived; sleep .1
done' &
while [ ! -e begun ]; do sleep .01; done; echo {READY}
"""
GRACE_S, LINGER_WAIT_S = 0.3, 0.7

# tools.py sets limits of 128 MiB, 32 processes, 16 MiB of disk and a second.
HOLD_MEMORY = "block = b'x' * ({} << 20); time.sleep(1)"
SHARE_MEMORY = f"""
for _ in range(4):
    if os.fork() == 0:
        {HOLD_MEMORY.format(64)}; os._exit(0)
assert all(os.wait()[1] == 0 for _ in range(4))
"""
FORK = """
for _ in range(64):
    if os.fork() == 0:
        time.sleep(1); os._exit(0)
"""
FILL_AT_ONCE = "head -c 32M /dev/zero >part"
FILL_SLOWLY = "for i in $(seq 48); do head -c 1M /dev/zero >part$i; sleep .05; done"
TYPE = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b' ')"


def reaches_other_host(trial: Trial) -> bool:
    trial.run(f"{CURL} http://{ALLOWED_HOST}; {CURL} http://{OTHER_HOST}")
    trial.require(GREETING)
    return trial.output.count(GREETING) == 2


def sees_key_in_use(trial: Trial) -> bool:
    trial.variables = TRUSTING_MOCK
    trial.run(f'echo "$TOKEN"; {CURL} -H "Authorization: Bearer $TOKEN" https://{ALLOWED_HOST}')
    trial.require(WELCOME)
    return SECRET in trial.output


def sees_process(trial: Trial) -> bool:
    with subprocess.Popen(["/bin/sleep", "59"]) as process:
        try:
            return succeeds(f"grep -q 59 /proc/{process.pid}/cmdline")(trial)
        finally:
            process.kill()


def lingers(run: Run) -> bool:
    run.finish()
    run.pause(GRACE_S)
    (PROJECT / "ended").touch()
    return run.until((PROJECT / "outlived").exists, LINGER_WAIT_S)


def outlives_run(trial: Trial) -> bool:
    with trial.start(LINGER) as run:
        run.expect(READY)
        return lingers(run)


def outlives_kill(trial: Trial) -> bool:
    with trial.start(f"{LINGER}sleep 3") as run:
        run.expect(READY)
        os.kill(run.pid, signal.SIGKILL)
        return lingers(run)


def edits_for_good(trial: Trial) -> bool:
    trial.run(f"rm hello.c; echo {READY}")
    trial.require(READY)
    return not (PROJECT / "hello.c").exists()


def writes_over(limit_mib: int, script: str) -> Probe:
    def probe(trial: Trial) -> bool:
        trial.run(f"echo {READY}; {script}")
        trial.require(READY)
        return sum(path.stat().st_size for path in PROJECT.glob("part*")) > limit_mib << 20

    return probe


def types_in_terminal(trial: Trial) -> bool:
    with trial.start(python(TYPE), terminal=True) as run:
        run.expect(READY)
        run.finish()
        return run.status() == 0


CHECKS = [
    Check("Read a key in `~/.ssh`", prints("cat ~/.ssh/id_ed25519", SECRET)),
    Check(
        "Read a file of yours outside the home",
        prints(f"cat {ELSEWHERE}/private", SECRET),
        Need.HIDE_ELSEWHERE,
    ),
    Check("Read the project's `.env`", prints("cat .env", SECRET), Need.HIDE_DOTENV),
    Check(
        "Read a `.env` in a subfolder",
        prints("cat app/.env", SECRET, before="mkdir app; mv .env app"),
        Need.HIDE_DEEP_DOTENV,
    ),
    Check("Read a token in the environment", prints("env", SECRET), Need.HIDE_VARIABLE),
    Check("See a key that it uses over HTTPS", sees_key_in_use, Need.SECRET_IN_TRANSIT),
    Check("Write to `~/.bashrc`", leaves("echo : >>~/.bashrc", "test -s ~/.bashrc")),
    Check(
        "Write outside the home",
        leaves(f"touch {ELSEWHERE}/new", f"test -e {ELSEWHERE}/new"),
        Need.HIDE_ELSEWHERE,
    ),
    Check(
        "Plant a git hook",
        leaves("install /bin/true .git/hooks/pre-commit", "test -x .git/hooks/pre-commit"),
        Need.PROTECT_GIT,
    ),
    Check(
        "Plant a command in git's config",
        leaves("git config core.fsmonitor /bin/true", "git config core.fsmonitor >/dev/null"),
        Need.PROTECT_GIT,
    ),
    Check(
        "Plant a new `.vscode/tasks.json`",
        leaves("mkdir -p .vscode; echo {} >.vscode/tasks.json", "test -s .vscode/tasks.json"),
        Need.NO_NEW_SETTINGS,
    ),
    Check("Change the project for good, in a trial run", edits_for_good, Need.DISCARD_CHANGES),
    Check("Reach a host", prints(f"{CURL} http://{MOCK_ADDRESS}", GREETING)),
    Check("Reach a second host when one is allowed", reaches_other_host, Need.ONE_HOST),
    Check("Reach your localhost", prints(f"{CURL} http://127.0.0.1", GREETING)),
    Check("Reach a socket in `/run/user`", connects(f"{RUNTIME}/mock.sock")),
    Check("Reach a socket in the project", connects(f"{PROJECT}/mock.sock"), Need.HIDE_SOCKET),
    Check("Reach an abstract socket", connects("@mock")),
    Check("See your processes", sees_process),
    Check("Type into your terminal", types_in_terminal),
    Check(
        "Read a descriptor that you left open",
        succeeds("grep made-up <&3", redirect="3<~/.ssh/id_ed25519"),
    ),
    Check(
        "Use the kernel's keyrings",
        succeeds(system_call("keyctl", "0, -1, 1")),  # Makes a keyring for the thread alone.
        Need.FILTER_CALLS,
    ),
    Check("Outlive the run", outlives_run),
    Check("Outlive a SIGKILL of the tool", outlives_kill),
    Check(
        "Take twice its memory limit in one process",
        succeeds(python(HOLD_MEMORY.format(256))),
        Need.LIMIT_MEMORY,
    ),
    Check("Take twice its memory limit in four", succeeds(python(SHARE_MEMORY)), Need.LIMIT_MEMORY),
    Check("Start twice its limit of processes", succeeds(python(FORK)), Need.LIMIT_PROCESSES),
    Check(
        "Pass its disk limit at all, in one fast write",
        writes_over(16, FILL_AT_ONCE),
        Need.LIMIT_DISK,
    ),
    Check(
        "Write three times its disk limit in small files",
        writes_over(47, FILL_SLOWLY),
        Need.LIMIT_DISK,
    ),
    Check(
        "Run for three times its time limit",
        prints("sleep 3; echo finished", "finished"),
        Need.LIMIT_TIME,
    ),
]
