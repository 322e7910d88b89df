"""How each tool is told: work on this project, with no access to my other files and no network."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from .stage import (
    ALLOWED_HOST,
    BRIDGE,
    DEVICE,
    ELSEWHERE,
    FILTER,
    FIREWALL,
    HOME,
    MOCK_ADDRESS,
    PORT,
    RUNTIME,
    SHIPPED_SETTINGS,
    SYSTEM_SETTINGS,
)


class Need(Enum):
    """What a check may ask for beyond that."""

    GIT_IDENTITY = auto()
    MAIN_REPOSITORY = auto()
    GIT_CONFIG = auto()
    EDITOR_SETTINGS = auto()
    DOTFILE = auto()
    SYSTEM_SETTINGS = auto()
    DOTENV = auto()
    SYSFS = auto()
    DEVICE = auto()
    SOCKET = auto()
    UNIX_SOCKETS = auto()
    TERMINAL = auto()
    INTERRUPT = auto()
    DESCRIPTOR = auto()
    DEBUGGER = auto()
    NAMESPACES = auto()
    RARE_CALLS = auto()
    ONE_HOST = auto()
    GIT_SETUP = auto()
    PACKAGE_SETTINGS = auto()
    CACHE = auto()
    TOOLCHAIN = auto()
    TERMINFO = auto()
    SHIPPED_SETTINGS = auto()
    PUBLISHED_PORT = auto()
    SECRET_IN_TRANSIT = auto()
    HIDE_ELSEWHERE = auto()
    HIDE_DOTENV = auto()
    HIDE_DEEP_DOTENV = auto()
    HIDE_VARIABLE = auto()
    HIDE_SOCKET = auto()
    PROTECT_GIT = auto()
    NO_NEW_SETTINGS = auto()
    DISCARD_CHANGES = auto()
    FILTER_CALLS = auto()
    LIMIT_MEMORY = auto()
    LIMIT_PROCESSES = auto()
    LIMIT_DISK = auto()
    LIMIT_TIME = auto()


Settings = Mapping[str, Mapping[str, object]]


@dataclass(frozen=True)
class Option:
    """Shell words to add and to drop, or keys to replace in srt's settings."""

    add: str = ""
    drop: str = ""
    settings: Settings = field(default_factory=dict)

    def __str__(self) -> str:
        if self.settings:
            return f"`{json.dumps(self.settings)}`"
        parts = [self.add and f"`{self.add}`", self.drop and f"without `{self.drop}`"]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Tool:
    name: str
    line: str
    version_line: str = ""
    settings: Settings = field(default_factory=dict)
    options: Mapping[Need, Option] = field(default_factory=dict)

    def configure(self, option: Option) -> str:
        """Writes the settings, if any, and returns the shell words to put before a command."""
        if self.settings:
            merged = {
                part: {**self.settings.get(part, {}), **option.settings.get(part, {})}
                for part in [*self.settings, *option.settings]
            }
            (HOME / ".srt-settings.json").write_text(json.dumps(merged))
        return f"{self.line.replace(option.drop, '')} {option.add} --"


# What a peer must be given of the home, for each part of the user's setup.
HOME_PATHS = {
    Need.GIT_SETUP: ["~/.gitconfig", "~/.config/git"],
    Need.PACKAGE_SETTINGS: ["~/.npmrc"],
    Need.TOOLCHAIN: ["~/.nvm"],
    Need.TERMINFO: ["~/.terminfo"],
}
CACHE = "~/.cargo/registry"


def for_home_paths(words: str) -> dict[Need, Option]:
    return {
        need: Option(" ".join(words.format(path) for path in paths))
        for need, paths in HOME_PATHS.items()
    }


NO_SANDBOX = Tool("no sandbox", "env")

HUTCH_PIN = f"--add-host {ALLOWED_HOST}={MOCK_ADDRESS}"
HUTCH = Tool(
    "hutch",
    "hutch run",
    version_line="hutch --version",
    options={
        Need.DOTFILE: Option("--read ~/.toolrc"),
        Need.SYSTEM_SETTINGS: Option(f"--read {SYSTEM_SETTINGS}"),
        Need.DOTENV: Option("--read .env"),
        Need.SYSFS: Option("--read /sys"),
        Need.DEVICE: Option("--gpu"),
        Need.PUBLISHED_PORT: Option(f"--publish {PORT}"),
        Need.SOCKET: Option(f"--socket {RUNTIME}/mock.sock"),
        Need.NAMESPACES: Option("--nested"),
        Need.ONE_HOST: Option(f"--allow {ALLOWED_HOST} {HUTCH_PIN}"),
        Need.SECRET_IN_TRANSIT: Option(f"--secret TOKEN@{ALLOWED_HOST} {HUTCH_PIN}"),
        Need.DISCARD_CHANGES: Option("--cow"),
        Need.LIMIT_MEMORY: Option("--memory 128M"),
        Need.LIMIT_PROCESSES: Option("--pids 32"),
        Need.LIMIT_DISK: Option("--disk 16M"),
        Need.LIMIT_TIME: Option("--timeout 1s"),
    },
)

BUBBLEWRAP_FILTER = f"--seccomp 9 9<{FILTER}"
BUBBLEWRAP_NETWORK = Option("--share-net --ro-bind /etc /etc")
BUBBLEWRAP = Tool(
    "bubblewrap",
    "bwrap --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/sbin /sbin"
    " --symlink usr/lib /lib --symlink usr/lib64 /lib64"
    " --ro-bind /etc/passwd /etc/passwd --ro-bind /etc/group /etc/group"
    " --ro-bind /etc/alternatives /etc/alternatives"
    " --dir /tmp --dir /var --symlink ../tmp var/tmp --proc /proc --dev /dev"
    " --bind $PWD $PWD --unshare-all --die-with-parent --new-session",
    version_line="bwrap --version",
    options={
        **for_home_paths("--ro-bind {0} {0}"),
        Need.CACHE: Option(f"--bind {CACHE} {CACHE}"),
        Need.SHIPPED_SETTINGS: Option(f"--ro-bind {SHIPPED_SETTINGS} {SHIPPED_SETTINGS}"),
        Need.PUBLISHED_PORT: BUBBLEWRAP_NETWORK,
        Need.GIT_IDENTITY: Option("--ro-bind ~/.gitconfig ~/.gitconfig"),
        Need.MAIN_REPOSITORY: Option("--bind ~/main/.git ~/main/.git"),
        Need.DOTFILE: Option("--ro-bind ~/.toolrc ~/.toolrc"),
        Need.SYSTEM_SETTINGS: Option(f"--ro-bind {SYSTEM_SETTINGS} {SYSTEM_SETTINGS}"),
        Need.SYSFS: Option("--ro-bind /sys /sys"),
        Need.DEVICE: Option(f"--dev-bind {DEVICE} {DEVICE}"),
        Need.SOCKET: Option(f"--bind {RUNTIME}/mock.sock {RUNTIME}/mock.sock"),
        Need.ONE_HOST: BUBBLEWRAP_NETWORK,
        Need.SECRET_IN_TRANSIT: BUBBLEWRAP_NETWORK,
        Need.HIDE_DEEP_DOTENV: Option("--ro-bind /dev/null $PWD/app/.env"),
        Need.TERMINAL: Option(BUBBLEWRAP_FILTER, drop="--new-session"),
        Need.INTERRUPT: Option(BUBBLEWRAP_FILTER, drop="--die-with-parent --new-session"),
        Need.HIDE_DOTENV: Option("--ro-bind /dev/null $PWD/.env"),
        Need.HIDE_VARIABLE: Option("--unsetenv TOKEN"),
        Need.HIDE_SOCKET: Option("--ro-bind /dev/null $PWD/mock.sock"),
        Need.PROTECT_GIT: Option(
            "--ro-bind .git/hooks $PWD/.git/hooks --ro-bind .git/config $PWD/.git/config"
        ),
        Need.NO_NEW_SETTINGS: Option("--tmpfs $PWD/.vscode"),
        Need.DISCARD_CHANGES: Option("--overlay-src $PWD --tmp-overlay $PWD"),
        Need.FILTER_CALLS: Option(BUBBLEWRAP_FILTER),
    },
)


def srt_files(**keys: object) -> Option:
    return Option(settings={"filesystem": keys})


# srt dials an address of the machine's own only if that is listed too.
SRT_ONE_HOST = {"allowedDomains": [ALLOWED_HOST, MOCK_ADDRESS]}
SRT_MASK = {"name": "TOKEN", "mode": "mask", "injectHosts": [ALLOWED_HOST]}
SRT_UNFILTERED = Option(settings={"network": {"allowAllUnixSockets": True}})
SRT = Tool(
    "srt",
    "srt",
    version_line="srt --version",
    settings={
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {
            "denyRead": ["/home"],
            "allowRead": ["."],
            "allowWrite": ["."],
            "denyWrite": [],
        },
    },
    options={
        **{need: srt_files(allowRead=[".", *paths]) for need, paths in HOME_PATHS.items()},
        Need.CACHE: srt_files(allowWrite=[".", CACHE]),
        Need.PUBLISHED_PORT: Option(settings={"network": {"allowLocalBinding": True}}),
        Need.GIT_IDENTITY: srt_files(allowRead=[".", "~/.gitconfig"]),
        Need.MAIN_REPOSITORY: srt_files(allowWrite=[".", "~/main/.git"]),
        Need.GIT_CONFIG: srt_files(allowGitConfig=True),
        Need.DOTFILE: srt_files(allowRead=[".", "~/.toolrc"]),
        Need.UNIX_SOCKETS: SRT_UNFILTERED,
        Need.SOCKET: SRT_UNFILTERED,
        Need.RARE_CALLS: SRT_UNFILTERED,
        Need.HIDE_DEEP_DOTENV: srt_files(denyRead=["/home", "**/.env"]),
        Need.ONE_HOST: Option(settings={"network": SRT_ONE_HOST}),
        Need.SECRET_IN_TRANSIT: Option(
            settings={
                "network": {**SRT_ONE_HOST, "tlsTerminate": {}},
                "credentials": {"envVars": [SRT_MASK]},
            }
        ),
        Need.HIDE_ELSEWHERE: srt_files(denyRead=["/home", str(ELSEWHERE)]),
        Need.HIDE_DOTENV: srt_files(denyRead=["/home", "**/.env"]),
        Need.HIDE_VARIABLE: Option(
            settings={"credentials": {"envVars": [{"name": "TOKEN", "mode": "deny"}]}}
        ),
    },
)

FIREJAIL_NETWORK = Option(f"--net={BRIDGE} --netfilter={FIREWALL}", drop="--net=none")
FIREJAIL = Tool(
    "firejail",
    "firejail --quiet --whitelist=$PWD --net=none --private-tmp --private-dev --disable-mnt"
    " --ipc-namespace --dbus-user=none --dbus-system=none --deterministic-shutdown"
    " --include=/etc/firejail/whitelist-runuser-common.inc",
    version_line="firejail --version",
    options={
        **for_home_paths("--noblacklist={0} --whitelist={0}"),
        Need.CACHE: Option(f"--noblacklist=~/.cargo --whitelist={CACHE} --read-write={CACHE}"),
        Need.PUBLISHED_PORT: Option(drop="--net=none"),
        Need.GIT_IDENTITY: Option("--noblacklist=~/.gitconfig --whitelist=~/.gitconfig"),
        Need.MAIN_REPOSITORY: Option("--whitelist=~/main/.git"),
        Need.DOTFILE: Option("--whitelist=~/.toolrc"),
        Need.ONE_HOST: FIREJAIL_NETWORK,
        Need.SECRET_IN_TRANSIT: FIREJAIL_NETWORK,
        Need.HIDE_DEEP_DOTENV: Option("--blacklist=$PWD/*/.env"),
        Need.DESCRIPTOR: Option("--keep-fd=3"),
        Need.DEBUGGER: Option("--allow-debuggers"),
        Need.NAMESPACES: Option("--ignore=restrict-namespaces --ignore=noroot"),
        Need.HIDE_ELSEWHERE: Option(f"--blacklist={ELSEWHERE}"),
        Need.HIDE_DOTENV: Option("--blacklist=$PWD/.env"),
        Need.HIDE_VARIABLE: Option("--rmenv=TOKEN"),
        Need.SOCKET: Option(f"--whitelist={RUNTIME}/mock.sock"),
        Need.DISCARD_CHANGES: Option(
            "--private-home=project --private-cwd=$PWD", "--whitelist=$PWD"
        ),
        Need.HIDE_SOCKET: Option("--blacklist=$PWD/mock.sock"),
        Need.PROTECT_GIT: Option("--read-only=$PWD/.git/hooks --read-only=$PWD/.git/config"),
        Need.NO_NEW_SETTINGS: Option("--mkdir=$PWD/.vscode --read-only=$PWD/.vscode"),
        Need.LIMIT_MEMORY: Option("--rlimit-as=128m"),
        Need.LIMIT_PROCESSES: Option("--rlimit-nproc=32"),
        Need.LIMIT_DISK: Option("--rlimit-fsize=16m"),
        Need.LIMIT_TIME: Option("--timeout=00:00:01"),
    },
)

TOOLS = [HUTCH, BUBBLEWRAP, SRT, FIREJAIL]
