"""What is particular to --isolation wasm: its engine, its modules, and WASI's calls."""

import os
import shutil
import signal
import struct
from pathlib import Path

import pytest
from harness import SECRET, children_of, finish, is_watcher

pytestmark = pytest.mark.parametrize("tier", ["wasm"], indirect=True)

WASI = "wasi_snapshot_preview1"
MAGIC = b"\0asm\1\0\0\0"
WASI_EBADF, WASI_EFAULT = 8, 21


def sized(data):
    data = data.encode() if isinstance(data, str) else data
    return bytes([len(data) & 0x7F | 0x80, len(data) >> 7]) + data


def module(code, data=b"", start="_start", write=(WASI, "fd_write")):
    """Function 0 is fd_write, 1 is proc_exit, and 2 has this code. The data lies at address 0."""
    imports = [(*write, 1), (WASI, "proc_exit", 2)]
    sections = {
        1: bytes.fromhex("03 600000 60047f7f7f7f017f 60017f00"),
        2: b"\2" + b"".join(sized(one) + sized(name) + bytes([0, t]) for one, name, t in imports),
        3: b"\1\0",
        5: b"\1\0\1",
        7: b"\2" + sized(start) + b"\0\2" + sized("memory") + b"\2\0",
        10: b"\1" + sized(bytes.fromhex(f"00 {code} 0b")),
        11: b"\1\0\x41\0\x0b" + sized(data),
    }
    return MAGIC + b"".join(bytes([key]) + sized(content) for key, content in sections.items())


def run_bytes(box, tier, content):
    box.write("made.wasm").write_bytes(content)
    return box.recorded(*tier.options, "made.wasm")


def assert_not_started(done, result, code, reason):
    assert (done.code, done.out, result["exit_code"]) == (code, "", code), done
    assert (result["started"], result["outcome"]) == (False, "error")
    assert reason in result["message"] and done.err == f"hutch: {result['message']}\n"


def installed(box):
    return Path(shutil.which("wasmer", path=box.env["PATH"]))


def lineage(pid):
    """A process, its last child, and so on."""
    children = [child for child in children_of(pid) if not is_watcher(child)]
    return [pid, *(lineage(children[-1]) if children else [])]


def test_a_missing_engine_names_its_package(box, tier):
    box.env["PATH"] = "/nowhere"
    tier.run(["say ran"]).refused("wasmer", "conda-forge")
    box.call("explain", *tier.options).refused("wasmer", "conda-forge")


@pytest.mark.parametrize("way", ["workspace", "grant", "link", "libraries"])
def test_an_engine_that_a_sandbox_could_have_changed_is_not_used(box, tier, way):
    usual = box.env["PATH"]
    prefix = box.mkdir("env" if way == "workspace" else "../env")
    folder = box.script(prefix / "bin/wasmer", "echo planted >&2; exit 3").parent
    box.mkdir(prefix / "conda-meta")
    plugins = box.mkdir(prefix / "lib/plugins")
    options = {"grant": [f"--write={folder}"], "libraries": [f"--write={plugins}"]}.get(way, [])
    if way == "link":
        box.path("tools").symlink_to(folder)

    box.env["PATH"] = first = str(box.path("tools") if way == "link" else folder)
    tier.run(["say ran"], *options).refused(first, "could have changed")
    box.env["PATH"] = f"{first}:{usual}"
    tier.expect({"say ran": "ran"}, *options)

    box.env["PATH"] = str(folder)
    elsewhere = [f"--read={tier.probe}", "--no-workspace"]
    tier.run(["say ran"], *elsewhere, cwd="~/").refused("status 3: planted")


def test_the_engine_is_found_through_a_link_and_brings_its_libraries(box, tier):
    engine = installed(box)
    (box.mkdir("~/bin") / "wasmer").symlink_to(engine)
    box.env["PATH"] = str(box.path("~/bin"))
    tier.expect({"say ran": "ran"})
    paths = box.explain(*tier.options)["paths"]
    shared = {one["source"] for one in paths if one["origin"] == "--isolation wasm"} - {None}
    assert shared == {str(engine), str(engine.parents[1] / "lib"), f"{box.hutch}-wasm"}


def test_what_cannot_be_honoured_is_refused(box, tier):
    for option in ["--sudo", "--setup=true", "--ask", "--add-host=a.test=127.0.0.1"]:
        tier.run(["say ran"], option).refused(f"wasm can't honour {option.split('=')[0]}:")
    tier.run(["say ran"], "--file=/run/hutch/wasm/wasmer.toml=x").refused("its engine")
    tier.run(["say ran"], f"--hide={installed(box)}").refused("is hidden")
    tier.expect({"say ran": "ran"}, "--pids=1", "--deny=a.test")


def test_only_a_module_is_run(box, tier):
    box.write("package/wasmer.toml", '[package]\nname = "a/b"\nversion = "1.0.0"\n')
    box.write("text.wat", '(module (func (export "_start")) (memory (export "memory") 1))')
    box.call("run", "wasmer", "compile", tier.probe, "-o", "native.wasm").ok()
    for name, code, reason in [
        ("native.wasm", 126, "not a WebAssembly module"),
        ("text.wat", 126, "not a WebAssembly module"),
        ("/bin/true", 126, "not a WebAssembly module"),
        ("package", 126, "not a file"),
        ("made-up/package", 127, "no such module"),
        ("https://a.test/package", 127, "no such module"),
        (shutil.copy(tier.probe, box.top), 127, "--read"),
    ]:
        assert_not_started(*box.recorded(*tier.options, name), code, reason)
    assert box.call("run", "wasmer", "run", "native.wasm", "say", "ran").ok() == "ran"


def test_a_module_that_cannot_run_says_why(box, tier):
    assert run_bytes(box, tier, module(""))[0].ok() == ""
    for content, reason in [
        (module("")[:-3], "damaged"),
        (module("ff"), "damaged"),
        (module("6a"), "not valid: type mismatch"),
        (module("", start="_initialize"), "exports _start"),
        (module("", write=("wasix_32v1", "sock_open")), "wasix_32v1.sock_open"),
        (module("", write=(WASI, "proc_exec")), "proc_exec"),
        (b"\0asm\x0d\0\1\0", "component"),
    ]:
        assert_not_started(*run_bytes(box, tier, content), 126, reason)


@pytest.mark.parametrize(
    ("code", "reason"),
    [("417f 280000 1a", "out of bounds"), ("4101 4100 6e 1a", "divide by zero"), ("1002", "stack")],
)
def test_a_trap_is_an_abort(box, tier, code, reason):
    done, result = run_bytes(box, tier, module(code))
    assert (done.code, result["outcome"], result["started"]) == (134, "signaled", True), done
    assert done.err.startswith("hutch: the module trapped") and reason in done.err


def test_bulk_instructions_and_references_survive_rewriting(box, tier):
    fill, copy, load = "4100 4107 4104 fc0b00", "4110 4100 4104 fc0a0000", "4113 2d0000"
    assert run_bytes(box, tier, module(f"d202 1a {fill} {copy} {load} 1001"))[0].code == 7


def test_the_memory_that_a_call_borrows_is_put_back(box, tier):
    data = struct.pack("<II", 0, 120) + b"x" * 112
    done, _ = run_bytes(box, tier, module("4101 4100 4101 41f800 1000 1a" * 2, data))
    assert done.code == 0 and done.out.encode() == data * 2


@pytest.mark.parametrize(
    ("fd", "span", "error"),
    [(1, (65535, 1), 0), (1, (65535, 2), WASI_EFAULT), (63, (0, 1), WASI_EBADF)],
)
def test_a_bad_argument_is_an_error(box, tier, fd, span, error):
    code = f"41{fd:02x} 4100 4101 4108 1000 1001"
    done, _ = run_bytes(box, tier, module(code, struct.pack("<II", *span)))
    assert (done.code, done.out) == (error, "" if error else "\0")


def test_a_status_of_the_modules_own_is_no_failure_of_hutch(box, tier):
    report = "/run/hutch/wasm/report"
    forgeries = [f"write {report}/failure -forged", f"remove {report}/failure"]
    done, result = tier.recorded([*forgeries, f"rename {report} /run/old", "exit 127"])
    assert [line[0] for line in done.out.splitlines()] == ["!"] * 3
    assert (result["exit_code"], result["outcome"], result["started"]) == (127, "exited", True)


def test_proc_is_closed_to_the_module(box, tier):
    box.path("link").symlink_to("/proc/self/comm")
    steps = ["read /proc/self/status", "read link", "write link name"]
    tier.expect(dict.fromkeys(steps))
    assert None not in tier.ask_outside(steps)


def test_no_value_is_on_a_command_line_or_reaches_the_engine(box, tier):
    box.env["TOKEN"] = SECRET
    running = tier.start(["say ready", "env TOKEN", "line"], "--env=TOKEN")
    assert running.stdout.readline() == f"{SECRET}\n"
    pids = lineage(running.pid)
    assert Path(f"/proc/{pids[-1]}/comm").read_text() == "wasmer\n"
    seen = [f"/proc/{pids[-1]}/environ", *(f"/proc/{pid}/cmdline" for pid in pids)]
    assert not any(SECRET in Path(path).read_text() for path in seen)
    finish(running, "\n").ok()


@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGKILL, "killed by signal 9"), (signal.SIGSTOP, "hung")]
)
def test_an_engine_that_crashes_or_hangs_is_reported(box, tier, number, reason):
    running = tier.start(["say ready", "spin"], tier.result_option())
    pids = lineage(running.pid)
    os.kill(pids[-1], number)
    done, result = finish(running), tier.result()
    assert (done.code, result["outcome"], result["started"]) == (125, "error", True), done
    assert "wasmer" in result["message"] and reason in result["message"]
    assert not any(Path(f"/proc/{pid}").exists() for pid in pids)


def test_a_relative_path_prefers_the_current_folder(box, tier):
    box.write("etc/hostname", "mine")
    steps = ["mkdir bin", "write bin/a 1", "mkdir tmp", "write tmp/b 2", "write usr 3"]
    tier.expect({**dict.fromkeys(steps, "ok"), "read etc/hostname": "mine"})
    assert [box.read(name) for name in ["bin/a", "tmp/b", "usr"]] == ["1", "2", "3"]
    assert "/tmp and ./tmp are one path" in tier.run(["say ran"]).err


def test_a_file_that_may_have_gone_astray_is_mentioned(box, tier):
    assert "left /tmp/out, which is not kept" in tier.run(["write tmp/out x"]).err
    done = tier.run(["write /tmp/out x", "remove /tmp/out", "write /dev/null x"])
    assert (done.out, done.err) == ("ok\n" * 3, "")
    tier.expect({"write nowhere/out x": None})


CALLS = r"""
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define CHECK(holds) if (!(holds)) printf("line %d: %s\n", __LINE__, #holds)
#ifdef __wasi__
#define MODERN __attribute__((target("simd128,nontrapping-fptoint,sign-ext")))
#else
#define MODERN
#endif

typedef int lanes __attribute__((vector_size(16)));
static char big[3 << 20], back[3 << 20];

MODERN __attribute__((noinline)) static int mix(volatile lanes *from, double real, size_t size) {
    lanes sum = __builtin_shufflevector(*from, *from * (lanes){16, 16, 16, 16}, 7, 0, 5, 2);
    return sum[0] + sum[3] + (int)real + (signed char)size;
}

int main(void) {
    struct stat st;
    char text[9] = "";
    for (size_t i = 0; i < sizeof big; i++) big[i] = i % 251;
    int fd = open("file", O_RDWR | O_CREAT | O_EXCL, 0644);
    CHECK(open("file", O_RDWR | O_CREAT | O_EXCL, 0644) < 0 && errno == EEXIST);
    struct iovec parts[] = {{big, 5}, {big, 0}, {big + 5, sizeof big - 5}};
    CHECK(writev(fd, parts, 3) == sizeof big && lseek(fd, 0, SEEK_CUR) == sizeof big);
    CHECK(pread(fd, back, sizeof back, 1) == sizeof back - 1 && !memcmp(back, big + 1, 3000000));
    CHECK(pwrite(fd, "far", 3, 5LL << 30) == 3 && lseek(fd, -2, SEEK_END) == (5LL << 30) + 1);
    CHECK(read(fd, text, 8) == 2 && !strcmp(text, "ar"));
    CHECK(!ftruncate(fd, 4) && !posix_fallocate(fd, 0, 9) && !fsync(fd) && !fdatasync(fd));
    CHECK(!fcntl(fd, F_SETFL, O_APPEND) && (fcntl(fd, F_GETFL) & O_APPEND));
    CHECK(!lseek(fd, 0, SEEK_SET) && write(fd, "x", 1) == 1);
    CHECK(!futimens(fd, (struct timespec[]){{1, 2}, {3, 4}}) && !fstat(fd, &st));
    CHECK(st.st_size == 10 && st.st_atim.tv_sec == 1 && st.st_mtim.tv_nsec == 4);
    CHECK(!isatty(fd) && !close(fd) && close(fd) < 0 && errno == EBADF);
    CHECK(write(open("file", O_RDONLY), "x", 1) < 0 && errno == EBADF);

    CHECK(!symlink("file", "link") && readlink("link", text, 8) == 4 && !strcmp(text, "file"));
    CHECK(!lstat("link", &st) && S_ISLNK(st.st_mode) && !stat("link", &st) && S_ISREG(st.st_mode));
    CHECK(open("link", O_RDONLY | O_NOFOLLOW) < 0 && errno == ELOOP);
    CHECK(!opendir("file") && errno == ENOTDIR && !unlink("file") && !unlink("link"));

    CHECK(!mkdir("many", 0755) && !chdir("many"));
    for (int i = 0; i < 700; i++) {
        sprintf(back, "%0100d", i);
        CHECK(!close(creat(back, 0644)));
    }
    CHECK(!chdir(getenv("PWD")) && rmdir("many") < 0 && errno == ENOTEMPTY);
    DIR *folder = opendir("many");
    for (struct dirent *entry; (entry = readdir(folder));)
        CHECK(entry->d_type == DT_DIR || !unlinkat(dirfd(folder), entry->d_name, 0));
    CHECK(!rmdir("many"));

    struct timespec before, after;
    CHECK(!clock_gettime(CLOCK_MONOTONIC, &before) && !usleep(200000));
    CHECK(!clock_gettime(CLOCK_MONOTONIC, &after) && time(NULL) > 1700000000);
    CHECK((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >= 2e8);
    struct pollfd streams[] = {{0, POLLIN}, {1, POLLOUT}};
    CHECK(poll(streams, 1, 10) == 0);
    CHECK(poll(streams, 2, 60000) == 1 && !streams[0].revents && (streams[1].revents & POLLOUT));
    CHECK(!getentropy(back, 32) && !getentropy(back + 32, 32) && memcmp(back, back + 32, 32));
    printf("%d\n", mix(&(lanes){1, 2, 3, 4}, before.tv_sec < 0 ? 0 : 2.5, streams[1].fd + 254));
}
"""


def test_calls_do_what_they_do_natively(box, tier, build):
    source = box.write("../calls.c", CALLS)
    for name, options in [("calls", []), ("calls.wasm", tier.options)]:
        shutil.copy(build(source, name), box.workspace)
        running = box.spawn([box.hutch, "run", *options, f"./{name}"])
        assert running.stdout.read() == "68\n", finish(running)
        finish(running).ok()


ARGUMENTS = r"""
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wasi/api.h>

#define GIVES(error, call) if ((call) != __WASI_ERRNO_##error) printf("%s\n", #call)
#define IMPORT(name) __attribute__((import_module("wasi_snapshot_preview1"), import_name(#name)))
#define HERE 3
#define CLOSED 77
#define OUTSIDE ((void *)0xfffffff0)

/* The C library's own wrappers take no length. */
IMPORT(path_create_directory) int make(int, const char *, size_t);
IMPORT(path_rename) int move(int, const char *, size_t, int, const char *, size_t);

int main(void) {
    static char name[5000];
    struct stat st;
    __wasi_prestat_t prestat;
    __wasi_fd_t opened;
    memset(name, 'a', sizeof name);
    GIVES(BADF, make(CLOSED, "made", 4));
    GIVES(BADF, make(-1, "made", 4));
    GIVES(FAULT, make(HERE, OUTSIDE, 4));
    GIVES(INVAL, make(HERE, "made\0x", 6));
    GIVES(NAMETOOLONG, make(HERE, name, sizeof name));
    GIVES(SUCCESS, make(HERE, "made and more", 4));
    GIVES(BADF, move(HERE, "made", 4, CLOSED, "moved", 5));
    GIVES(FAULT, move(HERE, "made", 4, HERE, OUTSIDE, 5));
    GIVES(FAULT, __wasi_path_open(HERE, 0, "file", __WASI_OFLAGS_CREAT, 0, 0, 0, OUTSIDE));
    GIVES(FAULT, __wasi_clock_time_get(0, 0, OUTSIDE));
    GIVES(FAULT, __wasi_random_get(OUTSIDE, 8));
    GIVES(NOTSUP, __wasi_sock_shutdown(1, 1));

    GIVES(SUCCESS, __wasi_path_open(HERE, 0, "made", 0, 0, 0, 0, &opened));
    GIVES(INVAL, __wasi_fd_filestat_set_times(opened, 0, 0, 3));
    GIVES(SUCCESS, __wasi_path_filestat_set_times(opened, 0, ".", 0, 7e9, __WASI_FSTFLAGS_MTIM));
    GIVES(BADF, __wasi_fd_prestat_get(opened, &prestat));
    GIVES(BADF, __wasi_fd_renumber(opened, CLOSED));
    GIVES(SUCCESS, __wasi_fd_renumber(opened, opened));
    GIVES(SUCCESS, fstat(opened, &st));
    GIVES(SUCCESS, __wasi_fd_renumber(HERE, opened));
    GIVES(SUCCESS, __wasi_fd_prestat_get(opened, &prestat));
    GIVES(BADF, __wasi_fd_close(HERE));
    printf("%d\n", (int)st.st_mtim.tv_sec);
}
"""


def test_a_call_with_a_bad_descriptor_path_or_address_does_nothing(box, tier, build):
    shutil.copy(build(box.write("../arguments.c", ARGUMENTS), "arguments.wasm"), box.workspace)
    assert box.call("run", *tier.options, "arguments.wasm").ok() == "7"
    assert [box.path(name).exists() for name in ["made", "moved", "file"]] == [True, False, False]
