"""Each relative link in the Markdown files leads to a file, and each anchor to a heading."""

import re
from pathlib import Path

TOP = Path(__file__).parents[2]
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/**/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them: a heading that repeats gets a number."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    names = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
    return {f"{name}-{n}" if n else name for name in names for n in range(names.count(name))}


def broken_links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_links_and_anchors_resolve():
    assert TOP / "README.md" in PAGES
    assert not [f"{page.relative_to(TOP)}: {link}" for page in PAGES for link in broken_links(page)]


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# `--an` Option\n```sh\n# comment\n[x](fenced.md)\n```\n"
        "[x](a.md) [`x`](#--an-option) [x](https://example.org) `[x](quoted.md)`\n"
        "[x](b.md) [x](a.md#comment)\n"
    )
    assert list(broken_links(page)) == ["b.md", "a.md#comment"]
