import errno
import io
import os
import socket
import threading

import pytest

from mayirun.errors import NotFound, Refusal, TooLarge
from mayirun.workspace.folder import Entry, Folder, remove_tree


@pytest.fixture(params=["unnamed draft", "named draft"])
def folder(request, root, monkeypatch):
    if request.param == "named draft":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    return Folder(root)


def save(folder, name, data=b"x", limit=10**7):
    return folder.save(name, io.BytesIO(data), limit)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        *((name, name) for name in ["Q3 costs.csv", "żółć 雪.txt", ".env", "-rf", "100%.csv", "a..b"]),
        ("../../up.csv", "up.csv"),
        ("C:\\Users\\me\\a.csv", "a.csv"),
        ("two\nlines\udcff.csv", "two_lines_.csv"),
        ("雪" * 200 + ".csv", "雪" * 83 + ".csv"),
    ],
)
def test_bytes_are_stored_unchanged_under_any_ordinary_name(folder, given, stored):
    data = b"\xff\xfe\r\n\0" * 300_000
    assert save(folder, given, data) == Entry(stored, len(data))
    assert folder.entries() == ([Entry(stored, len(data))], 1)
    with folder.open(stored) as file:
        assert file.read() == data


@pytest.mark.parametrize("name", ["", ".", "..", "a/"])
def test_a_nameless_upload_is_refused(folder, name):
    with pytest.raises(Refusal, match="no name"):
        save(folder, name)


def test_saving_never_overwrites_or_writes_through_a_link(folder, root, outside):
    (root / "a.csv").symlink_to(outside / "canary")
    (root / "a (2).csv").symlink_to(outside / "new")
    assert save(folder, "a.csv").path == "a (3).csv"
    assert [save(folder, ".env").path for _ in "12"] == [".env", ".env (2)"]
    assert [save(folder, "b.tar.gz").path for _ in "12"] == ["b.tar.gz", "b (2).tar.gz"]


def test_an_upload_past_the_limit_is_not_read_on(folder, root):
    assert save(folder, "fits", b"x" * 10, limit=10).size == 10
    stream = io.BytesIO(b"x" * 1000)
    with pytest.raises(TooLarge, match="10 bytes"):
        folder.save("big", stream, 10)
    assert stream.tell() == 11
    assert [path.name for path in root.iterdir()] == ["fits"]


def test_a_broken_stream_or_full_disk_leaves_nothing(folder, root, monkeypatch):
    class Broken(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise EOFError
            return super().read(2)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(Refusal, match="broke off"):
        folder.save("a", Broken(b"abcd"), 100)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Refusal, match="disk is full"):
        save(folder, "a")
    assert not list(root.iterdir())


def test_only_regular_files_inside_the_folder_open(root, outside):
    (root / "link").symlink_to(outside / "canary")
    (root / "via").symlink_to(outside)
    (root / "sub").mkdir()
    os.mkfifo(root / "fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(root / "socket"))
    folder = Folder(root)
    escapes = ["../outside/canary", "\\x2e\\x2e\\x2foutside/canary", str(outside / "canary"), "via/canary"]
    for path in [*escapes, "link", "sub", "fifo", "fifo/x", "socket", "", ".", "a\0", "\ud800", "x" * 5000]:
        with pytest.raises(NotFound) as refusal:
            folder.open(path)
        str(refusal.value).encode()
    for path in escapes:
        with pytest.raises(NotFound):
            folder.remove(path)
    assert folder.entries() == ([], 0)
    folder.remove("via")
    assert not (root / "via").is_symlink()


def test_a_folder_swapped_for_a_link_is_never_followed(root, outside):
    (root / "real").mkdir()
    (root / "real" / "canary").write_text("inside")
    (root / "link").symlink_to(outside)
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                (root / name).rename(root / "door")
                (root / "door").rename(root / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        for _ in range(1000):
            Folder(root).entries()
            try:
                with Folder(root).open("door/canary") as file:
                    assert file.read() == b"inside"
            except NotFound:
                pass
    finally:
        done.set()
        swapper.join()


def test_odd_names_are_listed_as_valid_text_that_opens_them(root):
    names = [b"a\xff", b"a\\xff", b"two\nlines", b"back\\slash"]
    for name in names:
        (root / os.fsdecode(name)).write_bytes(name)
    contents = {}
    for entry in Folder(root).entries()[0]:
        with Folder(root).open(entry.path) as file:
            contents[entry.path] = file.read()
    assert contents == dict(zip(["a\\xff", "a\\x5cxff", "two\\x0alines", "back\\slash"], names, strict=True))


def test_locked_files_and_folders_are_reached_and_stay_locked(root):
    (root / "sub").mkdir()
    (root / "sub" / "a").write_text("hello")
    for path in (root / "sub" / "a", root / "sub", root):
        path.chmod(0)
    folder = Folder(root)
    assert folder.entries() == ([Entry("sub/a", 5)], 1)
    with folder.open("sub/a") as file:
        assert file.read() == b"hello"
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0
    folder.remove("sub/a")
    assert folder.entries() == ([], 0)
    assert (root / "sub").stat().st_mode & 0o777 == 0


def test_a_long_list_keeps_the_top_level_and_counts_the_rest(root):
    (root / "a").mkdir()
    for number in range(300):
        (root / "a" / f"{number:03}").touch()
    (root / "z.csv").touch()
    entries, total = Folder(root).entries(3)
    assert ([entry.path for entry in entries], total) == (["a/000", "a/001", "z.csv"], 301)


def test_size_is_disk_in_use(root):
    (root / "data").write_bytes(b"x" * 1_000_000)
    (root / "again").hardlink_to(root / "data")
    with (root / "sparse").open("wb") as file:
        file.truncate(10**12)
    assert 1_000_000 <= Folder(root).size() < 1_100_000


def test_any_nesting_is_measured_and_deleted(root, outside, nest):
    nest(root, 3000)
    (root / "via").symlink_to(outside)
    assert Folder(root).entries() == ([], 1)
    assert Folder(root).size() >= 100_000
    root.chmod(0)
    remove_tree(root)
    assert not root.exists()
    remove_tree(root)
    assert (Folder(root).entries(), Folder(root).size()) == (([], 0), 0)
