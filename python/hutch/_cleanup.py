"""A second process removes the sandbox, so that is done even if Python is killed."""

import socket
import subprocess
from collections.abc import Mapping

from ._process import NO_FORKS, above_streams, without_prefix
from ._results import Error
from ._steps import Steps, followed_by

# It is sent "created" once the sandbox is up, and later "close" or "discard". If its input ends
# before that, Python has gone. In doubt about changes, it keeps them.
_SCRIPT = r"""
hutch=$1 name=$2 newline='
'
trap '' HUP INT TERM PIPE

# After a failure, the last line of the output is the error as JSON.
call() {
    output=$(HUTCH_ERROR_FD=1 "$hutch" "$@" 2>&1) && return
    case ${output##*"$newline"} in *'"error_code":"not-found"'*) exit 0 ;; esac
    printf '%s\n' "${output%"$newline{"*}" >&2
    exit 1
}

has_changes() {
    call update "$name"
    case $output in --cow* | *"$newline"--cow*) ;; *) return 1 ;; esac
    call stop "$name"
    ! changes=$("$hutch" diff "$name" --stat 2>/dev/null) || [ -n "$changes" ]
}

unset HUTCH_ERROR_FD
read -r request || request=discard
if [ "$request" = created ]; then read -r request && exec 2>&1; fi
if [ "$request" != discard ] && has_changes; then
    echo "hutch: the changes in $name are kept. To see them: hutch diff $name." \
        "To take them: hutch apply $name" >&2
else
    call rm "$name"
    [ -z "$output" ] || printf '%s\n' "$output" >&2
fi
"""
_READ_BYTES = 1 << 16


class CleanupProcess:
    def __init__(self, program: str, name: str, environment: Mapping[str, str]) -> None:
        self._argv = ["/bin/sh", "-c", _SCRIPT, "hutch-cleanup", program, name]
        self._environment = environment
        self._output = b""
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
        self._socket = ours

    def fileno(self) -> int:
        """If Python dies, the cleanup first waits for each process that holds this."""
        return self._socket.fileno()

    def mark_created(self) -> None:
        """From now on, the sandbox may hold someone's work."""
        self._socket.sendall(b"created\n")

    def _read_output(self) -> Steps[None]:
        while self._child.returncode is None:
            yield self.fileno()
            data = self._socket.recv(_READ_BYTES)
            self._output += data
            if not data:
                self._child.wait()

    def finish(self, discard: bool) -> Steps[str]:
        """Returns what the user should be told."""
        if self._child.poll() is not None:
            self._socket.close()
            self._start()
            self.mark_created()
        with self._socket:
            self._socket.sendall(b"discard\n" if discard else b"close\n")
            yield from followed_by(self._read_output(), self._read_output())
        messages = without_prefix(self._output.decode(errors="replace"))
        if self._child.returncode != 0:
            raise Error(f"the sandbox {self._argv[-1]} could not be removed: {messages}")
        return messages
