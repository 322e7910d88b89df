"""The examples in the docs work, and print what the pages show."""

import re
import shutil

import pytest
from pages import TOP, Step, blocks, matches
from reader import KEY

# Every command on these pages is run. In the other guides, those that show their output are.
FIRST_PAGES = ["README.md", "docs/tutorial.md"]
GUIDES = sorted(
    name
    for name in (str(page.relative_to(TOP)) for page in TOP.glob("docs/**/*.md"))
    if name not in FIRST_PAGES and "\n```console\n" in (TOP / name).read_text()
)


def steps_of(name, languages=("console", "sh", "python")):
    return [
        step
        for block in blocks((TOP / name).read_text())
        if block.language in languages and not block.reason_not_to_run
        for step in block.steps()
    ]


@pytest.fixture
def shop(reader):
    """The project that the README and the guides take for granted."""
    for name, text in {
        "shop/index.html": "<h1>Shop</h1>\n",
        "shop/src/cart.js": "let cart;\n",
        "shop/src/prices.js": "let prices;\n",
        "shop/.env": "STRIPE_KEY=made-up\n",
        "shop/.gitignore": ".env\n",
        ".ssh/id_ed25519": KEY,
    }.items():
        reader.box.write(f"~/{name}", text)
    assert not reader.follow([Step("cd shop; git init -b main; git add .; git commit -m one")])
    return reader


def import_debian(box, small_root):
    """A stand-in for the image, whose apt-get needs root and a way to the mirror."""
    root = shutil.copytree(small_root, box.top / "debian", symlinks=True)
    script = '[ "$(id -u)" = 0 ] && wget -qO /usr/package "http://deb.debian.org/$1"'
    box.script(root / "usr/bin/apt-get", script)
    box.call("image", "import", root, "debian:12").ok()


def test_the_readme(shop, small_root):
    import_debian(shop.box, small_root)
    assert not shop.follow(steps_of("README.md"))
    assert shop.web.seen() == [*["GET /v1/messages"] * 2, "GET /update", "GET /install"]
    assert shop.box.read("~/shop/index.html") == "<h1>Store</h1>\n"
    assert shop.box.read("~/shop/src/cart.js") == "let cart;\n"


def test_the_tutorial(reader):
    assert not reader.follow(steps_of("docs/tutorial.md"))
    keys = {r.headers["x-api-key"] for r in reader.web.requests if r.path == "/v1/messages"}
    assert keys == {KEY}
    pushed = reader.box.host("git -C ~/shop.git ls-tree --name-only main").ok()
    assert pushed.split() == [".gitignore", "index.html", "pico.css"]
    assert reader.box.states() == {}


@pytest.mark.parametrize("name", GUIDES)
def test_a_guide(shop, name):
    steps = steps_of(name, ["console"])
    assert steps and not shop.follow(steps)


def test_only_the_installation_and_the_server_are_not_run():
    found = [block for name in FIRST_PAGES for block in blocks((TOP / name).read_text())]
    assert {block.language for block in found} == {"console", "sh", "python"}
    here = [block for block in found if "tests/serve runs it" not in block.reason_not_to_run]
    assert len(here) == len(found) - 1
    left_out = [step for block in here if block.reason_not_to_run for step in block.steps()]
    assert all(re.match("(sudo )?make ", step.command) for step in left_out)


def test_a_wrong_example_is_noticed(shop):
    page = "```console\n$ hutch run echo one\ntwo\n$ hutch run false\n$ hutch run echo 3\n3\n```\n"
    assert shop.follow(blocks(page)[0].steps()) == [
        "$ hutch run echo one\none\n",
        "$ hutch run false\nexits 1",
    ]
    assert matches("a\n  b ... d 8db221ad", "a b c d c1e9b2ae")
    assert not matches("a ... d", "a b c d e") and not matches("", "a")
