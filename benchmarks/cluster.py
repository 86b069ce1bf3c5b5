"""What a run costs on a cluster's node, beside the same run on the server's machine.

`unshare --net python -m benchmarks.cluster`, as root. The head and the node share this machine's cores, and their
network has no delay. Exits with 1 if a target is missed.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.rig import MIB, Report
from mayirun.settings import Settings
from tests.support import cluster as ray_cluster
from tests.support.driver import Driver
from tests.support.model import Model

ROUNDS, RUNS = 10, 20
FILE_MIB = 200
NEW_CHATS = 3  # With the first, as many as one person has workers.


def run(chat: Driver, code: str) -> float:
    """Milliseconds from the approval until the result is stored."""
    chat.current.repo.create()
    chat.chat_service.offer(chat.current, "python", code, "cell", quiet=True)
    with chat.current.lock:
        began = time.perf_counter()
        call, step = chat.start(), chat.current.step
    step.over.wait()
    spent = time.perf_counter() - began
    if (call := chat.current.repo.call(call.id)).state != "finished":
        sys.exit(f"A run failed: {call.result}")
    return spent * 1000


def cpu(processes: list[psutil.Process]) -> float:
    """Milliseconds, as the scheduler counts them for each thread."""
    total = 0
    for process in processes:
        for stat in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
            total += int(stat.read_text().split()[0])
    return total / 1e6


def tree(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def warm_runs(chats: dict[str, Driver], parts: dict[str, list[psutil.Process]], report: Report) -> None:
    """Each changes a variable and prints it. The two sides take turns."""
    times, own, others = defaultdict(list), defaultdict(list), defaultdict(list)
    for turn in range(ROUNDS):
        for side, chat in chats.items():
            before = {name: cpu(part) for name, part in parts.items()}
            began = time.process_time()
            times[side] += [run(chat, f"x = {turn * RUNS + n}; print(x)") for n in range(RUNS)]
            own[side].append((time.process_time() - began) * 1000 / RUNS)
            for name, part in parts.items() if side == "cluster" else ():
                others[name].append((cpu(part) - before[name]) / RUNS)
    here, there = (statistics.median(times[side]) for side in chats)
    report.line("A warm run takes more by", there - here, "ms", 15, f"{there:.1f} against {here:.1f} ms")
    here, there = (statistics.median(own[side]) for side in chats)
    report.line("The server's CPU for a run", there / here, "times", 2, f"{there:.1f} against {here:.1f} ms")
    for name, spent in others.items():
        report.line(f"CPU for a run, {name}", statistics.median(spent), "ms")


def memory(processes: list[psutil.Process]) -> float:
    return sum(one.memory_full_info().pss for one in processes) / MIB


def new_workers(chat: Driver, node: int, report: Report) -> None:
    spent, held = cpu(tree(node)), memory(tree(node))
    for number in range(NEW_CHATS):
        chat.switch(f"new{number:013}")
        run(chat, "import pandas; pandas.DataFrame({'a': range(1000)}).describe()")
        time.sleep(5)  # For the next spare worker to start.
    size = f"{(memory(tree(node)) - held) / NEW_CHATS:,.0f} MiB"
    report.line("CPU for a new worker with pandas", (cpu(tree(node)) - spent) / NEW_CHATS, "ms", remark=size)


def main() -> int:
    report = Report()
    with tempfile.TemporaryDirectory() as folder, closing(Model()) as model, ray_cluster.started() as cluster:
        os.environ["RAY_AUTH_TOKEN_PATH"] = cluster.environment["RAY_AUTH_TOKEN_PATH"]
        node = cluster.add_node([folder]).await_start()
        chats = {
            side: Driver(Settings(data_dir=Path(folder, side), upstream=model.url, cluster=address))
            for side, address in (("local", ""), ("cluster", ray_cluster.ADDRESS))
        }
        chats["cluster"].services.executor.survey()
        for side, chat in chats.items():
            report.line(f"A first run, {side}", run(chat, "x = 0"), "ms")
        (driver,) = (one for one in psutil.Process().children() if "ray_driver" in " ".join(one.cmdline()))
        parts = {"Ray's driver": [driver], "the head": tree(cluster.head.pid), "the node": tree(node.pid)}
        warm_runs(chats, parts, report)

        before = {name: cpu(part) for name, part in parts.items()}
        time.sleep(10)
        for name, part in parts.items():
            size = f"{memory(part):,.0f} MiB"
            report.line(f"Idle, {name}", (cpu(part) - before[name]) / 100, "% of a core", remark=size)
        for side, chat in chats.items():
            (chat.folder / "large.bin").write_bytes(random.Random(0).randbytes(FILE_MIB * MIB))
            report.line(f"The run after {FILE_MIB} MiB were added, {side}", run(chat, "x"), "ms")
        new_workers(chats["cluster"], node.pid, report)
        for chat in chats.values():
            chat.close()
    return report.end()


if __name__ == "__main__":
    sys.exit(main())
