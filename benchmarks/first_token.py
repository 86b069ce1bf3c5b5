"""Time to the first token on the built-in engine, warmed and not: `python -m benchmarks.first_token MODEL.gguf`.

Each case has a server of its own, with the model loaded and its cache empty. Warmed, the page has had the time that
typing a question takes.
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.support.people import Owner, hear
from tests.support.server import Server, wait_for

TYPING_SECONDS = 8
TABLE = "Date,Branch,Product,Units\n" + "".join(
    f"2025-03-{day:02},{['North', 'South', 'West'][day % 3]},{['Tea', 'Cake'][day % 2]},{day * 7}\n"
    for day in range(1, 29)
)
CASES = {
    "A plain question": ("", "What is the sin of 2 to the 4th?"),
    "A question about a table": (TABLE, "Which branch sold the most units?"),
}


def first_token(model: str, table: str, question: str, warmed: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), "", model=model)
        try:
            owner = Owner(server)
            wait_for(lambda: "setup-poll" not in owner.get("/models").text, 120)
            if table:
                owner.http.post(f"{owner.chat}/files?name=sales.csv", content=table).raise_for_status()
            page = owner.socket()
            if warmed:
                owner.do(f"{owner.chat}/warm")
            time.sleep(TYPING_SECONDS)
            started = time.perf_counter()
            owner.send(question)
            hear(page, "aria-busy")
            return time.perf_counter() - started
        finally:
            server.stop()


if __name__ == "__main__":
    for name, case in CASES.items():
        cold, warm = (first_token(sys.argv[1], *case, warmed) for warmed in (False, True))
        print(f"{name}: {cold:.1f} s, warmed {warm:.1f} s, {cold / warm:.1f} times as fast")
