"""A second process puts the sandbox away, so that is done even if Python is killed."""

import socket
import subprocess
from collections.abc import Mapping

from ._process import NO_FORKS, above_streams, without_prefix
from ._results import Error
from ._steps import Steps, followed_by

# It is told "made" once the sandbox stands, and later "close" or "discard". If its input ends
# before that, Python has gone. In doubt about changes, it keeps them.
_SCRIPT = r"""
hutch=$1 name=$2 newline='
'
trap '' HUP INT TERM PIPE

ask() {
    said=$("$hutch" "$@" 2>&1) && return
    case $said in *"there is no sandbox"*) exit 0 ;; esac
    printf '%s\n' "$said" >&2
    exit 1
}

has_changes() {
    ask update "$name"
    case $said in --cow* | *"$newline"--cow*) ;; *) return 1 ;; esac
    ask stop "$name"
    ! changes=$("$hutch" diff "$name" --stat 2>/dev/null) || [ -n "$changes" ]
}

read -r wish || wish=discard
if [ "$wish" = made ]; then read -r wish && exec 2>&1; fi
if [ "$wish" != discard ] && has_changes; then
    echo "hutch: the changes in $name are kept. To see them: hutch diff $name." \
        "Then: hutch apply $name, or: hutch rm $name" >&2
else
    ask rm "$name"
    [ -z "$said" ] || printf '%s\n' "$said" >&2
fi
"""
_READ_BYTES = 1 << 16


class Porter:
    def __init__(self, program: str, name: str, environment: Mapping[str, str]) -> None:
        self._argv = ["/bin/sh", "-c", _SCRIPT, "hutch-porter", program, name]
        self._environment = environment
        self._said = b""
        self._start()

    def _start(self) -> None:
        try:
            with NO_FORKS:
                ours, theirs = (
                    socket.socket(fileno=above_streams(end.detach())) for end in socket.socketpair()
                )
                with theirs:
                    self._child = subprocess.Popen(
                        self._argv,
                        stdin=theirs.fileno(),
                        stdout=theirs.fileno(),
                        env=self._environment,
                        cwd="/",
                        start_new_session=True,
                    )
        except OSError as error:
            raise Error(f"can't start /bin/sh to watch the sandbox: {error.strerror}") from error
        self._line = ours

    def fileno(self) -> int:
        """If Python dies, the porter first waits for each process that holds this."""
        return self._line.fileno()

    def take_charge(self) -> None:
        """From now on, the sandbox may hold someone's work."""
        self._line.sendall(b"made\n")

    def _listen(self) -> Steps[None]:
        while self._child.returncode is None:
            yield self.fileno()
            data = self._line.recv(_READ_BYTES)
            self._said += data
            if not data:
                self._child.wait()

    def put_away(self, discard: bool) -> Steps[str]:
        """Returns what the user should be told."""
        if self._child.poll() is not None:
            self._line.close()
            self._start()
            self.take_charge()
        with self._line:
            self._line.sendall(b"discard\n" if discard else b"close\n")
            yield from followed_by(self._listen(), self._listen())
        said = without_prefix(self._said.decode(errors="replace"))
        if self._child.returncode != 0:
            raise Error(f"the sandbox {self._argv[-1]} could not be removed: {said}")
        return said
