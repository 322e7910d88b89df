"""Usage: install.py install|uninstall BUILD PREFIX.

Works from Meson's list of what to install. `meson install` would do, but that it takes its prefix
from when the build was set up, and writes to the build folder.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path


def listed(build: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each file, and its place beneath the prefix."""
    options = json.loads((build / "meson-info/intro-buildoptions.json").read_text())
    prefix = next(option["value"] for option in options if option["name"] == "prefix")
    installed = json.loads((build / "meson-info/intro-installed.json").read_text())
    for name, destination in installed.items():
        source, place = build / name, Path(destination).relative_to(prefix)
        if not source.is_dir():
            yield source, place
            continue
        for path in source.rglob("*"):
            if not path.is_dir():
                yield path, place / path.relative_to(source)


def install(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)

    # A program that is running can't be written to.
    target.unlink(missing_ok=True)
    shutil.copyfile(source, target, follow_symlinks=False)
    if not source.is_symlink():
        target.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)


def uninstall(prefix: Path, place: Path) -> None:
    """A folder named hutch goes whole, with whatever another version put there."""
    for folder in place.parents:
        if folder.name == "hutch" and (prefix / folder).exists():
            shutil.rmtree(prefix / folder)
    (prefix / place).unlink(missing_ok=True)


def main(action: str, build: Path, prefix: Path) -> None:
    os.umask(0o022)
    for source, place in listed(build):
        if action == "install":
            install(source, prefix / place)
        else:
            uninstall(prefix, place)


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in ("install", "uninstall"):
        sys.exit(__doc__)
    try:
        main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
    except PermissionError as error:
        sys.exit(f"can't change {error.filename}. Use sudo, or PREFIX=~/.local")
    except OSError as error:
        sys.exit(f"can't {sys.argv[1]} hutch: {error}")
