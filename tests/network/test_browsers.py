"""Chromium takes no variable for its authorities: it reads NSS's database in the home folder."""

import sqlite3

import pytest
from harness import need
from mocks import allow

DATABASE = "~/.pki/nssdb"
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-sandbox --user-data-dir=$(mktemp -d)""".split()


def test_nss_trusts_the_authority_only_where_tls_is_read(box, web):
    need("certutil")
    box.write(f"{DATABASE}/key4.db")
    fetch = "openssl s_client -connect a.test:443 </dev/null 2>/dev/null | openssl x509 >/tmp/leaf"
    script = f"""ls {DATABASE}; cp /run/hutch/nssdb/cert9.db .; {fetch}
        certutil -A -d {DATABASE} -n host -t ,, -i /tmp/leaf
        certutil -V -d {DATABASE} -n host -u V -e"""
    assert box.sh(script, *allow("a.test/*")).ok() == "pkcs11.txt\ncertutil: certificate is valid"
    database = sqlite3.connect(box.path("cert9.db"))
    assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert box.sh("test -e ~/.pki || echo none", *allow("a.test")).ok() == "none"


def test_a_home_that_is_shared_keeps_its_own_database(box, web):
    box.write(f"{DATABASE}/pkcs11.txt", "the user's")
    script = f"cat {DATABASE}/pkcs11.txt; curl -sS https://a.test"
    out = box.sh(script, f"--read={box.path('~/.pki')}", *allow("a.test/*")).ok()
    assert out == "the user'sGET /"


@pytest.mark.slow
@pytest.mark.parametrize("browser", ["chromium", "chromium-headless-shell"])
def test_chromium_trusts_the_authority(box, web, browser):
    need(browser)
    visit = f"timeout 90 {browser} {' '.join(FLAGS)} --dump-dom https://a.test/page"
    assert "GET /page" in box.sh(visit, *allow("a.test/*")).ok()
    assert "GET /page" not in box.sh(f"rm -r ~/.pki && {visit}", *allow("a.test/*")).out

    # Each start has a new authority, and the home folder is kept.
    box.create(*allow("a.test/*"))
    for _ in range(2):
        assert "GET /page" in box.exec(visit).ok()
        box.call("stop", "dev").ok()
        box.call("start", "dev").ok()
