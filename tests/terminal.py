"""Types at a shell, and reads what it shows."""

import fcntl
import os
import pty
import select
import signal
import struct
import termios


class Terminal:
    """An interactive shell on a pty, as a person would use it."""

    def __init__(self, box):
        self.master, self.far = pty.openpty()
        os.fchown(self.far, box.uid, -1)
        self.resize(24, 80)
        self.seen = ""
        box.spawn(
            ["bash", "--norc", "--noediting", "-i"],
            env={**box.env, "PS1": "prompt> ", "PATH": f"{box.hutch.parent}:/usr/bin:/bin"},
            start_new_session=True,
            preexec_fn=self.take_over,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.far),
        )
        self.expect("prompt> ")

    @staticmethod
    def take_over():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for number in [signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP]:
            signal.signal(number, signal.SIG_DFL)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        """Returns what was shown before `text`."""
        while text not in self.seen:
            assert select.select([self.master], [], [], 60)[0], f"no {text!r} in {self.seen!r}"
            self.seen += os.read(self.master, 65536).decode(errors="replace")
        before, self.seen = self.seen.split(text, 1)
        return before

    def run(self, line):
        self.type(line + "\n")
        self.expect("\n")

    def status(self):
        self.expect("prompt> ")
        self.run("echo $?")
        return int(self.expect("prompt> "))
