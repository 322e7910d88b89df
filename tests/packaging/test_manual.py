"""The man pages, as `man` finds and shows them."""

import re

import pytest
from installs import PLAIN_ENV, output_of, subcommands, table_flags

pytestmark = pytest.mark.costly


@pytest.fixture(scope="module")
def pages(installed):
    """groff's warnings go into the text."""
    found = {}
    for path in (installed / "share/man/man1").iterdir():
        groff = 'groff -man -ww -Tutf8 -P-cbou -rLL=78n "$0" 2>&1'
        found[path.stem] = output_of("sh", "-c", groff, path)
    return found


def words_of(text):
    return set(re.findall(r"[\w@*~^'-]+", text))


def test_each_subcommand_has_a_page_that_the_first_leads_to(pages):
    names = [f"hutch-{name}" for name in subcommands()]
    assert set(pages) == {"hutch", *names}
    assert [name for name in names if f"{name}(1)" not in pages["hutch"]] == []


def test_they_render_without_warnings(pages):
    for name, text in pages.items():
        assert text.startswith(f"{name.upper()}(1)") and "warning:" not in text, text


@pytest.mark.parametrize("name", ["run", "explain", "create"])
def test_each_option_has_an_entry(pages, name):
    refused = ["--name", "--cwd", "--result"] if name == "create" else []
    entries = re.findall(r"^ {5,7}(--[a-z-]+)", pages[f"hutch-{name}"].split("\nOPTIONS")[1], re.M)
    assert entries == [flag for flag in table_flags() if flag not in refused]


def test_no_word_of_the_help_is_lost(pages, installed):
    for name in ["", *subcommands()]:
        text = output_of(installed / "bin/hutch", "help", *name.split())
        page = pages[f"hutch-{name}".rstrip("-")]
        assert words_of(text.lower()) - words_of(page.lower()) <= {"usage"}, name


def test_man_finds_them_by_the_path_and_can_index_them(installed):
    env = {**PLAIN_ENV, "PATH": f"{installed}/bin:/usr/bin:/bin"}
    assert "--cpu-time TIME" in output_of("man", "hutch", "run", env=env)
    paths = sorted((installed / "share/man/man1").iterdir())
    summaries = re.findall(r'"(\S+) - \w.*"', output_of("lexgrog", *paths))
    assert summaries == [path.stem for path in paths]
