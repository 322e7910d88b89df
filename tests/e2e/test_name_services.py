"""Accounts and subordinate ids that only a name service knows. Scripts stand in for its clients."""

import json
import subprocess

import island
import pytest
from harness import finish, need

pytestmark = pytest.mark.parametrize("box", ["user"], indirect=True)


def call(box, nsswitch, *words):
    """Runs hutch as the box's user, with no HOME, in a mount namespace that has the stand-ins."""
    need("getsubids", "newuidmap", "setpriv")
    if not box.as_user():
        pytest.skip("needs root, to stand in for a name service: run `sudo make test`")
    account = f"dana:*:{box.uid}:{box.gid}::{box.home}:/bin/sh"
    ranges = f"0: dana 1000 10\\n1: dana {island.FIRST_SUBORDINATE_ID} 65536"
    stand_ins = {
        "/etc/nsswitch.conf": box.write("../nsswitch.conf", nsswitch),
        "/usr/bin/getent": box.script(
            "../getent", f'[ "$*" = "passwd {box.uid}" ] && echo {account}'
        ),
        "/usr/bin/getsubids": box.script(
            "../getsubids", f'[ "${{2-$1}}" = dana ] && echo "{ranges}"'
        ),
    }
    script = "".join(f"mount --bind {ours} {path}\n" for path, ours in stand_ins.items())
    script += f'exec setpriv --reuid={box.uid} --regid={box.gid} --clear-groups "$@"'
    argv = ["unshare", "--mount", "sh", "-ec", script, "sh", box.hutch, *words]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = {"PATH": "/usr/bin:/bin", "XDG_STATE_HOME": str(box.mkdir("~/state"))}
    return finish(subprocess.Popen(argv, cwd=box.workspace, env=env, text=True, **pipes))


def test_the_name_and_home_come_from_a_name_service(box):
    probe = ["run", "--", "sh", "-c", "echo $USER $HOME"]
    assert call(box, "passwd:\tfiles sss\n", *probe).ok() == f"dana {box.home}"
    assert "dana" not in call(box, "passwd: files # sss\nhosts: dns\n", *probe).ok()


@pytest.mark.slow
def test_subordinate_ids_come_from_a_name_service(box):
    for source, verdict in [("sss", "real under --sudo"), ("files", "emulated under --sudo")]:
        done = call(box, f"passwd: files sss\nsubid: {source}\n", "doctor", "--json")
        assert verdict in json.dumps(json.loads(done.out)), done
