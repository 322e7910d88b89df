"""Takes a seed, does random things to the current folder, and prints what came of each."""

import os
import random
import shutil
import sys

noise = random.Random(int(sys.argv[1]))
NAMES = ["a", "b", "c", "d e", "\u00e9", "-f", "g\n"]


def known():
    found = [os.path.join(top, name) for top, dirs, files in os.walk(".") for name in dirs + files]
    return noise.choice(sorted(found) or ["a"])


def fresh():
    return os.path.join(
        noise.choice(sorted(top for top, _, _ in os.walk("."))), noise.choice(NAMES)
    )


def write(path, mode="wb"):
    with open(path, mode) as file:
        file.write(noise.choice([b"", b"line\n" * noise.randrange(9), noise.randbytes(99)]))


def replace_folder(path):
    shutil.rmtree(path)
    os.mkdir(path)


def rename(path):
    os.rename(path, noise.choice([fresh, fresh, known])())


STEPS = [
    *[lambda: write(fresh()), lambda: os.mkdir(fresh())] * 3,
    *[lambda: rename(known())] * 3,
    lambda: write(known(), "ab"),
    lambda: os.truncate(known(), noise.randrange(9)),
    lambda: os.unlink(known()),
    lambda: os.rmdir(known()),
    lambda: shutil.rmtree(known()),
    lambda: replace_folder(known()),
    lambda: os.symlink(noise.choice(NAMES), fresh()),
    lambda: os.chmod(known(), noise.choice([0o700, 0o755, 0o750])),
]

for _ in range(60):
    try:
        noise.choice(STEPS)()
        print("done")
    except OSError as error:
        print(error.errno)
