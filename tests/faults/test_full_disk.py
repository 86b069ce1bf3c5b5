"""A full disk gives a clear error and damages nothing, and freeing space is all that it takes to go on."""

import re
import subprocess
import tempfile
from contextlib import closing

import httpx
import pytest

from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Limits
from mayirun.store.migrations import MIGRATIONS
from tests.faults.disk import small_disk
from tests.faults.remains import OLD_CHAT, contents, enlarge, rows
from tests.support.model import Pause, fence
from tests.support.people import Owner, new_chat
from tests.support.server import COMMAND, Server, environment, wait_for

KB = 1024
CLEAR = re.compile(r"[Ff]ree some (disk )?space|No space left on device\); check the disk")
TALLY = "with open('ran.txt', 'a') as tally: tally.write('once')\n"


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        yield disk


@pytest.fixture
def serve(disk, tmp_path, model):
    servers = []

    def serve():
        servers.append(
            Server(tmp_path, model.url, [*disk.enter, *COMMAND], data_dir=disk.inside / "data", warm_up=False)
        )
        return Owner(servers[-1])

    model.forever = "Done."
    yield serve
    for server in servers:
        server.stop()


@pytest.fixture
def person(serve, disk):
    person = serve()
    yield person
    person.check_nothing_is_lost()
    assert rows(disk.path / "data", "SELECT id FROM calls WHERE state = 'running'") == []


@pytest.fixture
def chat(person):
    person.ask("The first words.", chat := new_chat())
    return chat


def refused(response):
    assert response.status_code == 400 and CLEAR.search(response.text), response.text


def folder(disk):
    return {path.name: path.read_bytes() for path in disk.path.glob("data/users/1/folders/*/*")}


def test_sending_joining_and_searching(person, chat, disk):
    client, other = person.http, new_chat()
    invitation = person.invite()
    assert person.attach(chat, "unindexed.bin", b"data").is_success
    with httpx.Client(base_url=client.base_url, headers=client.headers, trust_env=False) as guest:
        (disk.path / "data/reserve").unlink()
        disk.fill(folders_too=True)
        refused(person.send_once("Typed in vain.", chat))
        refused(person.send_once("Typed in vain.", other))
        refused(guest.post(invitation, data={"name": "Guest"}))
        refused(client.get("/search?q=unindexed"))
        assert client.get("/").is_success and "Typed in vain." not in person.page(chat)
        person.check_nothing_is_lost()

        disk.free()
        assert (
            guest.post(invitation, data={"name": "Guest"}).status_code == 303
        )  # Its one place was not used up.
    assert chat in client.get("/search?q=unindexed").text
    assert "Done." in person.ask("Typed in vain.", other)
    assert "Done." in person.ask("Typed in vain.", chat)


def test_a_reply_is_kept_until_it_can_be_stored(person, chat, disk, model):
    model.say(["Before ", pause := Pause(), "and after."])
    person.send_once("Go on.", chat)
    wait_for(lambda: rows(disk.path / "data", "SELECT 1 FROM messages WHERE parts LIKE '%Before%'"))
    disk.fill()
    pause.release.set()
    assert CLEAR.search(person.settled(chat))
    refused(person.http.post(f"{chat}/retry"))

    disk.free()
    assert "Before and after." in person.ask("Once more.", chat)
    assert model.told == "Once more."


def test_an_approval_is_not_used_up(person, chat, disk, model):
    model.say(fence(TALLY))
    person.ask("Run it.", chat)
    card = person.card(chat)
    disk.fill()
    refused(person.approve(card=card))
    disk.free()
    assert folder(disk) == {}
    assert person.approve(card=card).is_success
    person.settled(chat)
    assert folder(disk) == {"ran.txt": b"once"}


def test_a_run_that_fills_the_disk_keeps_its_result(person, chat, disk, model):
    model.say(
        fence(
            TALLY
            + "print(6 * 7, 'rows')\nwith open('big', 'wb', 0) as f:\n    while True: f.write(b'x' * 4096)"
        )
    )
    person.ask("Run it.", chat)
    disk.fill(leave=2048 * KB)
    assert person.approve(chat).is_success
    assert CLEAR.search(person.settled(chat))

    disk.free()
    page = person.retry(chat)
    assert "42 rows" in page and "cut short" not in page
    assert "42 rows" in model.prompt and "No space left" in model.prompt
    assert folder(disk)["ran.txt"] == b"once"


@pytest.mark.parametrize("language", ["python", "run-js"])
def test_a_worker_that_cannot_start(person, chat, disk, model, language):
    model.say(fence("6 * 7", language))
    person.ask("Run it.", chat)
    disk.fill(leave=1024 * KB, folders_too=True)
    assert person.approve(chat).is_success
    assert CLEAR.search(person.settled(chat))

    disk.free()
    model.say(fence("6 * 7", language))
    person.ask("Once more.", chat)
    assert person.approve(chat).is_success
    person.settled(chat)
    assert "42" in model.told


def test_uploading_and_importing(person, chat, disk):
    source, data = new_chat(), bytes(range(256)) * 4 * 300
    disk.fill(1024 * KB, folders_too=True)
    refused(person.attach(chat, "new.bin", data))
    disk.free()
    assert person.attach(source, "kept.bin", data).is_success
    exported = person.http.get(f"{source}/export/json").content
    chats = rows(disk.path / "data", "SELECT id FROM chats")
    for leave in (0, 100 * KB, len(data)):  # No room for any of the file, for all of it, and for its message.
        for attempt in (
            lambda: person.attach(chat, "new.bin", data),
            lambda: person.http.post("/import", content=exported),
        ):
            disk.fill(leave)
            refused(attempt())
            disk.free()
            assert folder(disk) == {"kept.bin": data}
    disk.fill(100 * KB)
    refused(person.attach(chat, "new.bin", data * 100))
    disk.free()
    assert rows(disk.path / "data", "SELECT id FROM chats") == chats

    assert person.attach(chat, "new.bin", data).is_success
    imported = person.http.post("/import", content=exported).text
    assert person.http.get(f"{imported}/files/kept.bin").content == data


def refuses_to_start(disk, model):
    settings = environment(data_dir=disk.inside / "data", upstream=model.url, port=0, no_browser=True)
    ended = subprocess.run([*disk.enter, *COMMAND], env=settings, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and ended.stderr.count("\n") == 1 and CLEAR.search(ended.stderr), (
        ended.stderr
    )


def test_a_first_start(disk, model, serve):
    for leave, folders_too in ((0, True), (0, False), (40 * KB, False)):
        disk.fill(leave, folders_too)
        refuses_to_start(disk, model)
        disk.free()
    assert "Done." in serve().ask("Hello.")


def test_migrating(disk, model, serve, tmp_path):
    enlarge(tmp_path / "old", 500)
    subprocess.run(["cp", "-r", tmp_path / "old", disk.path / "data"], check=True)
    database = disk.path / "data" / "mayirun.db"
    before, size = contents(database), database.stat().st_size
    for leave in (size // 2, size * 3 // 2):  # No room for the backup, and none for the migration.
        disk.fill(leave)
        refuses_to_start(disk, model)
        disk.free()
        assert contents(database) == before
        left = {path.name: contents(path) for path in database.parent.glob("mayirun.db?*")}
        assert left == ({"mayirun.db.v1.backup": before} if leave > size else {})
    assert ">3.75</a>." in serve().page(f"/c/{OLD_CHAT}")
    assert contents(database) == (len(MIGRATIONS), before[1])


def test_the_sandbox_is_not_given_up_for_lack_of_room_to_try_it(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "later"))
    with closing(LocalExecutor(Limits())) as executor:
        assert "temporary folder" in executor.problem("python")
        (tmp_path / "later").mkdir()
        assert executor.problem("python") == "" and executor.sandbox.confined


def test_a_full_disk_can_be_cleared_from_the_app(disk, model, tmp_path):
    server = Server(tmp_path, model.url, [*disk.enter, *COMMAND], data_dir=disk.inside / "data")
    try:
        chat = new_chat()
        assert Owner(server).attach(chat, "big.bin", b"x" * 9_000_000).is_success
        server.stop()
        disk.fill()
        server.start()
        disk.fill()
        person = Owner(server)
        disk.fill()
        person.do(f"{chat}/delete")
        model.say("All is well.")
        assert "All is well." in person.ask("And now?")
    finally:
        server.stop()


def test_a_run_that_ended_on_a_full_disk_is_shown_once_there_is_room(person, chat, disk, model):
    model.say(
        fence("print(6 * 7, 'rows')\nwith open('big', 'wb', 0) as f:\n    while True: f.write(b'x' * 4096)")
    )
    person.ask("Run it.", chat)
    disk.fill(leave=2048 * KB)
    assert person.approve(chat).is_success
    assert CLEAR.search(person.settled(chat))
    disk.free()
    assert "Running" not in person.sees('class="card failed"', chat)
