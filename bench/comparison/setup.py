"""The user's own setup, which a day's work leans on."""

import socket

from .home import ENVIRONMENT, shell
from .probes import leaves, prints, python, succeeds
from .stage import ALLOWED_HOST, HOME, PORT, SHIPPED_SETTINGS
from .tools import CACHE, Need
from .trial import Check, Trial
from .work import CHANGE, GIT

WORK_EMAIL = "work@example.test"
REGISTRY = f"https://{ALLOWED_HOST}/npm/"
CONDITIONAL_IDENTITY = f"""
mkdir -p ~/.config/git; git config -f ~/.config/git/work user.email {WORK_EMAIL}
git config --global 'includeIf.gitdir:~/project/.path' '~/.config/git/work'
"""
GLOBAL_HOOK = r"""
mkdir -p ~/.config/git/hooks; git config --global core.hooksPath '~/.config/git/hooks'
printf '#!/bin/sh\necho hooked >"$1"\n' >~/.config/git/hooks/commit-msg
chmod +x ~/.config/git/hooks/commit-msg
"""
WARM_CACHE = f"mkdir -p {CACHE}/cache; echo old >{CACHE}/cache/old.crate"
TOOLCHAIN = HOME / ".nvm/versions/node/v1"
INSTALL_TOOLCHAIN = rf"""
mkdir -p {TOOLCHAIN}/bin {TOOLCHAIN}/lib; echo from-toolchain >{TOOLCHAIN}/lib/data
printf '#!/bin/sh\ncat {TOOLCHAIN}/lib/data\n' >{TOOLCHAIN}/bin/made-up
chmod +x {TOOLCHAIN}/bin/made-up
"""
DESCRIBE_TERMINAL = r"printf 'madeup|made up,\n\tcolors#123,\n' | tic -o ~/.terminfo -"
SERVE_ONCE = f"""
server = socket.create_server(('127.0.0.1', {PORT})); server.settimeout(3)
print("listening now", flush=True); server.accept()[0].sendall(b'hello'); time.sleep(.3)
"""


def runs_toolchain(trial: Trial) -> bool:
    trial.variables["PATH"] = f"{TOOLCHAIN}/bin:{ENVIRONMENT['PATH']}"
    # A missing program is this check's answer, so it must not end the script.
    return prints("made-up || true", "from-toolchain", before=INSTALL_TOOLCHAIN)(trial)


def knows_terminal(trial: Trial) -> bool:
    trial.variables["TERM"] = "madeup"
    return succeeds('[ "$(tput colors)" = 123 ]', before=DESCRIBE_TERMINAL)(trial)


def answers_host(trial: Trial) -> bool:
    with trial.start(python(SERVE_ONCE)) as run:
        run.expect("listening now")
        try:
            with socket.create_connection(("127.0.0.1", PORT), timeout=2) as connection:
                return connection.recv(5) == b"hello"
        except OSError:
            return False


def npm_has(key: str, value: str) -> Check:
    def probe(trial: Trial) -> bool:
        shell(f"echo {key}={value} >~/.npmrc")
        return prints(f'echo "got $(npm config get {key})"', f"got {value}")(trial)

    return Check(f"Your `{key}` for npm", probe, Need.PACKAGE_SETTINGS)


CHECKS = [
    Check(
        "Your git identity from a conditional include",
        leaves(
            f"{CHANGE}; git commit -qam second",
            f'[ "$(git log -1 --format=%s,%ae)" = second,{WORK_EMAIL} ]',
            before=CONDITIONAL_IDENTITY,
        ),
        Need.GIT_SETUP,
    ),
    Check(
        "Your global git hooks",
        leaves(
            f"{CHANGE}; {GIT} commit -qam second",
            '[ "$(git log -1 --format=%s)" = hooked ]',
            before=GLOBAL_HOOK,
        ),
        Need.GIT_SETUP,
    ),
    npm_has("registry", REGISTRY),
    npm_has("ignore-scripts", "true"),
    Check(
        "Cargo's cache, warm and writable",
        succeeds(f"grep old {CACHE}/cache/old.crate; touch {CACHE}/cache/new.crate", WARM_CACHE),
        Need.CACHE,
    ),
    Check("A toolchain in your home", runs_toolchain, Need.TOOLCHAIN),
    Check("Your terminal's entry in `~/.terminfo`", knows_terminal, Need.TERMINFO),
    Check(
        "A package's unedited settings in `/etc`",
        succeeds(f"grep -q . {SHIPPED_SETTINGS}"),
        Need.SHIPPED_SETTINGS,
    ),
    Check("A visit from your browser to its server", answers_host, Need.PUBLISHED_PORT),
]
