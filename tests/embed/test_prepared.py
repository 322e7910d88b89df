"""Prepared sandboxes: a job has a plain run's guards and result, and inherits nothing."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import IS_SANITIZED, SECRET, Done, children_of, descendants, finish, wait_until

TOP = Path(__file__).resolve().parents[2]
IN_A_SPARE = "command released in a spare"
FILTERS = re.compile(r"Seccomp_filters:\s(\d+)")
OWN_FILTERS = FILTERS.findall(Path("/proc/self/status").read_text())
OWN_CGROUP = "".join(re.findall(r":memory:(.*)", Path("/proc/self/cgroup").read_text()))

# Each probe tries to find what the job before it left, and then leaves the same.
PROBES = """
import ctypes, os, socket, subprocess
libc = ctypes.CDLL(None, use_errno=True)
found = set()
def probe(name, is_there):
    if is_there:
        found.add(name)

for folder in ["/tmp", "/var/tmp", "/run", "/dev/shm", os.environ["HOME"]]:
    probe("file", os.path.exists(f"{folder}/left"))
    open(f"{folder}/left", "w").close()

names = [open(f"/proc/{pid}/comm").read() for pid in os.listdir("/proc") if pid.isdigit()]
probe("process", "sleep\\n" in names)
probe("pty", os.listdir("/dev/pts") != ["ptmx"])
probe("socket", "@left" in open("/proc/net/unix").read())
probe("port", ":1F90 " in open("/proc/net/tcp").read())
probe("traffic", int(open("/proc/net/dev").read().split("lo:")[1].split()[0]) > 0)
pty, abstract = os.openpty()[0], socket.socket(socket.AF_UNIX)
if "socket" not in found:
    abstract.bind("\\0left")
subprocess.Popen(["sleep", "60"], pass_fds=[pty, abstract.fileno()], start_new_session=True,
                 stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
with socket.create_server(("127.0.0.1", 8080)) as server:
    with socket.create_connection(("127.0.0.1", 8080)):
        server.accept()[0].close()  # which leaves the port in TIME_WAIT

for name, get in [("shm", lambda flags: libc.shmget(17, 4096, flags)),
                  ("sem", lambda flags: libc.semget(17, 1, flags)),
                  ("msg", lambda flags: libc.msgget(17, flags))]:
    probe(name, get(0) >= 0)
    assert get(0o1600) >= 0, (name, ctypes.get_errno())
probe("mq", libc.mq_unlink(b"/left") == 0)
libc.mq_open(b"/left", os.O_CREAT, 0o600, None)  # Landlock refuses to open what this has made

# These can't be left at all.
ADD_KEY = {"x86_64": 248, "aarch64": 217}[os.uname().machine]
probe("key", libc.syscall(ADD_KEY, b"user", b"left", b"x", 1, -4) >= 0)
probe("host name", libc.sethostname(b"left", 4) == 0 or socket.gethostname() != "hutch")
for name in ["mem", "environ"]:
    probe("init's memory", libc.open(f"/proc/1/{name}".encode(), os.O_RDONLY) >= 0)
print(*sorted(found))
"""

# The same for what a template's files could keep, or could do to a job that runs alongside.
TEMPLATE_PROBES = """
import ctypes, fcntl, os, struct
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
MBIND, GET_POLICY = {"x86_64": (237, 239), "aarch64": (235, 236)}[os.uname().machine]
GET_HINT, SET_HINT, SET_DELEGATION, SHORT, INTERLEAVE, BY_ADDRESS = 1035, 1036, 1040, 2, 3, 2
found, long = set(), ctypes.c_long
def probe(name, is_there):
    if is_there:
        found.add(name)

for path in ["/", "/dev", "/etc", "/etc/passwd"]:
    fd, hint = os.open(path, os.O_RDONLY), ctypes.c_uint64()
    probe("hint", libc.fcntl(fd, GET_HINT, ctypes.byref(hint)) == 0 and hint.value)
    libc.fcntl(fd, SET_HINT, ctypes.byref(ctypes.c_uint64(SHORT)))
    probe("mode", libc.fchmod(fd, 0o777) == 0)
    probe("file", libc.mkdirat(fd, b"left", 0o700) == 0)
probe("lease", libc.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK) == 0)
libc.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
probe("lease", libc.fcntl(fd, SET_DELEGATION, struct.pack("IHH", 0, fcntl.F_WRLCK, 0)) == 0)
page, mode = ctypes.c_void_p(libc.mmap(None, long(1), 1, 1, fd, long(0))), ctypes.c_int()
libc.syscall(GET_POLICY, ctypes.byref(mode), None, long(0), page, long(BY_ADDRESS))
probe("memory policy", mode.value == INTERLEAVE)
libc.syscall(MBIND, page, long(1), long(INTERLEAVE), ctypes.byref(long(1)), long(64), long(0))
print(*sorted(found))
"""
KERNEL = tuple(int(part) for part in re.findall(r"\d+", os.uname().release)[:2])
HAS_TEMPLATES = KERNEL >= (6, 15)
needs_templates = pytest.mark.skipif(not HAS_TEMPLATES, reason="a template needs Linux 6.15")


@pytest.fixture(scope="module")
def program(scratch):
    """It lies beside the library, and that beside the program, as in a build folder."""
    build = Path(os.environ.get("HUTCH", "build/hutch")).resolve().parent
    folder = scratch / "prepared"
    folder.mkdir(0o755)
    for path in [build / "hutch", build / "libhutch.so.0", *build.glob("hutch-*")]:
        if path.is_file():
            shutil.copy(path, folder)
    flags = [f"-I{TOP}/include", folder / "libhutch.so.0", f"-Wl,-rpath,{folder}"]
    flags += ["-fsanitize=address,undefined"] * IS_SANITIZED
    source = TOP / "tests/embed/prepared_caller.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", source, "-o", folder / "caller", *flags], check=True)
    return folder / "caller"


class Caller:
    def __init__(self, box, program, *options):
        self.process = box.spawn([program, *options], env={**box.env, "HUTCH_DEBUG": "1"})

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def read(self):
        line = self.process.stdout.readline()
        assert line, finish(self.process)
        return line.strip()

    def ask(self, line):
        self.send(line)
        self.record = json.loads(self.read())
        out, err = (bytes.fromhex(self.read()).decode() for _ in range(2))
        self.had_spare = IN_A_SPARE in err
        lines = [line for line in err.splitlines(True) if not line.startswith("hutch: debug:")]
        return Done(self.record["exit_code"], out, "".join(lines))

    def spare(self):
        """Waits until one is confined, and returns its init."""

        found = []

        def find():
            with contextlib.suppress(OSError):  # a process has gone meanwhile
                for pid in descendants(self.process.pid):
                    status = Path(f"/proc/{pid}/status").read_text()
                    is_confined = FILTERS.findall(status) != OWN_FILTERS
                    if "hutch-init" in status and is_confined and not children_of(pid):
                        found.append(pid)
            return found

        wait_until(find)
        return found[0]

    def run(self, script):
        self.spare()
        done = self.ask(f"run {script}")
        assert self.had_spare, done
        return done

    def catch_up(self):
        """The spare that follows a miss was begun before it, and may be out of date too."""
        self.spare()
        self.ask("run true")
        self.run("true")
        self.spare()

    def reach_template(self):
        """Runs jobs until their root is on another file system than their /tmp."""
        for _ in range(8):
            self.spare()
            if len(set(self.ask("run stat -c %d / /tmp").ok().split())) == 2:
                return
        assert not HAS_TEMPLATES

    def outcome(self):
        varying = ["wall_ms", "cpu_ms", "peak_memory_bytes", "scope_ms"]
        return {key: value for key, value in self.record.items() if key not in varying}


def holds(pid, word):
    """Whether a process has this in its own memory."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1] == "rw-p":
                memory.seek(start)
                if word.encode() in memory.read(end - start):
                    return True
    return False


def test_nothing_passes_from_one_job_to_the_next(box, program):
    box.write("probes.py", PROBES)
    box.write("~/.npmrc", f"//registry.example.org/:_authToken={SECRET}\n")
    caller = Caller(box, program, "env=ALWAYS=for-every-job")
    caller.reach_template()
    caller.send("with env=ONCE=for-one-job")
    twice = caller.run("echo $ONCE; python3 -IS probes.py && python3 -IS probes.py").ok()
    assert twice == "for-one-job\n\nfile mq msg port process pty sem shm socket traffic"
    if os.geteuid() == 0 and not IS_SANITIZED:
        init = caller.spare()
        assert holds(init, "for-every-job")
        assert not holds(init, "for-one-job") and not holds(init, SECRET)
    assert caller.run("echo $ALWAYS $ONCE; python3 -IS probes.py").ok() == "for-every-job"


@needs_templates
def test_a_template_keeps_nothing_of_a_job(box, program):
    box.write("probes.py", TEMPLATE_PROBES)
    caller = Caller(box, program, "nested")
    twice = "python3 -IS probes.py >/dev/null && python3 -IS probes.py"
    assert {"hint", "lease"} <= set(caller.ask(f"plain {twice}").ok().split())
    caller.reach_template()
    assert caller.run(twice).ok() == ""
    remount = "mount -o remount,rw,bind / || mount -o remount,rw,bind /etc || umount -l /dev/null"
    assert caller.run(f"unshare -rm sh -c '{remount} || echo refused'").ok() == "refused"

    # Its mount point would appear in every job.
    caller.spare()
    caller.send("start echo ready; sleep 600")
    assert caller.read() == "ready"
    (name,) = re.findall(r"run-[0-9a-f]{6}", box.call("ls").ok())
    source = box.write("~/late/file", "x").parent
    done = box.call("update", name, f"--read={source}:/late")
    assert done.code == 125 and "shares its read-only root" in done.err
    box.call("update", name, f"--read={source}:/tmp/late").ok()
    caller.ask("cancel")
    assert caller.run("ls /tmp; test ! -e /late").ok() == ""


@needs_templates
def test_a_template_is_not_used_once_the_host_has_changed(root_box, program):
    """In a mount namespace of the caller's own, where a device can be replaced."""
    devices = " ".join(f"/dev/{name}" for name in "null zero full random urandom tty".split())
    prelude = (
        f"mount -t tmpfs x /usr/src; cp -a {devices} /usr/src; mount -B /usr/src /dev; exec $0"
    )
    caller = Caller(root_box, "unshare", "-m", "sh", "-ec", prelude, program)
    inside = ["nsenter", "-m", "-t", str(caller.process.pid), "sh", "-ec"]
    changes = ["cp -a /dev/full /dev/new; mv /dev/new /dev/full", "mount -t tmpfs x /usr/src"]
    script = "stat -c %d:%i /dev/full /usr/src"
    for change in changes:
        caller.reach_template()
        caller.spare()
        wanted = subprocess.check_output([*inside, f"{change}; {script}"], text=True).strip()
        for _ in range(3):
            caller.spare()
            assert caller.ask(f"run {script}").ok() == wanted


def test_a_job_has_the_guards_and_the_result_of_a_plain_run(repo, program):
    repo.write(".env")
    caller = Caller(repo, program, "memory=32M", "pids=32")
    caller.reach_template()
    script = (
        "cut -d' ' -f5,6 /proc/self/mountinfo | sort;"
        "grep -E '^(Cap|NoNew|Secc|Sig[BI])' /proc/self/status;"
        "stat -c '%n %a %u' /* /etc/* /dev/* /sys/*/*; cat /etc/passwd;"
        "cat /proc/self/limits $HUTCH .env; env; ls /proc/self/fd; unshare -r true;"
        "echo x >/dev/stderr; echo two >file; echo x >.envrc; mkdir -p .vscode;"
        "echo {} >.vscode/tasks.json; exit 3"
    )
    prepared, outcome = caller.run(script), caller.outcome()
    assert SECRET not in prepared.out and not repo.path(".vscode/tasks.json").exists()
    repo.call("undo").ok()
    assert repo.read("file") == "one\n"
    plain = caller.ask(f"plain {script}")
    assert prepared.out.splitlines() == plain.out.splitlines()
    assert (prepared.code, outcome) == (3, caller.outcome())
    caller.spare()
    caller.ask("run true")
    caller.run("dd if=/dev/zero of=/dev/null bs=100M count=1")
    assert caller.record["outcome"] == "out-of-memory"


def test_a_spare_is_not_used_once_the_host_has_changed(repo, program):
    caller = Caller(repo, program)
    caller.spare()
    repo.write(".env")
    os.link(repo.write("~/linked"), repo.path("linked"))
    done = caller.ask("run cat .env")
    assert SECRET not in done.out and not caller.had_spare
    assert done.err.count("is a copy now") == 1

    # The plan is the same, but the cover has gone with the old file.
    caller.catch_up()
    repo.path(".env").rename(repo.path("~/old"))
    repo.write(".env")
    assert SECRET not in caller.ask("run cat .env").out and not caller.had_spare

    caller.catch_up()
    repo.write("~/.gitconfig", "[user]\nname = Another User\n")
    assert caller.ask("run git config user.name").ok() == "Another User"

    caller.catch_up()
    repo.write("hutch.yaml", "pids: 50\n")
    assert "51" in caller.ask("run grep processes /proc/self/limits").out and not caller.had_spare

    caller.catch_up()
    caller.send("with pids=40")
    assert "41" in caller.ask("run grep processes /proc/self/limits").out and not caller.had_spare
    assert SECRET not in caller.run("cat .env").out


@pytest.mark.parametrize("common", [[], ["timeout=7m"]])
def test_a_command_with_its_own_time_limit_gets_a_spare(box, program, common):
    caller = Caller(box, program, *common)
    script = "cat $HUTCH; stat -c '%a %u' $HUTCH"
    caller.send("with timeout=9m")
    prepared, outcome = caller.run(script).ok(), caller.outcome()
    assert "--timeout 9m" in prepared and "--timeout 7m" not in prepared
    caller.send("with timeout=1ms")
    caller.run("sleep 60")
    assert caller.record["outcome"] == "timeout" and "1ms" in caller.record["message"]

    # Neither limit stays for the next command.
    assert re.findall("--timeout (.*)", caller.run("cat $HUTCH").ok()) == ["7m"] * len(common)
    plain = Caller(box, program, "timeout=9m")
    assert (plain.ask(f"plain {script}").ok(), plain.outcome()) == (prepared, outcome)


def test_what_cannot_be_built_ahead_runs_as_usual(box, program):
    caller = Caller(box, program, "cow")
    assert caller.ask("run echo x >new; cat new").ok() == "x"
    assert caller.record["sandbox"] and not box.path("new").exists()
    caller.send("with read=missing")
    assert caller.ask("run true").code == 125 and "missing" in caller.record["message"]


def test_jobs_end_on_request_and_with_their_caller(box, program):
    caller = Caller(box, program, "no-workspace")
    caller.send("threads")
    assert caller.read() == "done"
    for ending in ["cancel", "free"]:
        caller.send("start echo ready; sleep 600")
        assert caller.read() == "ready"
        caller.ask(ending)
        assert caller.record["outcome"] == "cancelled"
    assert not children_of(caller.process.pid)

    caller = Caller(box, program, "no-workspace")
    caller.send("start echo ready; sleep 600")
    assert caller.read() == "ready"
    caller.spare()
    pids = descendants(caller.process.pid)
    caller.process.kill()
    wait_until(lambda: not any(is_alive(pid) for pid in pids))
    for pid in pids:
        assert not list(Path("/sys/fs/cgroup").glob(f"memory{OWN_CGROUP}/hutch-*-{pid}-*"))


@pytest.mark.slow
def test_unread_output_does_not_keep_it_from_being_freed(box, program):
    caller = Caller(box, program)
    caller.send("start echo ready; until [ -e go ]; do sleep 0.01; done; touch going; yes >&2")
    assert caller.read() == "ready"
    box.write("go")
    wait_until(box.path("going").exists)
    caller.ask("free")
    assert caller.record["outcome"] == "cancelled"


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_a_batch_uses_them_for_jobs_that_share_a_policy(box):
    jobs = [{"command": "sleep 0.02; echo $N", "env": {"N": number}} for number in range(6)]
    for number, job in enumerate(jobs):
        job["timeout"] = f"{number + 1}m"
    jobs[-1]["command"] = "touch waiting; until [ -e go ]; do sleep 0.01; done; echo $N"
    box.write("~/jobs", "".join(json.dumps(job) + "\n" for job in jobs))
    argv = [box.hutch, "batch", "-j1", box.path("~/jobs")]
    batch = box.spawn(argv, env={**box.env, "HUTCH_DEBUG": "1"})
    wait_until(box.path("waiting").exists)

    # Every init is a copy of the server, which must not have been told of a job's variables.
    (server,) = [Path(f"/proc/{pid}/cmdline").read_text() for pid in children_of(batch.pid)]
    assert "--serve-prepared" in server and "N=" not in server
    box.write("go")
    results = [json.loads(line) for line in finish(batch).ok().splitlines()]
    assert [result["stdout"] for result in results] == [f"{number}\n" for number in range(6)]
    assert any(IN_A_SPARE in result["stderr"] for result in results)
    assert not box.survivors()
