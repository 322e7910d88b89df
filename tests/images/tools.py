"""Images made by umoci and skopeo."""

import subprocess

from harness import need

# The second layer removes a file, and replaces a folder. The two tags share the first.
RECIPE = """
    umoci init --layout layout && umoci new --image layout:base
    umoci unpack --rootless --image layout:base one && cd one/rootfs
    mkdir -p bin etc opt/old tmp && cp "$(command -v busybox)" bin
    for name in sh cat ls env true id stat; do ln -s busybox bin/$name; done
    echo base >etc/version && echo gone >etc/gone && echo old >opt/old/file
    cd ../.. && umoci repack --image layout:base one
    umoci unpack --rootless --image layout:base two && cd two/rootfs
    rm -r etc/gone opt/old && echo app >etc/version && echo new >opt/new
    cd ../.. && umoci repack --image layout:app two
    umoci config --image layout:app --config.env PATH=/bin --config.env 'GREETING=hello there'
    chmod -R a+rX .
"""


class Tools:
    def __init__(self, folder):
        need("umoci", "skopeo", "busybox")
        folder.mkdir()
        self.folder, self.layout, self.root = folder, folder / "layout", folder / "two/rootfs"
        self.sh(RECIPE)

    def sh(self, script):
        env = {"PATH": "/usr/bin:/bin", "HOME": str(self.folder), "TMPDIR": str(self.folder)}
        done = subprocess.run(
            ["sh", "-ec", script], cwd=self.folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def copy(self, source, target, flags=""):
        skopeo = "skopeo --insecure-policy copy -q --dest-tls-verify=false"
        self.sh(f"{skopeo} {flags} {source} {target}")

    def saved(self, transport, name=""):
        path = self.folder / f"{transport}.tar"
        if not path.exists():
            self.copy("oci:layout:app", f"{transport}:{path}{name}")
            path.chmod(0o644)
        return path
