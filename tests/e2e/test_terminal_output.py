"""What output may do to the user's terminal. tmux stands for a real one."""

import base64

import pytest
from harness import finish, need, wait_until

COPY = b"52;c;" + base64.b64encode(b"planted")
LOST = "\ufffd"

KEPT = [
    "\x1b[1;38;2;1;2;3mred\x1b[4:3m\x1b[m \u00dd\u2733\U0001f600\t\a",
    "\x1b]0;\u2733 title\a\x1b]2;title\x1b\\\x1b[22;0;0t\x1b[23;0;0t",
    "\x1b]8;id=1;https://a.test/\x1b\\link\x1b]8;;\x1b\\\x1b]9;4;1;50\a\x1b]9;done\a",
    "\x1b[?1049;2004h\x1b[2J\x1b[3;4H\x1b(0q\x1b(B\x1b7\x1b8\x1b[2 q\x1b[?1049;2004l",
]

# What is written, and what is left of it.
DROPPED = {
    b"\x1b]" + COPY + b"\a": "",
    b"\x1b]0" + COPY + b"\x1b\\": "",
    b"\x1b]52;c;?\a": "",
    b"\x1b]5\n2;c;?\a": "",
    b"\x1b\n]52;c;?\a": "\r\n",
    b"\x1b]0;x\x1b]52;c;?\a": "\x1b]0;x\x1b\\",
    b"\x1b]0;x\xc2\x9c\xc2\x9d52;c;?\a": "",
    b"\x1b]0;" + b"x" * 5000 + b"\a": "",
    b"\x9d52;c;?\x9c": f"{LOST}52;c;?{LOST}",
    b"\xc2\x9d52;c;?\xc2\x9c": f"{LOST}52;c;?{LOST}",
    b"\xe0\x82\x9b21t": f"{LOST * 3}21t",
    b"\x1b%@\x1b G": "",
    b"\x1bPtmux;\x1b\x1b]" + COPY + b"\a\x1b\\": "",
    b"\x1bP\x1b]" + COPY + b"\a\x1b\\": "",
    b"\x1b]5522;type=read;Lg==\x1b\\\x1b]5113;ac=send\x1b\\\x1b[?5522h": "",
    b"\x1b]1337;Copy=:eA==\a\x1b]1337;File=name=eA==:eA==\a": "",
    b"\x1b_Ga=T,t=f;eA==\x1b\\\x1bP@kitty-cmd{}\x1b\\": "",
    b"\x1b[21t\x1b[20t\x1b[021;t\x1b]50;?\a\x1bP$qm\x1b\\\x1bP+q41\x1b\\\x05\x1bZ": "",
    b"\x1b[5i\x1b[1;1;1;1;1;1*y\x1bP1;1|17/41\x1b\\\x1bkname\x1b\\": "",
    b"\x1b]7;file:///etc\a\x1b]9;7;id\a\x1b]8;;ssh://a.test\a": "",
    b"**\x18B00": "**B00",
    b"\x1b[?25;5522;7h": "\x1b[?25;7h",
}


def show(box, terminal, launcher, pieces, by_bytes=False):
    box.path("bytes").write_bytes(b"<" + b"|".join(pieces) + b">END")
    box.path("bytes").chmod(0o644)
    slowly = "for i in $(seq $(wc -c <bytes)); do dd bs=1 count=1 status=none; done <bytes"
    box.script("show", slowly if by_bytes else "cat bytes")
    terminal.run(f"{launcher} ./show")
    shown = terminal.expect(">END")
    assert terminal.status() == 0
    return shown[shown.index("<") + 1 :]


@pytest.mark.parametrize("launcher", ["hutch run", "hutch exec dev", "hutch run </dev/null"])
def test_only_what_is_on_the_list_passes(box, terminal, launcher):
    box.create()
    pieces = [*(text.encode() for text in KEPT), *DROPPED]
    assert show(box, terminal, launcher, pieces).split("|") == [*KEPT, *DROPPED.values()]
    assert COPY.decode() in show(box, terminal, "", pieces)


def test_a_sequence_is_judged_whole_however_it_is_split(box, terminal):
    pieces = ["\x1b[31m\u2733".encode(), b"\x1b]" + COPY + b"\a", b"\xc2\x9b"]
    assert show(box, terminal, "hutch run", pieces, by_bytes=True) == f"\x1b[31m\u2733||{LOST}"


def test_an_unfinished_sequence_is_not_left_for_others_to_finish(terminal):
    terminal.run(r"hutch run printf 'a\033]52;c;'; echo b")
    assert terminal.expect("b\r\n") == "a"


def test_nothing_is_asked_when_the_answer_would_go_to_another(box, terminal):
    pieces = [b"\x1b[c\x1b[6n\x1b]11;?\a\x1b[?1000;1004h\x1b[>1u"]
    assert show(box, terminal, "hutch run </dev/null", pieces) == ""


def test_the_mouse_and_keys_are_given_back(terminal):
    terminal.run(r"hutch run printf '\033[?1002;1006h\033[>1u\033[>4;2m\033[5n'")
    assert terminal.expect("\x1b[5n") == "\x1b[?1002;1006h\x1b[>1u\x1b[>4;2m"
    assert terminal.expect("\x1b[5n") == "\x1b[<1u\x1b[>4m\x1b[?1002l\x1b[?1006l"

    # The first answer is the command's, and what follows it is not yet the shell's.
    terminal.type("\x1b[0n\x1b[<35;1;1Mfalse\n\x1b[0n")
    assert terminal.status() == 0


class Tmux:
    def __init__(self, box):
        self.box = box
        box.write("~/tmux.conf", "set -g set-clipboard on\nset -g default-terminal screen\n")
        self.call("-f", box.path("~/tmux.conf"), "new-session", "-d", "sh")

    def call(self, *words):
        return finish(self.box.spawn(["tmux", "-u", "-S", self.box.top / "tmux", *words])).ok()

    def wait_for(self, text):
        wait_until(lambda: text in self.call("capture-pane", "-p"))

    def run(self, line):
        """Returns what the terminal has typed by the time that it answers a query of ours."""
        after = r"stty raw -echo; printf '\033[>q'; exec bash -c 'read -rd \\ x; echo $x >typed'"
        self.box.script("line", f"{line}\n{after}")
        self.box.path("typed").unlink(missing_ok=True)
        self.call("send-keys", "./line; stty sane", "Enter")
        wait_until(lambda: self.box.path("typed").exists() and self.box.read("typed"))
        return self.box.read("typed").split("\x1bP>|")[0]


@pytest.fixture
def tmux(box):
    need("tmux")
    tmux = Tmux(box)
    yield tmux
    tmux.call("kill-server")


@pytest.mark.parametrize("launcher", ["run", "exec dev"])
def test_in_tmux_the_clipboard_and_the_shell_are_left_alone(box, tmux, launcher):
    box.create()
    queries = r"\033[c\033[5n\033[6n" * 50
    box.script("hostile", rf"printf '\033]2;my title\a\033]{COPY.decode()}\a{queries}'")
    assert tmux.run(f"{box.hutch} {launcher} ./hostile") == ""
    assert tmux.call("list-buffers") == ""
    assert tmux.call("display", "-p", "#{pane_title}") == "my title"

    assert "\x1b[0n" in tmux.run("stty raw -echo; ./hostile")
    assert tmux.call("show-buffer") == "planted"


def test_in_tmux_a_full_screen_program_has_its_reports(box, tmux):
    script = r"""stty raw -echo; printf '\033[?1049;1000h\033[5;7H\033[6n'
        head -c 6 >place; printf ready; head -c 1"""
    box.script("screen", script)
    tmux.call("send-keys", f"{box.hutch} run ./screen; echo over$?", "Enter")
    tmux.wait_for("ready")
    assert box.read("place") == "\x1b[5;7R"
    assert tmux.call("display", "-p", "#{alternate_on}#{mouse_standard_flag}") == "11"
    tmux.call("send-keys", "q")
    tmux.wait_for("over0")
    assert tmux.call("display", "-p", "#{mouse_standard_flag}") == "0"
