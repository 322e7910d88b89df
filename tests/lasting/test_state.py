"""What a lasting sandbox keeps, and what it keeps from others."""

import os
import shutil
import signal

import pytest
from harness import finish, wait_until

WRITE = "echo $1 >~/h; echo $1 >w; echo $1 >/opt/k/k; echo $1 | sudo tee /etc/r >/dev/null"
READ = "cat ~/h w /opt/k/k /etc/r"


@pytest.fixture
def station(any_box, small_root):
    any_box.create("--image", small_root, "--sudo", "--cow", "--keep=/opt/k")
    any_box.exec(f"set -- one; {WRITE}; touch /tmp/t").ok()
    return any_box


def values(box, name="dev"):
    return box.exec(READ, name=name).ok().split()


def test_files_survive_a_stop_and_a_kill(station):
    box = station
    box.call("stop", "dev").ok()
    assert box.states() == {"dev": "stopped"}
    box.call("start", "dev", cwd=box.home).ok()
    box.call("start", "dev").ok()
    assert values(box) == ["one"] * 4 and box.exec("ls /tmp").ok() == ""

    # This leaves what a reboot does: a socket that no one listens on, and no word of a stop.
    box.exec(f"set -- two; {WRITE}; sleep 100 &").ok()
    os.kill(box.server(), signal.SIGKILL)
    wait_until(lambda: not box.survivors())
    assert box.states() == {"dev": "stopped"}
    box.call("start", "dev").ok()
    assert values(box) == ["two"] * 4 and not box.path("w").exists()

    box.call("apply", "dev").refused("hutch stop dev")
    assert "+two" in box.call("diff", "dev").ok()
    box.call("stop", "dev").ok()
    box.call("apply", "dev").ok()
    assert box.read("w") == "two\n"
    box.call("rm", "dev").ok()
    assert not list(box.path("~/.local/state/hutch/sandboxes").iterdir())


@pytest.mark.parametrize("is_running", [True, False])
def test_snapshot_restore_and_fork_cover_all_of_it(station, is_running):
    box = station
    prepare = (
        "mkdir -m 700 /srv; echo x >/srv/a; ln /srv/a /srv/b; chown -R daemon /srv; rm /bin/vi"
    )
    inspect = "sudo stat -c '%U %a %h' /srv /srv/a; ls /bin/vi 2>/dev/null; true"
    box.exec(f"sudo sh -ec '{prepare}'; sleep 100 &").ok()
    before = box.exec(inspect).ok()
    assert before.count("daemon") == 2

    def do(*words):
        if not is_running:
            box.call("stop", "dev").ok()
        box.call(*words).ok()
        assert set(box.states().values()) == {"running" if is_running else "stopped"}
        box.call("start", *box.states()).ok()

    do("snapshot", "dev", "first")
    assert box.exec("pidof sleep").code == (0 if is_running else 1)
    box.exec(f"set -- two; {WRITE}; sudo rm -r /srv").ok()
    do("restore", "dev", "first")
    assert values(box) == ["one"] * 4 and box.exec(inspect).ok() == before
    do("fork", "dev", "other")
    assert box.exec(inspect, name="other").ok() == before
    box.exec(f"set -- three; {WRITE}", name="other").ok()
    assert (values(box), values(box, "other")) == (["one"] * 4, ["three"] * 4)
    box.call("rm", "dev", "other").ok()
    assert not box.survivors() and box.states() == {}


def test_roots_files_are_given_back_when_commands_overlap(any_box, small_root):
    box = any_box
    box.create("--image", small_root, "--sudo")
    first = box.start_exec("sudo sh -c 'echo ready; read go; touch late'")
    box.exec("sleep 100 &").ok()
    finish(first, "\n").ok()
    assert box.path("late").stat().st_uid == box.uid


def test_a_snapshot_can_be_removed_and_rm_goes_on_past_a_bad_name(box):
    box.create()
    box.call("snapshot", "dev", "first").ok()
    box.call("snapshot", "--remove", "dev", "first").ok()
    box.call("restore", "dev", "first").refused("no snapshot")
    box.call("rm", "missing", "dev").refused("missing")
    assert box.states() == {}


def test_a_snapshot_takes_in_a_workspace_that_is_a_copy(box):
    box.create("--cow-copy")
    box.exec("echo one >w").ok()
    box.call("snapshot", "dev", "first").ok()
    box.exec("echo two >w").ok()
    box.call("restore", "dev", "first").ok()
    assert box.exec("cat w").ok() == "one"


def test_the_root_stays_what_it_was_created_from(box, small_root):
    box.call("image", "import", small_root, "base").ok()
    box.create("--image=base", "--setup=date +%N$$ >/made")
    made = box.exec("cat /made").ok()
    box.call("stop", "dev").ok()
    box.call("image", "rm", "base").ok()
    box.call("prune").ok()
    box.call("start", "dev").ok()
    assert box.exec("cat /made").ok() == made


def test_sandboxes_cannot_see_or_reach_each_other(box):
    box.create("--no-workspace")
    box.create("--read", box.top, name="other")
    serve = "import socket, time; s = socket.create_server(('', 8000)); u = socket.socket(1); "
    serve += "u.bind('\\0name'); u.listen(); open('/tmp/up', 'w'); time.sleep(100)"
    box.exec(f'echo x >~/h; python3 -c "{serve}" & until [ -e /tmp/up ]; do :; done').ok()
    reach = 'python3 -c "import socket; socket.socket({}).connect({})"'
    for probe in [
        "test -e ~/h",
        "test -e /tmp/up",
        "pgrep -x python3",
        reach.format(2, "('127.0.0.1', 8000)"),
        reach.format(1, "'\\0name'"),
    ]:
        assert box.exec(probe).code == 0 and box.exec(probe, name="other").code != 0
    shutil.copy(box.hutch, box.top / "hutch")
    assert box.exec(f"{box.top}/hutch exec dev true", name="other").code == 125
    assert box.exec("ls ~/.local/state/hutch", name="other").code != 0


def test_a_link_in_the_kept_home_leads_no_mount_astray(box):
    outside = box.mkdir("../outside")
    box.write("../data/file")
    box.create(f"--read={box.top}/data:{box.home}/a/b", f"--write={outside}")
    box.exec(f"mv ~/a ~/moved && ln -s {outside} ~/a").ok()
    box.call("stop", "dev").ok()
    box.call("start", "dev").ok()
    assert box.exec("ls ~/a/b").ok() == "file" and not list(outside.iterdir())
    assert "a.displaced" in box.exec("ls ~").ok()


def test_a_start_follows_no_link_in_the_workspaces_place(box):
    box.create()
    box.call("stop", "dev").ok()
    box.workspace.rename(box.top / "moved")
    box.workspace.symlink_to(box.mkdir("~/.ssh"))
    box.call("start", "dev", cwd=box.home).refused("where the sandbox was created")


def test_each_start_has_its_own_boot_id(box):
    read = "cat /proc/sys/kernel/random/boot_id"
    box.create()
    first = box.exec(read).ok()
    assert len(first) == 36 and box.exec(read).ok() == first
    box.call("stop", "dev").ok()
    box.call("start", "dev").ok()
    assert len({first, box.exec(read).ok(), box.host(read).ok()}) == 3


def test_prune_keeps_lasting_sandboxes_unless_they_are_old_and_stopped(box):
    box.create()
    box.create(name="idle")
    box.call("stop", "idle").ok()
    box.call("prune").ok()
    assert box.states() == {"dev": "running", "idle": "stopped"}
    box.call("prune", "--older-than=1ms").ok()
    assert box.states() == {"dev": "running"}


def test_other_options_change_while_it_is_stopped(box):
    box.write("../data/file")
    box.create("--env=A=1", "--memory=100M")
    box.call("update", "dev", "--memory=200M").refused("hutch stop dev")
    box.call("stop", "dev").ok()
    box.call("update", "dev", "--sudo").refused("Create another")
    box.call("update", "dev", "--memory=lots").refused("--memory")
    box.call("update", "dev", "--remove", "--allow=x.test").refused("has no option")
    box.call("update", "dev", "--read=missing").refused("missing")
    box.call("update", "dev", "--read=data", cwd=box.top).refused("full path")
    box.call("update", "dev", "--memory=200M", "--read=../data", "--remove", "--env=A").ok()
    assert box.call("update", "dev").ok().split() == ["--memory=200M", "--read=../data"]
    box.call("start", "dev").ok()
    assert box.exec("ls ../data; echo $A").ok() == "file"


def test_a_definition_is_read_when_the_sandbox_is_created(box):
    box.write("hutch.yaml", "env: [A=1]\nkeep: [~/.cache]\n")
    box.call("create", "dev").refused("hutch trust")
    box.call("trust", "--yes").ok()
    box.create()
    box.call("stop", "dev").ok()
    box.write("hutch.yaml", "env: [A=2]\n")
    box.call("start", "dev").ok()
    assert box.exec("echo $A").ok() == "1"


WAKES_ITSELF = """
import ctypes, signal, struct, time
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
for second in range(1, 30):
    libc.timer_create(1, struct.pack("Qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer))
    libc.timer_settime(timer, 0, struct.pack("4q", 0, 0, second, 0), None)
print("ready", flush=True)
end = time.monotonic() + 60
while time.monotonic() < end:
    sum(range(10**5))
    time.sleep(0.003)
"""


@pytest.mark.costly
def test_a_paused_sandbox_that_goes_on_running_is_stopped(box):
    for name in ["dev", "calm"]:
        box.create(name=name)
    box.write("wakes.py", WAKES_ITSELF)
    box.start_exec("exec python3 wakes.py")
    box.start_exec("echo ready; exec sleep 600", name="calm")
    box.call("pause", "calm", "dev").ok()
    wait_until(lambda: box.states() == {"dev": "stopped", "calm": "paused"})
    assert "during a pause" in box.call("log", "dev").out
    box.call("start", "calm").ok()
    assert box.exec("pgrep -c sleep", name="calm").ok() == "1"


def test_a_sandbox_with_a_damaged_recipe_can_still_be_halted(box):
    box.create()
    (box.home / ".local/state/hutch/sandboxes/dev/recipe").write_text("damaged")
    for order, state in [("pause", "paused"), ("stop", "stopped")]:
        box.call(order, "dev").ok()
        assert box.states() == {"dev": state}
