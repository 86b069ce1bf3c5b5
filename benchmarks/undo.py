"""What saving variables costs with a 500 MB DataFrame, beside the same runs without: `python -m benchmarks.undo`.

Two chat services run side by side, and their samples alternate. A run is timed from its approval until it is stored.
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.rig import Report
from mayirun.messages import Call
from mayirun.settings import Settings
from tests.support.driver import Driver
from tests.support.model import Model

SIZE = 500_000_000
MAKE = f"""
import os, time, numpy as np, pandas as pd
big = pd.DataFrame({{f'c{{n}}': np.random.rand({SIZE // 20 // 8}) for n in range(20)}})
"""
PRIVATE_MEMORY = "print(open('/proc/self/status').read().split('RssAnon:')[1].split()[0])"
FORK = "at = time.perf_counter()\nif not (pid := os.fork()): os._exit(0)\nprint(time.perf_counter() - at)\nos.wait();"


def run(chat: Driver, code: str) -> tuple[float, Call]:
    chat.chat_service.offer(chat.current, "python", code, quiet=True)
    began = time.perf_counter()
    call = chat.start()
    if step := chat.current.step:
        step.over.wait()
    seconds, call = time.perf_counter() - began, chat.current.repo.call(call.id)
    assert call.state == "finished", call.result
    return seconds, call


def printed(chat: Driver, code: str) -> float:
    return float(run(chat, code)[1].result.outputs[0].text)


def footprint(chat: Driver) -> float:
    """The worker's memory and the data folder's disk, in bytes."""
    disk = sum(path.stat().st_blocks * 512 for path in chat.services.data.root.rglob("*"))
    return printed(chat, PRIVATE_MEMORY) * 1024 + disk


def open_chat(stack: ExitStack, model: Model, saving: bool) -> Driver:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    chat = stack.enter_context(closing(Driver(Settings(data_dir=folder, upstream=model.url))))
    chat.current.repo.create()
    if not saving:
        executor, plain_run = chat.services.executor, chat.services.executor.run
        executor.run = lambda job, *rest: plain_run(replace(job, variables=None), *rest)
    return chat


def main() -> int:
    report = Report()
    with ExitStack() as stack:
        model = stack.enter_context(closing(Model()))
        on, off = chats = [open_chat(stack, model, saving) for saving in (True, False)]

        def compare(name: str, codes: list[str], most: float | None = None) -> None:
            samples = [[run(chat, code)[0] * 1000 for chat in chats] for code in codes]
            saved, plain = map(statistics.median, zip(*samples, strict=True))
            report.line(name, saved - plain, "ms more", most, f"{saved:,.0f} against {plain:,.0f} ms")

        compare("Importing pandas", ["import pandas"])
        compare("Making the DataFrame", [MAKE])
        server_memory = psutil.Process().memory_info().rss
        compare("A trivial run that leaves it untouched", [f"x = {n}" for n in range(31)], 20)
        compare("A run that reads it", ["print(big.c0.sum())"] * 5)
        compare("A run that changes a column", [f"big['c{n}'] *= 2" for n in range(10)])
        extra = footprint(on) - footprint(off) + psutil.Process().memory_info().rss - server_memory
        report.line("Extra memory and disk after those ten", extra / SIZE, "times its size", 2)
        report.line("For comparison, a fork of the worker", printed(off, FORK) * 1000, "ms")

        total, samples = printed(on, "print(big.c0.sum())"), []
        for _ in range(5):
            call = run(on, "big['c0'] += 1")[1]
            began = time.perf_counter()
            on.undo(call.id)
            assert printed(on, "print(big.c0.sum())") == total
            samples.append(time.perf_counter() - began)
        report.line("Undo, and a run that reads the restored values", statistics.median(samples), "s", 2)
        on.restart()
        report.line("The first run after a restart", run(on, "print(len(big))")[0], "s")
    return report.end()


if __name__ == "__main__":
    sys.exit(main())
