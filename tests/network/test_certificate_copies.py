"""The converted certificates that sandboxes with no authority share."""

import base64
import os
import time

ALLOW = "--allow=a.test"
SETTLED_S = 0.15
FILES = "/run/hutch/ca-bundle.pem /run/hutch/ca-extra.pem /run/hutch/ca-bundle.jks"


def made_up_certificate():
    digits = base64.b64encode(os.urandom(48)).decode()
    return f"-----BEGIN CERTIFICATE-----\n{digits}\n-----END CERTIFICATE-----\n"


def test_a_copy_is_exact_and_read_only_and_follows_the_bundle(box):
    first, second = made_up_certificate(), made_up_certificate()
    bundle = box.write("~/own.pem", first + "a private note\n")
    box.env["SSL_CERT_FILE"] = str(bundle)
    digests = f"sha256sum {FILES} /etc/ssl/certs/ca-certificates.crt"
    mounts = "grep -c /certificates- /proc/self/mountinfo || true"
    time.sleep(SETTLED_S)
    assert box.sh(mounts, ALLOW).ok() == "3"
    tamper = f"for f in {FILES}; do chmod u+w $f; echo >>$f; done 2>/dev/null; {digests}"
    shared = box.sh(tamper, ALLOW).ok()

    # A sandbox from which the copies are hidden gets files of its own.
    hidden = box.sh(f"{mounts}; {digests}", ALLOW, f"--hide=/var/tmp/hutch-etc-{box.uid}").ok()
    assert hidden == f"0\n{shared}"

    before = bundle.stat()
    bundle.write_text(second + "a private note\n")
    os.utime(bundle, ns=(before.st_atime_ns, before.st_mtime_ns))
    for wait_s in [0, SETTLED_S]:
        time.sleep(wait_s)
        assert box.sh("cat $NODE_EXTRA_CA_CERTS", ALLOW).ok() == second.strip()
