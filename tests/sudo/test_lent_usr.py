"""Root changes the host's packages and files in a /usr that was never copied."""

import pytest

CHANGES = """
    cd /usr/share/common-licenses
    lines=$(wc -l <BSD)
    echo more >>BSD && test $(wc -l <BSD) = $((lines + 1))
    : >GPL && test ! -s GPL-3
    mv GPL-1 moved && test -s moved -a ! -e GPL-1
    mv LGPL link && readlink link
    ln GPL-2 hard && chmod 600 Artistic && chown man LGPL-2 && touch -hd @7 GFDL
    stat -c '%U %a %h' hard Artistic LGPL-2 && stat -c %Y GFDL
    chmod 600 /usr/src/shared/hosts || echo refused

    mkdir -p /tmp/new/DEBIAN /tmp/new/usr/bin && echo echo upgraded >/tmp/new/usr/bin/hostname
    chmod 755 /tmp/new/usr/bin/hostname && mv /tmp/new/usr/bin /tmp/new/bin
    printf '%s\\n' 'Package: hostname' 'Version: 99' "Architecture: $(dpkg --print-architecture)" \\
        'Maintainer: nobody' 'Description: made up' >/tmp/new/DEBIAN/control
    dpkg-deb -b /tmp/new /tmp/new.deb >/dev/null
    apt-get install -y --allow-remove-essential /tmp/new.deb gzip- >&2
    hostname && test ! -e /usr/bin/gzip && find /usr -name '.hutch-*' -o -name '*.dpkg-*'
"""


# Under --cow, renames go to the supervisor and not to the tracer.
@pytest.mark.parametrize(
    "any_box, options", [("user", ["--cow"]), ("subids", [])], indirect=["any_box"]
)
def test_root_changes_the_hosts_files_and_packages(guest, options):
    shared = guest.mkdir(guest.top / "shared")
    (shared / "hosts").write_text("root's")
    (shared / "hosts").chmod(0o4644)  # With this bit, it fails as a file that needs a copy does.
    before = guest.machine.facts()
    guest.write("script", CHANGES)
    done = guest.sudo("sudo sh -e script", f"--write={shared}:/usr/src/shared", *options)
    assert done.ok().splitlines() == [
        "LGPL-3",
        "root 644 2",
        "root 600 1",
        "man 644 1",
        "7",
        "refused",
        "upgraded",
    ]
    assert guest.machine.facts() == before and (shared / "hosts").stat().st_uid == 0
    assert not [copy for copy in guest.copies() if any((copy / "usr").glob("bin/*"))]
