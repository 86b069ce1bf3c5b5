"""30 guests who start together in one project with a 50 MB table, on a real server with a scripted model.

`python -m benchmarks.classroom`, from the root of the checkout. The baseline is a guest who attaches the table.
"""

import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig import MIB, Report, serving
from mayirun.workspace.folder import Folder
from tests.support.model import fence
from tests.support.people import Member, Owner, link_in
from tests.support.server import Server, wait_for

GUESTS, TABLE_BYTES, PATIENCE = 30, 50_000_000, 900
# Each guest changes the table and writes a file, and later looks at what is there.
CHANGE = "mine = {n}\nmarks.loc[0, 'mark'] = -mine\nopen(f'guest-{{mine}}.txt', 'w').close()\nprint('rows', len(marks))"
LOOK = "print('Seen:', mine, marks.mark[0], (marks.mark < 0).sum(), sorted(os.listdir()))"


def table() -> bytes:
    rng, rows, size = random.Random(1), ["id,day,school,subject,mark,hours\n"], 0
    while size < TABLE_BYTES:
        day = f"2025-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
        subject = rng.choice(["Mathematics", "History", "Biology", "Geography"])
        rows.append(
            f"{len(rows)},{day},School {rng.randrange(400)},{subject},{rng.randrange(100)},{rng.random() * 9:.2f}\n"
        )
        size += len(rows[-1])
    return "".join(rows).encode()


def disk(server: Server) -> float:
    return Folder(server.data / "users").size() / MIB


def ask(guest: Member, code: str) -> str:
    """The scripted model proposes the message as code. Gives the page once it has answered."""
    answers = guest.page().count("Done.")
    guest.send(f"<<{code}>>")
    assert guest.approve().is_success
    while (page := guest.page()).count("Done.") == answers or 'id="send"' not in page:
        time.sleep(1)
    return page


def reply(request: dict) -> str:
    last = request["messages"][-1]
    asked = re.findall("<<(.*?)>>", last["content"], re.DOTALL) if last["role"] == "user" else []
    return fence(asked[-1]) if asked and "Output:" not in last["content"] else "Done."


def main() -> int:
    report, data = Report(), table()
    with serving(model_slots=GUESTS) as (server, model), ThreadPoolExecutor(GUESTS) as pool:
        model.forever, model.tools = reply, False
        owner = Owner(server)
        began = time.monotonic()
        project = owner.new_project("Class", marks=data)
        report.line("Adding the table", time.monotonic() - began, "s", remark=f"{len(data) / MIB:.1f} MiB")
        owner.do(f"{project}/reading?on=true")
        owner.do(f"{project}/invitations", places=GUESTS, hours=1)
        invitation = link_in(owner.page(project))
        guests = [owner.guest(f"Guest {number}", invitation) for number in range(1, GUESTS + 1)]

        began = time.monotonic()
        list(pool.map(lambda guest: guest.start_in(project) or guest.sees("ready as"), guests))
        report.line(f"Until all {GUESTS} have a chat with the table", time.monotonic() - began, "s")
        report.line("Disk then", disk(server), "MiB")

        began = time.monotonic()
        list(pool.map(lambda n: ask(guests[n - 1], CHANGE.format(n=n)), range(1, GUESTS + 1)))
        report.line("Until all have their first result", time.monotonic() - began, "s")
        began = time.monotonic()
        pages = list(pool.map(lambda guest: ask(guest, LOOK), guests))
        report.line("Until all have their second", time.monotonic() - began, "s")
        seen = [re.findall(r"Seen: \d[^<\n]*", page) for page in pages]
        wrong = [
            (n, s) for n, s in enumerate(seen, 1) if s != [f"Seen: {n} {-n} 1 ['guest-{n}.txt', 'marks.csv']"]
        ]
        report.line(
            "Guests who saw anything but their own", len(wrong), "in all", 0, str(wrong[:3]) * bool(wrong)
        )
        copies = [path for path in server.data.rglob("*") if path.lstat().st_size == len(data)]
        report.line("Copies of the file on disk", len(copies), "in all", 1)
        report.line("Disk after each has changed one column", shared := disk(server), "MiB")
        began = time.monotonic()
        assert f"{GUESTS} idle" in owner.page(f"{project}/overview")
        report.line("The owner's overview", (time.monotonic() - began) * 1000, "ms")

        alone = owner.guest("Alone")
        wait_for(lambda: alone.attach(alone.chat, "marks.csv", data).is_success, PATIENCE)
        ask(alone, CHANGE.format(n=1))
        each = disk(server) - shared
        report.line(
            "Disk for one guest who attaches it",
            each,
            "MiB",
            remark=f"{GUESTS} of them: {GUESTS * each / shared:.1f} times",
        )
    return report.end()


if __name__ == "__main__":
    sys.exit(main())
