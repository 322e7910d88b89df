"""What packaging/serve holds, in the hands of the programs that read it."""

import json
import ssl
import subprocess
import urllib.request
from pathlib import Path

import pytest
from harness import finish, need, wait_until
from serving import KEY

FOLDER = Path(__file__).parents[2] / "packaging/serve"
CERTIFY = """
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=mock \
        -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt && cp tls.crt ca.crt
"""
API_SERVER = """
    --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=192.0.2.10
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens
    --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key
    --service-account-issuer=https://cluster.test --service-cluster-ip-range=198.51.100.0/24
"""
TOKEN = "made-up-token"

pytestmark = pytest.mark.parametrize("box", ["user"], indirect=True)


def test_systemd_finds_no_fault_in_the_unit(box):
    """It only warns of a setting that it doesn't know."""
    need("systemd-analyze")
    text = (FOLDER / "hutch-serve.service").read_text()
    unit = box.write("hutch-serve.service", text.replace("=hutch serve", f"={box.hutch} serve"))
    box.env["XDG_RUNTIME_DIR"] = str(box.mkdir("~/run"))
    done = box.host(f"systemd-analyze --user --man=no verify {unit}")
    assert done.code == 0 and unit.name not in done.err, done


@pytest.fixture
def kubectl(box, fixtures):
    """Calls an API server that has no nodes and no controllers."""
    programs = fixtures / "kubernetes/env/bin"
    if not programs.is_dir():
        pytest.skip("needs what `scripts/fixtures kubernetes` fetches")
    box.host(CERTIFY).ok()
    box.write("tokens", f"{TOKEN},admin,1,system:masters\n")
    with box.write("log", "").open("a") as log:
        quiet = {"stdout": log, "stderr": subprocess.STDOUT}
        servers = [box.spawn([programs / "etcd"], **quiet)]
        servers.append(box.spawn([programs / "kube-apiserver", *API_SERVER.split()], **quiet))

    def is_ready():
        assert all(server.poll() is None for server in servers), box.read("log")
        ask = urllib.request.Request(
            "https://127.0.0.1:6443/readyz", headers={"Authorization": f"Bearer {TOKEN}"}
        )
        try:
            return urllib.request.urlopen(ask, context=trust, timeout=10).read() == b"ok"
        except OSError:
            return False

    def call(words, text=None):
        argv = [programs / "kubectl", "--server=https://127.0.0.1:6443", f"--token={TOKEN}"]
        argv += ["--certificate-authority=ca.crt", "--namespace=hutch", *words.split()]
        return finish(box.spawn(argv), text)

    trust = ssl.create_default_context(cafile=box.path("ca.crt"))
    wait_until(is_ready)
    return call


@pytest.mark.slow
def test_kubernetes_takes_the_manifests_and_hutch_their_options(kubectl, box, serve, small_root):
    manifests = (FOLDER / "kubernetes.yaml").read_text()
    apply = "apply --validate=strict --warnings-as-errors --filename=-"
    assert kubectl(apply, manifests).ok().count(" created") == 5
    assert "procMont" in kubectl(apply, manifests.replace("procMount", "procMont")).err

    # Pod Security refuses only pods, so this does what the controllers would.
    kubectl("create serviceaccount default").ok()
    spec = json.loads(kubectl("get statefulset hutch --output=json").ok())["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", **spec["template"]}
    pod["metadata"]["name"] = "hutch-0"
    pod["spec"]["volumes"].append({"name": "state", "persistentVolumeClaim": {"claimName": "c"}})
    create = "create --dry-run=server --validate=strict --filename=-"
    kubectl(create, json.dumps(pod)).ok()

    # But for three settings, the pod meets the strictest level.
    kubectl("label --overwrite namespace hutch pod-security.kubernetes.io/enforce=restricted").ok()
    wait_until(lambda: "violates PodSecurity" in kubectl(create, json.dumps(pod)).err)
    [container] = pod["spec"]["containers"]
    default = {"type": "RuntimeDefault"}
    container["securityContext"].update(
        seccompProfile=default, appArmorProfile=default, procMount="Default"
    )
    kubectl(create, json.dumps(pod)).ok()

    peers = [word for word in container["args"] if word.startswith("--peer=")]
    assert len(peers) == spec["replicas"]
    options = [
        word.replace("$(POD_NAME)", "hutch-0").replace("/run/secrets/hutch", str(box.workspace))
        for word in container["args"]
    ]
    server = serve(*options, f"--image={small_root}", E2B_API_KEY=KEY)
    server.url = server.url._replace(netloc=f"127.0.0.1:{container['ports'][0]['containerPort']}")
    server.authority = box.path("ca.crt")
    assert server.fetch("GET", container["readinessProbe"]["httpGet"]["path"]).status == 200
    assert server.create().id.endswith("hutch0")
