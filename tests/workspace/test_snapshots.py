import errno
import io
import mmap
import os
import random
import re
import time

import pytest

from mayirun.errors import NotFound, Refusal, TooLarge
from mayirun.workspace import blobs, diffs
from mayirun.workspace import snapshots as module
from mayirun.workspace.folder import remove_tree
from mayirun.workspace.snapshots import Snapshots


@pytest.fixture
def store(home):
    return home / "store"


@pytest.fixture
def snapshots(root, store):
    return Snapshots(root, store)


def state(root):
    def content(path):
        return path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None

    return {path: (path.lstat().st_mode, content(path)) for path in root.rglob("*")}


def scramble(root, outside, rng):
    for _ in range(12):
        folders = [
            root,
            *(path for path in sorted(root.rglob("*")) if path.is_dir() and not path.is_symlink()),
        ]
        path = rng.choice(folders) / rng.choice(["a", "b", "two\nlines", "odd\udcff"])
        action = rng.choice(["file", "file", "folder", "folder", "link", "delete", "mode"])
        if action == "mode":
            if path.exists() and not path.is_symlink():
                path.chmod(rng.choice([0o700, 0o750]))
            continue
        remove_tree(path)
        if action == "file":
            path.write_bytes(rng.choice([b"", b"one\n", b"two\n", b"\0" * 9, b"caf\xe9\n"]))
        elif action == "folder":
            path.mkdir()
        elif action == "link":
            path.symlink_to(rng.choice([outside, outside / "canary", "nowhere"]))


@pytest.mark.parametrize("seed", range(15))
def test_any_earlier_state_comes_back_exactly(snapshots, root, outside, seed):
    rng, inode, history = random.Random(seed), root.stat().st_ino, []
    for _ in range(4):
        scramble(root, outside, rng)
        history.append((snapshots.take(), state(root)))
    for change in snapshots.changes(history[0][0], history[-1][0]):
        assert "secret" not in (change.path + change.diff).encode().decode()
    for snapshot, expected in rng.sample(history, 4):
        snapshots.restore(snapshot)
        assert state(root) == expected
        assert snapshots.take() == snapshot
    assert root.stat().st_ino == inode


def test_changes_name_each_file_with_a_diff_for_text(snapshots, root):
    (root / "edit.txt").write_text("a\nb\n")
    (root / "gone.txt").write_text("bye\n")
    (root / "same.txt").write_text("same\n")
    before = snapshots.take()
    (root / "edit.txt").write_text("a\nc\n")
    (root / "gone.txt").unlink()
    (root / "empty").mkdir()
    (root / "out").mkdir()
    (root / "out" / "plot.png").write_bytes(b"\x89PNG\0")
    os.mkfifo(root / "pipe")
    changes = snapshots.changes(before, snapshots.take())
    assert [(change.path, change.kind, change.size, change.diff) for change in changes] == [
        ("edit.txt", "changed", 4, "--- a/edit.txt\n+++ b/edit.txt\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"),
        ("empty", "created", 0, ""),
        ("gone.txt", "deleted", 4, "--- a/gone.txt\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-bye\n"),
        ("out/plot.png", "created", 5, ""),
        ("pipe", "created", 0, ""),
    ]
    assert [bool(change.digest) for change in changes] == [True, False, False, True, False]
    with snapshots.open_blob(changes[3].digest) as file:
        assert file.read() == b"\x89PNG\0"
    for digest in ("", "../stat-cache.json", "0" * 64):
        with pytest.raises(NotFound):
            snapshots.open_blob(digest)


@pytest.mark.parametrize("pause", [0, 0.03])
def test_a_write_that_keeps_size_and_mtime_is_seen(snapshots, root, pause):
    seen = set()
    for number in range(10):
        (root / "a").write_text(str(number))
        os.utime(root / "a", (1, 1))
        time.sleep(pause)
        seen.add(snapshots.take())
    assert len(seen) == 10


def test_writes_through_a_map_that_stays_open_are_seen(snapshots, root):
    (root / "a").write_bytes(b"0" * 100)
    seen = set()
    with (root / "a").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for number in range(4):
            mapped[0] = number
            time.sleep(0.03)
            seen.add(snapshots.take())
    assert len(seen) == 4


def test_locked_things_are_recorded_and_restored(snapshots, root):
    (root / "sub").mkdir()
    (root / "sub" / "a").write_text("kept")
    (root / "sub" / "a").chmod(0)
    (root / "sub").chmod(0)
    before = snapshots.take()
    remove_tree(root / "sub")
    root.chmod(0)
    snapshots.restore(before)
    for path in (root / "sub", root / "sub" / "a"):
        assert path.stat().st_mode & 0o777 == 0
        path.chmod(0o700)
    assert (root / "sub" / "a").read_text() == "kept"


def test_keep_spares_only_top_level_names_that_the_snapshot_lacks(snapshots, root):
    (root / "old.csv").write_text("old")
    (root / "sub").mkdir()
    before = snapshots.take()
    for name in ("old.csv", "later.csv", "made.txt", "sub/later.csv"):
        (root / name).write_text("new")
    snapshots.restore(before, keep=["old.csv", "later.csv"])
    files = {path.name: path.read_text() for path in root.rglob("*.*")}
    assert (files, list((root / "sub").iterdir())) == ({"old.csv": "old", "later.csv": "new"}, [])


@pytest.mark.parametrize("limit", ["64 deep", "4 GB", "20 files"])
def test_a_folder_past_a_limit_is_refused_but_can_still_be_undone(snapshots, root, nest, monkeypatch, limit):
    monkeypatch.setattr(module, "MAX_ITEMS", 20)
    before = snapshots.take()
    if limit == "64 deep":
        nest(root, 1500)
    elif limit == "4 GB":
        with (root / "sparse").open("wb") as file:
            file.truncate(10**12)
    else:
        for number in range(21):
            (root / str(number)).touch()
    with pytest.raises(TooLarge, match=limit):
        snapshots.take()
    snapshots.restore(before)
    assert not list(root.iterdir())


def test_holes_take_no_disk_in_the_store_or_after_undo(snapshots, root, store):
    with (root / "sparse").open("wb") as file:
        file.truncate(30_000_000)
    before = snapshots.take()
    (root / "sparse").unlink()
    snapshots.restore(before)
    assert (root / "sparse").stat().st_size == 30_000_000
    assert sum(path.stat().st_blocks * 512 for path in [*store.rglob("*"), root / "sparse"]) < 1_000_000


def test_a_full_disk_is_named_and_half_a_snapshot_is_dropped(snapshots, root, store, monkeypatch):
    copy = blobs.copy

    def copy_until_full(*arguments):
        if len(list((store / "blobs").iterdir())) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return copy(*arguments)

    monkeypatch.setattr(blobs, "copy", copy_until_full)
    for name in "abc":
        (root / name).write_text(name)
    with pytest.raises(Refusal, match="disk is full"):
        snapshots.take()
    assert not list((store / "blobs").iterdir())


def test_restore_changes_nothing_unless_it_can_finish(snapshots, root, store, monkeypatch):
    (root / "a").write_text("first" * 100_000)
    before = snapshots.take()
    (root / "a").write_text("second")
    expected = state(root)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fstatvfs", lambda _: os.statvfs_result((4096, 4096, *[0] * 8)))
        with pytest.raises(Refusal, match="disk is full"):
            snapshots.restore(before)
    next((store / "blobs").iterdir()).write_text("wrong")
    with pytest.raises(Refusal, match="damaged"):
        snapshots.restore(before)
    assert state(root) == expected


def test_prune_drops_the_longest_unused_and_keeps_what_it_is_told_to(snapshots, root, store):
    taken = []
    for letter in "abcda":
        (root / "data").write_text(letter * 100_000)
        taken.append(snapshots.take())
    snapshots.prune(10**9, ())
    assert all(map(snapshots.has, taken))
    snapshots.prune(350_000, ())
    assert [snapshots.has(snapshot) for snapshot in taken[:4]] == [True, False, True, True]
    snapshots.prune(0, taken[3:])
    assert len(list((store / "blobs").iterdir())) == 2
    with pytest.raises(Refusal, match="no longer kept"):
        snapshots.restore(taken[2])
    snapshots.restore(taken[3])
    assert (root / "data").read_text() == "d" * 100_000
    assert not snapshots.has("../blobs")


def diff(old, new):
    return diffs.unified("f", io.BytesIO("".join(old).encode()), io.BytesIO("".join(new).encode()))


@pytest.mark.parametrize("seed", range(40))
def test_applying_a_diff_gives_the_new_text(seed):
    rng = random.Random(seed)
    old = [rng.choice(["\n", "x\n", f"{number}\n"]) for number in range(rng.randrange(60))]
    new = list(old)
    for _ in range(4):
        at = rng.randrange(len(new) + 1)
        new[at : at + rng.randrange(3)] = rng.choices(["\n", "x\n", "y\n"], k=rng.randrange(3))
    patched, at = [], 0
    for line in diff(old, new).splitlines(keepends=True)[2:]:
        if hunk := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            patched, at = patched + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            patched.append(line[1:])
    assert patched + old[at:] == new


def test_long_diffs_are_cut_and_say_so(snapshots, root):
    rows = [f"row {number}\n" for number in range(100_000)]
    assert diff(rows, [*rows, "end\n"]).endswith(" row 99999\n+end\n")
    for old, new in [(rows, rows[::-1]), (rows * 3, [*rows * 3, "end\n"])]:
        assert diff(old, new).endswith(diffs.CUT)
        assert len(diff(old, new)) < diffs.MAX_CHARS + 200
    assert "[line cut]" in diff([], ["x" * 10_000])
    before = snapshots.take()
    for number in range(module.MAX_DIFFS + 1):
        (root / f"{number:02}").write_text("text\n")
    changes = snapshots.changes(before, snapshots.take())
    assert [change.diff == module.NO_DIFF for change in changes[-2:]] == [False, True]
