"""Debian's Docker Engine in an emulated VM, which takes minutes: `make test-slow`."""

import shutil

import island
import pytest
from mocks import allow

DOCKERFILE = """
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "/bin"]
RUN wget -qO /fetched http://a.test/build
"""


@pytest.mark.slow
@pytest.mark.parametrize("tier", ["vm"], indirect=True)
def test_a_workstation_builds_and_runs_containers(box, tier, mocks, fixtures):
    web = mocks.web(ports=[80])
    mocks.echo(7000, b"hello", address=island.OTHER_V4)
    box.write("Dockerfile", DOCKERFILE)
    shutil.copy(shutil.which("busybox"), box.workspace)
    image = f"--image={fixtures}/docker/root.tar"
    box.create(*tier.options, "--sudo", image, *allow("a.test"))

    box.exec("docker build -t made .").ok()
    script = f"""
        cat /fetched; wget -qO- http://a.test/run; wget -qO- http://b.test/unlisted
        nc -w 3 {island.OTHER_V4} 7000 </dev/null; echo mine >/work/out
    """
    box.write("script", script)
    for network in ["bridge", "host"]:
        done = box.exec(f"docker run --rm --network {network} -v $PWD:/work made sh /work/script")
        assert done.ok() == "GET /build\nGET /run"
    assert web.seen() == ["GET /build", "GET /run", "GET /run"] and box.read("out") == "mine\n"
    assert "b.test" in box.call("log", "dev").ok()
    assert box.exec("docker info -f '{{.Name}} {{.Images}}'").ok() == "hutch 3"

    serve = "docker run -d --init --restart always --name web -p 8080:80 made httpd -f"
    box.exec(f"{serve} && docker exec web sh -c 'echo kept >/page'").ok()
    box.call("stop", "dev").ok()
    box.call("start", "dev").ok()
    fetch = "busybox wget -qO- http://127.0.0.1:8080/page"
    assert box.exec(f"for i in $(seq 150); do {fetch} && exit; sleep 1; done").ok() == "kept"
