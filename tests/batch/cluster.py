"""A real Nomad cluster with TLS and ACLs, in the caller's network namespace."""

import contextlib
import json
import os
import shlex
import ssl
import subprocess
import urllib.request
from pathlib import Path

from harness import wait_until

ADDRESS = "https://127.0.0.1:4646"
CAPABILITIES = ["submit-job", "list-jobs", "read-job", "read-fs", "alloc-exec", "alloc-node-exec"]

# Only these run, so none asks a cloud's metadata service, Consul or Vault.
FINGERPRINTERS = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"


def hierarchies():
    """Each mounted cgroup hierarchy, with this process's own folder in it."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, point, kind, options, *_ = line.split()
        for names, path in own.items():
            is_v1 = kind == "cgroup" and names.split(",")[0] in options.split(",")
            if is_v1 or (kind == "cgroup2" and not names):
                yield point, kind, names, Path(point + path)


class Agent:
    """In pid, mount and cgroup namespaces of its own, so that killing it is as a power cut."""

    def __init__(self, folder, config, path, hidden):
        folder.mkdir()
        (folder / "agent.json").write_text(json.dumps(config))
        self.cgroups, steps = [], ["mount -t tmpfs none /sys/fs/cgroup"]
        for point, kind, names, own in hierarchies():
            cgroup = own / f"hutch-test-{os.getpid()}-{folder.name}"
            cgroup.mkdir()
            self.cgroups.append(cgroup)
            for name in ["cpuset.cpus", "cpuset.mems"] * (names == "cpuset"):
                (cgroup / name).write_text((own / name).read_text())
            steps += [f"mkdir -p {point}", f"mount -t {kind} -o {names or 'rw'} none {point}"]
        steps += [f"mount -t tmpfs none {shlex.quote(str(hidden))}"]
        steps += ["nomad agent -config agent.json & wait"]
        spaces = ["--cgroup", "--mount-proc", "--pid", "--kill-child"]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                ["unshare", *spaces, "sh", "-ec", "; ".join(steps)],
                cwd=folder,
                env={"PATH": path, "HOME": str(folder), "OF_THE_NODE": "private"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: [(one / "cgroup.procs").write_text("0") for one in self.cgroups],
            )

    def kill(self):
        self.process.kill()
        self.process.wait()
        wait_until(self.remove_cgroups)

    def remove_cgroups(self):
        for cgroup in self.cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
        return not any(cgroup.exists() for cgroup in self.cgroups)


class Cluster:
    def __init__(self, top, path, hidden):
        """No agent sees the folder `hidden`."""
        self.top, self.path, self.hidden = top, path, hidden
        self.agents, self.token = {}, ""
        self.certificate = top / "certificate.pem"
        make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=nomad -keyout key.pem -out"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*make.split(), self.certificate, *names], cwd=top, check=True)
        self.certificate.chmod(0o644)

    def start_server(self):
        timing = {"heartbeat_grace": "3s", "min_heartbeat_ttl": "2s"}
        self.start("server", {"server": {"enabled": True, "bootstrap_expect": 1, **timing}})
        wait_until(lambda: self.attempt("status/leader"))
        self.token = self.call("acl/bootstrap", {})["SecretID"]
        rules = f'namespace "default" {{ capabilities = {json.dumps(CAPABILITIES)} }}'
        self.call("acl/policy/batch", {"Name": "batch", "Rules": rules})
        token = self.call("acl/token", {"Type": "client", "Policies": ["batch"]})["SecretID"]
        self.env = {"NOMAD_ADDR": ADDRESS, "NOMAD_CACERT": self.certificate, "NOMAD_TOKEN": token}

    def start_client(self):
        name = f"node-{len(self.agents)}"
        client = {
            "enabled": True,
            "servers": ["127.0.0.1:4647"],
            "network_interface": "lo",
            "cpu_total_compute": 1000,
            "memory_total_mb": 8000,
            "gc_disk_usage_threshold": 100,
            "gc_inode_usage_threshold": 100,
            "options": {"fingerprint.allowlist": FINGERPRINTERS, "driver.allowlist": "raw_exec"},
        }
        driver = {"raw_exec": {"config": {"enabled": True}}}
        self.start(name, {"client": client, "plugin": driver})
        wait_until(lambda: name in self.ready_nodes())
        return name

    def start(self, name, role):
        port = 4646 + 10 * len(self.agents)
        files = {"ca_file": str(self.certificate), "cert_file": str(self.certificate)}
        config = {
            "name": name,
            "data_dir": str(self.top / name / "data"),
            "bind_addr": "127.0.0.1",
            "advertise": dict.fromkeys(["http", "rpc", "serf"], "127.0.0.1"),
            "ports": {"http": port, "rpc": port + 1, "serf": port + 2},
            "disable_update_check": True,
            "consul": dict.fromkeys(
                ["auto_advertise", "server_auto_join", "client_auto_join"], False
            ),
            "acl": {"enabled": True},
            "tls": {"http": True, "key_file": str(self.top / "key.pem"), **files},
        }
        self.agents[name] = Agent(self.top / name, {**config, **role}, self.path, self.hidden)

    def call(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{ADDRESS}/v1/{path}", data, {"X-Nomad-Token": self.token}
        )
        secure = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=self.certificate)
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)
        with opener.open(request, timeout=30) as answer:
            return json.loads(answer.read() or "null")

    def attempt(self, path):
        with contextlib.suppress(OSError):
            return self.call(path)

    def ready_nodes(self):
        return [node["Name"] for node in self.call("nodes") if node["Status"] == "ready"]

    def commands_on(self, name):
        """How many jobs have made the file "started" there."""
        return len(list((self.top / name / "data/alloc").glob("*/job/local/**/started")))

    def close(self):
        for agent in self.agents.values():
            agent.kill()
