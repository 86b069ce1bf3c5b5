import os
import tempfile
from pathlib import Path

import pytest

from mayirun.workspace.folder import remove_tree

NOBODY = 65534


@pytest.fixture
def home():
    """A scratch folder, with the test running as an ordinary user: modes mean nothing to root."""
    was_root = os.geteuid() == 0
    path = Path(tempfile.mkdtemp(dir="/tmp"))
    if was_root:
        os.chown(path, NOBODY, -1)
        os.seteuid(NOBODY)
    yield path
    if was_root:
        os.seteuid(0)
    remove_tree(path)


@pytest.fixture
def root(home):
    (home / "chat").mkdir()
    return home / "chat"


@pytest.fixture
def outside(home):
    (home / "outside").mkdir()
    (home / "outside" / "canary").write_text("secret")
    yield home / "outside"
    assert [(path.name, path.read_text()) for path in (home / "outside").iterdir()] == [("canary", "secret")]


@pytest.fixture
def nest():
    """Makes folders nested past what a path can name, each locked, with a file at the bottom."""

    def make(root, depth):
        folder = os.open(root, os.O_RDONLY)
        for level in range(depth):
            os.mkdir("deep", dir_fd=folder)
            inner = os.open("deep", os.O_RDONLY, dir_fd=folder)
            if level:
                os.fchmod(folder, 0)
            os.close(folder)
            folder = inner
        file = os.open("bottom", os.O_WRONLY | os.O_CREAT, dir_fd=folder)
        os.write(file, b"x" * 100_000)
        os.close(file)
        os.close(folder)

    return make
