import io
import os
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mayirun.cluster import file_sync
from mayirun.cluster.file_sync import FolderIndex
from mayirun.errors import Refusal, TooLarge

NAMES = st.sampled_from(["a", "a.b", "a b", "é\n", "\\x41", os.fsdecode(b"\xff")])
LEAVES = st.sampled_from([b"", b"one", b"two", "a", "../outside"])  # A file's content, or a link's target.
TREES = st.dictionaries(
    NAMES, st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner), max_leaves=6)
)


def make(folder, tree):
    folder.mkdir()
    for name, value in tree.items():
        if isinstance(value, dict):
            make(folder / name, value)
        elif isinstance(value, str):
            (folder / name).symlink_to(value)
        else:
            (folder / name).write_bytes(value)
    return folder


def read(path):
    if path.is_symlink():
        return str(path.readlink())
    return {each.name: read(each) for each in path.iterdir()} if path.is_dir() else path.read_bytes()


def copy(source, target, old=None):
    new = FolderIndex(source).scan().items
    changed = file_sync.changes(FolderIndex(target).scan().items if old is None else old, new)
    paths = file_sync.contents(new)
    file_sync.apply(target, changed, lambda digest: file_sync.open_path(source, paths[digest]))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(TREES, TREES)
def test_any_folder_becomes_any_other_and_no_link_is_followed(old, new):
    with tempfile.TemporaryDirectory() as root:
        outside = make(Path(root, "outside"), {"a": b"kept"})
        copy(make(Path(root, "source"), new), target := make(Path(root, "target"), old))
        assert (read(target), read(outside)) == (new, {"a": b"kept"})


def test_what_the_person_added_meanwhile_stays(tmp_path):
    source, target = make(tmp_path / "source", {"new": b"1"}), make(tmp_path / "target", {"old": b"2"})
    before = FolderIndex(target).scan().items
    (target / "mine").write_bytes(b"3")
    copy(source, target, before)
    assert read(target) == {"new": b"1", "mine": b"3"}


def test_modes_travel_but_for_set_id_bits(tmp_path):
    source = make(tmp_path / "source", {"locked": {"run": b"1"}})
    (source / "locked/run").chmod(0o4750)
    (source / "locked").chmod(0o500)
    os.mkfifo(source / "pipe")
    copy(source, target := make(tmp_path / "target", {}))
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in target.rglob("*")}
    assert modes == {"locked": 0o500, "run": 0o750}


def test_one_wrong_content_changes_nothing(tmp_path):
    source, target = make(tmp_path / "source", {"a": b"1", "b": b"2"}), make(tmp_path / "target", {"c": b"3"})
    changed = file_sync.changes(FolderIndex(target).scan().items, FolderIndex(source).scan().items)
    with pytest.raises(Refusal, match="b changed while"):
        file_sync.apply(target, changed, lambda _: io.BytesIO(b"1"))
    assert read(target) == {"c": b"3"}


def test_a_folder_beyond_the_limits_is_refused(tmp_path):
    (tmp_path / ("deep/" * 70)).mkdir(parents=True)
    with pytest.raises(TooLarge, match="64 deep"):
        FolderIndex(tmp_path).scan()
