"""Many guests on one real server, on loopback, with a scripted model that has a slot for each of them.

`python -m benchmarks.crowd [PART]...`, from the root of the checkout. Exits with 1 if a target is missed.
After `unshare --net python -m tests.support.cluster`, the same command has its runs on a node.
"""

import argparse
import os
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import psutil

from benchmarks.guests import NUISANCE_SECONDS, Guest, Tally, stalled_reader
from benchmarks.rig import Report, mebibytes, serving
from mayirun.web.auth.connections import MAX_SOCKETS
from tests.support.people import Owner
from tests.support.server import Server

CLASS, SCHOOL = 30, 300
SPINNERS = 12


@dataclass
class Crowd:
    server: Server
    guests: list[Guest]
    tally: Tally


@contextmanager
def gathered(size: int) -> Iterator[Crowd]:
    tally = Tally()
    with (
        serving(model_slots=size, cluster=os.environ.get("TEST_CLUSTER", "")) as (server, model),
        ExitStack() as stack,
    ):
        model.forever = lambda request: model.requests.clear() or tally.answer(request)
        owner, guests = Owner(server), []
        invitation = owner.invite(places=size)
        for number in range(size):
            member = stack.enter_context(closing(owner.guest(f"Guest {number}", invitation)))
            member.get("/")
            guests.append(Guest(number, member, tally))
            stack.callback(guests[-1].socket.close)
        yield Crowd(server, guests, tally)


def percentile(seconds: Sequence[float], share: float) -> float:
    return sorted(seconds)[int(len(seconds) * share)] * 1000


def chat(
    crowd: Crowd, active: Sequence[Guest], seconds: int, report: Report, most: int | None
) -> list[float]:
    """Gives the server's memory at each second."""
    over, tally = threading.Event(), crowd.tally
    server = psutil.Process(crowd.server.process.pid)
    threads = [threading.Thread(target=guest.chat, args=(over,)) for guest in active]
    for thread in threads:
        thread.start()
    spent = -sum(server.cpu_times()[:2])
    server.cpu_percent()
    psutil.cpu_percent()
    memory = [time.sleep(1) or mebibytes(crowd.server) for _ in range(seconds)]
    own, machine = server.cpu_percent(), psutil.cpu_percent()
    over.set()
    for thread in threads:
        thread.join()
    spent += sum(server.cpu_times()[:2])
    for guest in active:
        guest.check_record()

    delays = [delay for _, delay in tally.delays]
    turns = f"{sum(guest.turns for guest in active):,} turns, {len(delays):,} tokens"
    report.line("Lost, crossed or failed", len(tally.faults) + len(tally.sent), "in all", 0, turns)
    for fault in tally.faults[:5]:
        print(f"  {fault}")
    for name, times, limit in (
        ("Token delay", delays, most),
        ("Accepting a message or an approval", tally.requests, None),
        ("Approval to output", tally.runs, None),
    ):
        report.line(
            f"{name}, p99", percentile(times, 0.99), "ms", limit, f"median {percentile(times, 0.5):,.0f} ms"
        )
    report.line("Server CPU", own, "% of a core", remark=f"the machine was {machine:.0f}% busy")
    report.line("Server CPU for a turn", 1000 * spent / sum(guest.turns for guest in active), "ms")
    report.line("Server memory at most", max(memory), "MiB")
    return memory


def stall(crowd: Crowd, guest: Guest, when: list[float]) -> None:
    """Notes when the stall began, and when the server gave the reader up."""
    with stalled_reader(guest.member) as reader:
        flood = threading.Thread(target=guest.disturb, args=("flood",))
        when.append(time.monotonic())
        flood.start()
        server, address = psutil.Process(crowd.server.process.pid), reader.getsockname()
        while flood.is_alive() and any(link.raddr == address for link in server.net_connections("tcp4")):
            time.sleep(2)
        when.append(time.monotonic())
        flood.join()


def a_class(report: Report, seconds: int) -> None:
    print(f"{CLASS} guests chat for {seconds} s, and one more has a stalled reader")
    with gathered(CLASS + 1) as crowd:
        when: list[float] = []
        staller = threading.Timer(seconds / 3, stall, (crowd, crowd.guests[-1], when))
        staller.start()
        memory = chat(crowd, crowd.guests[:-1], seconds, report, 100)
        staller.join()
    began, ended = when
    during = [delay for arrived, delay in crowd.tally.delays if began < arrived < ended]
    report.line("Token delay during the stall, p99", percentile(during, 0.99), "ms", 100)
    report.line("The stalled reader was dropped after", ended - began, "s", NUISANCE_SECONDS - 5)
    growth(memory, report)


def growth(memory: Sequence[float], report: Report) -> None:
    fifths = [statistics.median(memory[n * len(memory) // 5 : (n + 1) * len(memory) // 5]) for n in range(5)]
    remark = f"by fifths of the run: {', '.join(f'{size:.1f}' for size in fifths)} MiB"
    report.line("Memory growth after the second fifth", 100 * (fifths[-1] / fifths[1] - 1), "%", 5, remark)


def spinning(report: Report, _: int) -> None:
    print(f"{CLASS} guests chat for {NUISANCE_SECONDS} s while {SPINNERS} more run endless loops")
    with gathered(CLASS + SPINNERS) as crowd, ThreadPoolExecutor(SPINNERS) as pool:
        loops = [pool.submit(guest.disturb, "spin") for guest in crowd.guests[CLASS:]]
        chat(crowd, crowd.guests[:CLASS], NUISANCE_SECONDS, report, 100)
        for loop in loops:
            loop.result()


def refusal(crowd: Crowd, guests: Sequence[Guest], report: Report) -> None:
    """Opens more pages for these guests in turn until one is refused."""
    with ExitStack() as stack:
        for count in range(MAX_SOCKETS):
            began = time.monotonic()
            frame = stack.enter_context(guests[count % len(guests)].member.socket()).recv(30)
            if "which is the limit" in frame:
                sentence = frame.partition(">")[2].partition("<")[0]
                report.line("Refused after", (time.monotonic() - began) * 1000, "ms", 100, sentence)
                report.line("Server memory then", mebibytes(crowd.server), "MiB")
                return
    sys.exit("No page was refused.")


def connected(report: Report, seconds: int) -> None:
    print(f"{SCHOOL} guests are connected, and {CLASS} of them chat for {seconds // 5} s")
    with gathered(SCHOOL) as crowd:
        chat(crowd, crowd.guests[:CLASS], seconds // 5, report, 100)
        refusal(crowd, crowd.guests[-1:], report)
        refusal(crowd, crowd.guests[CLASS:-1], report)


def a_third(report: Report, seconds: int) -> None:
    print(f"{SCHOOL} guests are connected, and a third of them chat for {seconds // 2} s")
    with gathered(SCHOOL) as crowd:
        chat(crowd, crowd.guests[: SCHOOL // 3], seconds // 2, report, None)


def a_school(report: Report, seconds: int) -> None:
    print(f"{SCHOOL} guests all chat for {seconds // 5} s")
    with gathered(SCHOOL) as crowd:
        chat(crowd, crowd.guests, seconds // 5, report, None)


def an_hour(report: Report, _: int) -> None:
    print(f"{SCHOOL} guests are connected, and {CLASS} of them chat for an hour")
    with gathered(SCHOOL) as crowd:
        growth(chat(crowd, crowd.guests[:CLASS], 3600, report, None), report)


USUAL = {"class": a_class, "spinning": spinning, "connected": connected, "third": a_third, "school": a_school}
PARTS = USUAL | {"hour": an_hour}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all but the last"
    )
    parser.add_argument("--seconds", type=int, default=300, help="of the class; other parts in proportion")
    options, report = parser.parse_args(), Report()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    for part in options.parts or USUAL:
        PARTS[part](report, options.seconds)
    return report.end()


if __name__ == "__main__":
    sys.exit(main())
