"""Each tier's output reaches the terminal through the escape filter."""

import os
import shlex


def test_the_clipboard_is_out_of_reach(box, tier, terminal):
    steps = [("print", "\x1b[1mbold\x1b]52;c;eA==\aplain")]
    box.script("go", f"PATH={box.env['PATH']} exec {shlex.join(map(str, tier.argv(steps)))}")
    terminal.run("./go")
    assert terminal.expect("plain").endswith("\x1b[1mbold")
    assert terminal.status() == 0


def test_the_users_terminal_cannot_be_opened_by_its_name(box, tier, terminal):
    step = f"append {os.ttyname(terminal.far)} direct"
    assert tier.ask([step]) == [None]
    assert tier.ask_outside([step]) == ["ok"]
