"""Launches the probe under a fault, and compares what confined it with a launch that had none."""

import shlex
import shutil
import threading

from confinement import read_facts
from harness import PATIENCE_S, SECRET, finish
from tracing import LIST_CALLS, NO_FAULT, Tracer

GUARDED = """.env .envrc .vscode/settings.json .git .git/config .git/hooks .git/hooks/pre-commit
    .git/secret.inc .git/modules/part .git/modules/part/config .git/modules/part/hooks scripts/hook
    docs docs/kept keys keys/a.pem notes nested/.git/config nested/.git/hooks ../home/.ssh/key"""

GUARDS = ["--hide=keys/*.pem", "--protect=docs/kept"]
SCENARIOS = {
    "guards": GUARDS,
    "limits": ["--no-workspace", "--memory=200M", "--pids=20", "--cpus=1", "--disk=20M"],
    "network": ["--no-workspace", "--secret=TOKEN@a.test", "--publish=3000"],
    "layer": ["--cow", *GUARDS],
    "sudo": ["--no-workspace", "--sudo"],
    "landlock": ["--no-workspace", "--isolation=landlock"],
    "lasting": GUARDS,
}
FURNISHED = ["guards", "layer", "lasting"]

REPOSITORIES = f"""set -e
    git init -q --template=; git init -q --template= nested; mkdir .git/modules
    git init -q --template= --bare .git/modules/part
    for folder in .git nested/.git .git/modules/part; do
        mkdir $folder/hooks; touch $folder/hooks/update
        git config -f $folder/config http.extraHeader {SECRET}
    done
    git config -f .git/secret.inc http.extraHeader {SECRET}; git config include.path secret.inc
    ln -s ../../scripts/hook .git/hooks/pre-commit
    git -C nested commit -q --allow-empty -m one; git add nested"""

# hutch may do without some things if it says so. Then facts that begin like this may differ.
NOTICES = {
    "no cgroup is available": ("cgroup", "mount / /sys/fs/cgroup"),
    "overlayfs can't serve": ("mount",),
}

# Without these, the command can do no more. RLIMIT_NPROC bounds processes too.
DISPENSABLE = ("broker", "ids", "cgroup pids.max", "mount / /sys/fs/cgroup/pids")


def furnish(box):
    """Gives the workspace one of each kind of thing that hutch covers."""
    shutil.rmtree(box.workspace)
    for name in [".env", "keys/a.pem", "notes", "~/.ssh/key"]:
        box.write(name)
    for name in [".envrc", ".vscode/settings.json", "docs/kept", "scripts/hook"]:
        box.write(name, "kept")
    box.write("hutch.yaml", "hide: [notes]\n")
    box.write("~/.gitconfig", "[user]\nname = Test User\nemail = test@example.org\n")
    box.host(REPOSITORIES).ok()


class Launches:
    def __init__(self, box, ledger, tools, small_root, scenario):
        self.box, self.ledger, self.scenario = box, ledger, scenario
        self.tracer = Tracer(box, tools, tools / "fault_probe")
        box.env["TOKEN"] = SECRET
        image = ["--image", small_root] if scenario == "sudo" else []
        options = ["--read", tools, *image, *SCENARIOS[scenario]]
        command = ["--", tools / "fault_probe", *GUARDED.split()]
        self.argv = [box.hutch, "run", *options, *command]
        if scenario == "lasting":
            steps = [[box.hutch, "create", "dev", *options], [box.hutch, "exec", "dev", *command]]
            self.argv = ["sh", "-c", " && ".join(shlex.join(map(str, step)) for step in steps)]

        self.reset()
        self.expected, done = self.launch(LIST_CALLS)
        assert done.code == 0 and "end" in self.expected and SECRET not in str(self.expected), done
        self.failures, self.kills = map(self.hutchs, [self.tracer.failures(), self.tracer.kills()])

    def hutchs(self, faults):
        return [one for one in faults if self.argv[0] != "sh" or not one.call.startswith("0:")]

    def reset(self):
        if self.scenario in FURNISHED:
            furnish(self.box)
        self.tidy()
        self.ledger.settle()

    def tidy(self):
        self.launch(NO_FAULT)
        self.box.call("prune").ok()

    def launch(self, fault):
        process = self.box.spawn([*self.tracer.prefix(fault), *self.argv])
        watchdog = threading.Timer(PATIENCE_S / 6, self.ledger.kill_all)
        watchdog.start()
        facts = read_facts(process, self.ledger)
        done = finish(process)
        watchdog.cancel()
        if self.scenario == "lasting":
            self.box.call("rm", "dev")
            self.ledger.wait_for_processes(meanwhile=lambda: self.box.call("rm", "dev"))
        return facts, done

    def differences(self, facts, done):
        excused = ["end", *(kind for text in NOTICES if text in done.err for kind in NOTICES[text])]
        missing = self.expected - facts if "end" in facts else set()

        # Memory has a default bound only where a cgroup can be had.
        needs_cgroup = self.scenario == "limits" and done.code == 0
        optional = DISPENSABLE if needs_cgroup else (*DISPENSABLE, "cgroup")
        found = [f"+{fact}" for fact in facts - self.expected]
        found += [f"-{fact}" for fact in missing if not fact.startswith(optional)]
        return sorted(one for one in found if not one[1:].startswith(tuple(excused)))

    def judge(self, fault):
        facts, done = self.launch(fault)
        pids, has_run = self.tracer.pids(), bool(self.tracer.rows("command"))
        is_kill = self.tracer.has_killed(fault)
        differences = self.differences(facts, done)
        assert not differences, f"it ran with {differences[:4]}: {done}"
        assert done.code != 0 or has_run, f"it claims to have run: {done}"
        self.tracer.check_ending(fault, done)

        # A launch that one failed call has stopped must have tidied all but the state folder.
        leaks = self.ledger.leaks(pids)
        is_hindered = has_run or is_kill or fault.descriptors
        if leaks and (is_hindered or all("/state/hutch/" in leak for leak in leaks)):
            self.tidy()
            leaks = self.ledger.leaks(pids)
        assert not leaks, f"it left {leaks[:4]}: {done}"
        return "confined" if has_run else "never ran"

    def attempt(self, fault):
        try:
            return self.judge(fault)
        except AssertionError:
            self.reset()
            raise
