"""The moments at which the server is killed.

Each brings the server to a seeded point, kills it, restarts it and checks what is particular to that moment. It returns
where the kill landed, as read from what the dead server left, or None if the moment had passed.
"""

import json
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx

from mayirun.store.migrations import MIGRATIONS
from tests.faults.remains import contents, enlarge, size
from tests.faults.trial import TALLY
from tests.support.model import fence
from tests.support.people import Owner
from tests.support.server import COMMAND, Server, environment, wait_for

MB = 1 << 20
ENDLESS = {
    "python": [
        "import time; time.sleep(600)",
        "while True: print('more')",
        "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True).wait()",
        "import signal\nfor s in (1, 2, 15): signal.signal(s, signal.SIG_IGN)\nwhile True: pass",
    ],
    "javascript": [
        "await new Promise((done) => setTimeout(done, 600000))",
        "while (true) {}",
        "await sql`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n`",
    ],
}


def _code(language, mark, rest=""):
    if language == "python":
        return fence(f"with open('{TALLY}', 'a') as tally: tally.write('{mark} ')\n{rest}")
    return fence(f"await Deno.writeTextFile('{TALLY}', '{mark} ', {{append: true}});\n{rest}", "run-js")


def streaming(trial, rng, mark):
    chat, words = rng.choice(trial.chats), [f"{mark}w{n} " for n in range(6000)]

    def slowly():
        for word in words:
            yield word
            time.sleep(0.01)

    trial.prompt(chat, mark, slowly())
    query = "SELECT parts FROM messages WHERE chat = ? AND role = 'assistant' ORDER BY id"
    wait_for(lambda: "The model has been asked" not in trial.person.page(chat))
    time.sleep(rng.uniform(0, 1.5))
    trial.kill()
    landed = trial.turn(chat) == "streaming"
    trial.restart()
    saved = "".join(part["text"] for part in json.loads(trial.rows(query, chat.removeprefix("/c/"))[-1][0]))
    assert "".join(words).startswith(saved)
    trial.retry(chat)
    return landed and f"streaming, {'some' if saved else 'no'} text saved"


def waiting(trial, rng, mark):
    chat = rng.choice(trial.chats)
    trial.prompt(chat, mark, _code(rng.choice(list(ENDLESS)), mark))
    card = trial.person.card(chat)
    time.sleep(rng.uniform(0, 0.2))
    trial.kill()
    assert trial.turn(chat) == "awaiting"
    trial.restart()
    assert trial.runs()[mark] == 0
    assert trial.person.approve(card=card).is_success
    trial.person.settled(chat)
    assert trial.runs()[mark] == 1
    return "waiting at a card"


def _running(language, trial, rng, mark):
    chat = rng.choice(trial.chats)
    trial.prompt(chat, mark, _code(language, mark, rng.choice(ENDLESS[language])))
    card = trial.person.card(chat)
    assert trial.person.approve(card=card).is_success
    # The first kill falls in the code. Some later ones fall while the worker starts.
    if must_begin := rng.random() < 0.7 or language not in trial.begun:
        trial.begun.add(language)
        wait_for(lambda: trial.runs()[mark], 90)
    time.sleep(rng.random() ** 2 * (1.2 if must_begin else 0.3))
    processes = trial.kill()
    began = trial.runs()[mark]
    assert trial.turn(chat) == "running"
    assert processes or not must_begin
    trial.restart()
    assert trial.person.approve(card=card).status_code == 409
    trial.retry(chat)
    assert "will not start again by itself" in trial.model.prompt.rpartition(mark)[2]
    assert trial.runs()[mark] == began
    return f"running {language}, {'in' if began else 'before'} the code"


def python(trial, rng, mark):
    return _running("python", trial, rng, mark)


def javascript(trial, rng, mark):
    return _running("javascript", trial, rng, mark)


def uploading(trial, rng, mark):
    chat, name = rng.choice(trial.chats), f"{mark}.bin"
    assert trial.person.attach(chat, *_offer(trial, f"{mark}-whole.bin", rng.randbytes(5000))).is_success
    _, data = _offer(trial, name, rng.randbytes(3 * MB))
    cut, killed = rng.randrange(MB + 100_000, len(data)), threading.Event()

    def pieces():
        yield data[:cut]
        killed.wait(90)
        yield data[cut:]

    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(trial.person.attach, chat, name, data, pieces())
        try:
            wait_for(lambda: 0 < _being_written(trial) < len(data))
            trial.kill()
        finally:
            killed.set()
        assert isinstance(upload.exception(), httpx.TransportError)
    trial.restart()
    assert trial.files(name) == [] and name not in trial.person.page(chat)
    return "uploading, part on disk"


def reading(trial, rng, mark):
    """The upload is whole, and a worker is reading its table."""
    chat = rng.choice(trial.chats)
    name, data = _offer(trial, f"{mark}.csv", f"{mark}size,weight\n".encode() + b"1,2\n" * 20_000)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(trial.person.attach, chat, name, data)
        wait_for(lambda: name in trial.person.get(chat).text)
        time.sleep(rng.uniform(0, 0.2))
        trial.kill()
    landed = not json.loads(trial.rows("SELECT file FROM files ORDER BY message")[-1][0])["tables"]
    trial.restart()
    assert "Reading the table" not in trial.person.ask(f"What is in {mark} then?", chat)
    assert f"{mark}size" in trial.model.prompt
    return landed and "uploading, table being read"


def working(trial, rng, mark):
    """Three chats send, approve and attach as fast as they can, so that kills also fall inside requests."""
    approved, steps = {}, []

    def work(chat):
        with suppress(httpx.TransportError):
            for number in range(1000):
                own = f"{mark}{chat[-6:]}r{number}x"
                trial.prompt(chat, own, _code("javascript", own))
                steps.append("sent")
                approved[own] = trial.person.card(chat)
                assert trial.person.approve(card=approved[own]).is_success
                steps.append("approved")
                trial.person.settled(chat)
                assert trial.person.attach(chat, *_offer(trial, f"{own}.bin", own.encode())).is_success
                steps.append("attached")

    chats, enough = rng.sample(trial.chats, 3), rng.randint(2, 14)
    with ThreadPoolExecutor(len(chats)) as pool:
        workers = [pool.submit(work, chat) for chat in chats]
        try:
            wait_for(lambda: len(steps) >= enough or any(worker.done() for worker in workers), 90)
            time.sleep(rng.uniform(0, 0.05))
        finally:
            trial.kill()
        for worker in workers:
            worker.result()
    trial.restart()
    for own, card in approved.items():  # As a browser would that never got its answer.
        has_run = trial.runs()[own]
        assert trial.person.approve(card=card).status_code in ((409,) if has_run else (204, 409))
    for chat in chats:
        if trial.person.said[chat]:
            trial.person.settled(chat)
    return "three chats at work"


def _offer(trial, name, data):
    trial.offered[name] = data
    return name, data


def _being_written(trial):
    """The size of the upload that the server has open."""
    for descriptor in Path(f"/proc/{trial.server.process.pid}/fd").iterdir():
        with suppress(OSError):
            if descriptor.readlink().match("folders/*/*") and descriptor.is_file():
                return descriptor.stat().st_size
    return 0


def _migrating(growing, trial, rng):
    """Killed once the file named `growing` has reached a seeded size."""
    original, folder = trial.folder / "old", trial.folder / "migrating"
    if not original.exists():
        trial.old_chats = enlarge(original, 4000)
        trial.old_contents = contents(original / "mayirun.db")
    shutil.rmtree(folder, ignore_errors=True)
    data = shutil.copytree(original, folder / "data")
    database, backup = data / "mayirun.db", data / "mayirun.db.v1.backup"
    goal = rng.uniform(0.02, 0.7) * size(database)
    settings = environment(data_dir=data, upstream=trial.model.url, port=0, no_browser=True)
    with subprocess.Popen(COMMAND, env=settings, stdout=subprocess.DEVNULL) as process:
        try:
            while sum(map(size, data.glob(growing))) < goal and not (data / "address").exists():
                assert process.poll() is None
                time.sleep(0.0005)
        finally:
            process.kill()
    version, digest = contents(database)
    assert digest == trial.old_contents[1]
    landed = version == 1 and ("in its transaction" if size(data / "mayirun.db-wal") else "in its backup")
    assert not backup.exists() or contents(backup) == trial.old_contents

    server = Server(folder, trial.model.url)
    try:
        with closing(Owner(server)) as owner:
            pages = [owner.page(f"/c/{chat}") for chat in trial.old_chats]
    finally:
        server.stop()
    assert ">3.75</a>." in pages[0] and "Step 4099." in pages[1]
    assert contents(database) == (len(MIGRATIONS), digest)
    assert contents(backup) == trial.old_contents
    assert {path.name for path in data.glob("mayirun.db*")} == {database.name, backup.name}
    return landed and f"migrating, {landed}"


def backing_up(trial, rng, mark):
    landed = _migrating("mayirun.db.*", trial, rng)
    return landed == "migrating, in its backup" and landed


def migrating(trial, rng, mark):
    landed = _migrating("mayirun.db-wal", trial, rng)
    return landed == "migrating, in its transaction" and landed


MOMENTS = (streaming, waiting, python, javascript, uploading, reading, working, backing_up, migrating)
