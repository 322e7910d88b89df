"""`hutch image pull` takes the same proxies as the broker does."""

from oci import Blobs, file
from registries import serve

LOGIN = "some%3Aone:made-up"


def test_socks_and_https_proxies(box, mocks, authority):
    web, blobs = mocks.web(ports=[6443]), Blobs()
    serve(web, blobs, blobs.image([file("a", "one")]))
    box.env["SSL_CERT_FILE"] = str(box.write("~/ca.pem", authority.certificate.read_text()))
    asked = mocks.socks(1080, (b"some:one", b"made-up"), to_port=6443)
    heads = mocks.proxy(3443, tls=True, https_port=6443)
    for url in [f"socks5h://{LOGIN}@127.0.0.1", f"https://{LOGIN}@localhost:3443"]:
        box.env["ALL_PROXY"] = url
        box.call("image", "pull", "a.test/app").ok()
    assert set(asked) == {"a.test:443"} and heads[0].startswith("CONNECT a.test:443")
    assert "Basic c29tZTpvbmU6bWFkZS11cA==" in heads[0]

    box.env["ALL_PROXY"] = f"ftp://{LOGIN}@localhost"
    done = box.call("image", "pull", "a.test/app")
    done.refused("$ALL_PROXY", "its scheme")
    assert "made-up" not in done.err
