"""Runs hutch under fault_tracer.c, and reads its log."""

import errno
import re
import signal
from dataclasses import dataclass

from harness import IS_SANITIZED

# As hutch uses them, these have no way to fail. Linux frees a descriptor whatever close() returns.
INFALLIBLE = """arch_prctl brk clock_gettime clock_nanosleep close dup2 exit exit_group futex
    getegid geteuid getgid getpid getppid getrandom getsid gettid getuid kill munmap
    pidfd_send_signal poll restart_syscall rseq rt_sigaction rt_sigpending rt_sigprocmask
    rt_sigreturn set_robust_list set_tid_address setfsgid setfsuid sysinfo umask uname wait4
    waitid""".split()

# A sanitizer makes these for itself too, and gives up if one fails.
SANITIZERS_OWN = """clone madvise mmap mprotect open openat prctl prlimit64 read readlink
    readlinkat sched_getaffinity sigaltstack""".split()

# A kill at one of these leaves just what a kill at the next call does.
READING = """access faccessat faccessat2 fgetxattr flistxattr fstat fstatfs getcwd getdents64
    lseek mmap mprotect newfstatat pread64 read readlink readlinkat statfs statx""".split()

NEEDING_SPACE = """fsetxattr fsync ftruncate linkat mkdir mkdirat mknodat rename renameat renameat2
    sendfile symlinkat write""".split()

CRASHES = [signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGSEGV]


@dataclass
class Fault:
    call: str = "none"
    error: int = 0  # 0 kills the process
    path: str = ""
    descriptors: int = 0  # how many each process may have; 0 for the usual limit

    def __str__(self):
        if self.descriptors:
            return f"{self.descriptors} descriptors"
        return f"{errno.errorcode.get(self.error, 'SIGKILL')} at {self.call} {self.path}"


LIST_CALLS, NO_FAULT = Fault("all"), Fault()
DESCRIPTOR_LIMITS = [Fault(descriptors=count) for count in range(4, 60)]


def matching(faults, pattern):
    found = [fault for fault in faults if re.search(pattern, str(fault))]
    assert found, f"no call is like {pattern}"
    return found


class Tracer:
    """`command` is the program that is not to be traced: the one in the sandbox."""

    def __init__(self, box, tools, command):
        self.program, self.command = tools / "fault_tracer", command
        self.log = box.write("../trace", "")
        box.env["ASAN_OPTIONS"] = "detect_leaks=0"  # the leak checker can't run under a tracer

    def prefix(self, fault):
        limit = ["prlimit", f"--nofile={fault.descriptors}"] if fault.descriptors else []
        return [self.program, self.log, self.command, fault.call, fault.error, *limit]

    def has_killed(self, fault):
        return fault.error == 0 and bool(self.rows("fault"))

    def check_ending(self, fault, done):
        """A failure has a reason, or the status of a command that was killed."""
        assert done.code >= 0, f"it hung: {done}"
        assert done.code - 128 not in CRASHES, f"it crashed: {done}"
        is_silent = 0 < done.code < 128 and not done.err
        assert not is_silent or self.has_killed(fault), f"no reason was given: {done}"

    def rows(self, kind):
        rows = (line.split() for line in self.log.read_text().splitlines())
        return [row[1:] for row in rows if row[0] == kind]

    def pids(self):
        return {int(pid) for pid, _ in self.rows("process")}

    def calls(self):
        return [(call.split(":")[1], call, "".join(path)) for _, call, *path in self.rows("call")]

    def failures(self):
        """One for each call in the log that can fail."""
        spared = INFALLIBLE + (SANITIZERS_OWN if IS_SANITIZED else [])
        return [
            Fault(call, errno.ENOSPC if name in NEEDING_SPACE else errno.ENOMEM, path)
            for name, call, path in self.calls()
            if name not in spared
        ]

    def kills(self):
        if IS_SANITIZED:
            return []  # a helper that is killed would leave its marks on the stack that it borrows
        spared = INFALLIBLE + READING
        return [Fault(call, 0, path) for name, call, path in self.calls() if name not in spared]
