"""Usage: generate.py DESCRIBE VERSION FOLDER. Writes the man pages and the completions."""

import shutil
import sys
from pathlib import Path

import man
import shells
from commands import Reader

TABLES_MARK = "# The build puts the tables here."


def main(describe: str, version: str, folder: Path) -> None:
    top = Reader(describe).read_all()

    pages = folder / "man1"
    shutil.rmtree(pages, ignore_errors=True)
    pages.mkdir()
    for name, text in man.set_pages(top, version).items():
        (pages / name).write_text(text)

    for shell, name, tables in [
        ("bash", "hutch", shells.bash_tables(top)),
        ("zsh", "_hutch", shells.zsh_tables(top)),
        ("fish", "hutch.fish", shells.fish_tables(top)),
    ]:
        before, after = (
            Path(__file__).with_name(f"completion.{shell}").read_text().split(TABLES_MARK)
        )
        (folder / name).write_text(before + "\n".join(tables) + after)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
