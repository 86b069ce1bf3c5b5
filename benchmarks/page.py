"""What the chat page costs, with the real server, Chromium and a scripted model.

`python -m benchmarks.page [PART]...`, from the root of the checkout. Exits with 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from playwright.sync_api import Browser

from benchmarks.rig import Relay, Report, cpu_seconds, mebibytes, mebibytes_with_workers, paced, serving
from mayirun.messages import Text
from mayirun.store.chat_repository import ChatRepository
from mayirun.store.data_dir import DataDir
from mayirun.store.database import Database
from mayirun.store.owner import OWNER
from mayirun.store.search import Search
from tests.cases.long_reply import CODE, END, WORDS, split, tokens
from tests.support.browser import Tab, launch
from tests.support.model import Model
from tests.support.server import Server

TOKENS, RATE = 4000, 200
SAMPLES = 15
SETTLE_SECONDS = 4  # The spare worker loads its libraries while a person types.

# A task that is queued in an animation frame runs once that frame has been painted.
PAINTED = """() => new Promise((resolve) => requestAnimationFrame(() => {
  const channel = new MessageChannel();
  channel.port1.onmessage = () => resolve(Date.now());
  channel.port2.postMessage(0);
}))"""
WATCH_FOR = f"""([words, selector]) => {{
  window.seen = new Promise((resolve) => new MutationObserver((records, observer) => {{
    const nodes = records.flatMap((record) => record.type === "childList" ? [...record.addedNodes] : record.target);
    if (!nodes.some((node) => node.textContent.includes(words))) return;
    observer.disconnect();
    resolve(({PAINTED})());
  }}).observe(document.querySelector(selector), {{ childList: true, characterData: true, subtree: true }}));
}}"""
NOTE_ENTER = """addEventListener("keydown", (event) => {
  window.pressed = Date.now() - (performance.now() - event.timeStamp);
}, true)"""


def one_fence(count: int) -> list[str]:
    function = CODE.removeprefix("```py3\n").replace("```\n", "")
    code = split("```py3\n" + "".join(function.format(i=i) for i in range(count // 20)))
    return [*code[: count - 2], "\n```\n\n", END]


def one_list(count: int) -> list[str]:
    items = (f"- **Item {i}:** {' '.join(WORDS[i % 17 :][:12])}\n" for i in range(count // 10))
    return [*split("".join(items))[: count - 1], f" {END}"]


@dataclass(frozen=True)
class Cost:
    browser: float  # seconds
    server: float
    kilobytes: float
    last_token: float  # milliseconds
    memory: float


@contextmanager
def relayed(browser: Browser, server: Server, **options: object) -> Iterator[tuple[Tab, Relay]]:
    with closing(Relay(server.settings["port"])) as relay:
        tab = Tab(browser, SimpleNamespace(link=server.link.replace(server.url, relay.url)), **options)
        with closing(tab.page.context):
            yield tab, relay


def start(browser: Browser, report: Report, api: str) -> None:
    samples = []
    for _ in range(3):
        requests: list[object] = []

        def count(page, requests=requests):
            page.on("request", lambda request: requests.append(request))
            page.on("websocket", lambda socket: requests.append(socket))

        with serving(api=api) as (server, _), relayed(browser, server, prepare=count) as (tab, relay):
            tab.page.locator("#model option", has_text="tiny").wait_for(state="attached")
            cpu = cpu_seconds(server)
            tab.page.wait_for_timeout(SETTLE_SECONDS * 1000)
            memory = mebibytes(server), mebibytes_with_workers(server)
            samples.append((cpu, cpu_seconds(server), *memory, relay.bytes / 1000, len(requests)))
    cpu, until_idle, memory, with_spare, kilobytes, asked = map(statistics.median, zip(*samples, strict=True))
    report.line("Start to first page, server CPU", cpu, "s", 1, f"{until_idle:.2f} s until it is idle")
    report.line("Idle memory", memory, "MiB", 78, f"{with_spare:.0f} MiB with the spare worker")
    report.line("Cold page", kilobytes, "kB", 100)
    report.line("Cold page", asked, "requests", 10)


def stream(browser: Browser, pieces: list[str], api: str, chunked: bool = False) -> Cost:
    """From Enter until the finished reply has been painted."""
    last_sent = 0.0

    def reply(_: object) -> Iterator[str]:
        nonlocal last_sent
        for piece in paced(pieces, RATE):
            last_sent = time.time()
            yield piece

    with serving(api=api) as (server, model), relayed(browser, server) as (tab, relay):
        model.say(reply)
        model.chunked = chunked
        session = tab.page.context.new_cdp_session(tab.page)
        session.send("Performance.enable")

        def meters() -> tuple[float, float, float]:
            metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
            return metrics["TaskDuration"], cpu_seconds(server), relay.bytes / 1000

        tab.box.fill("Write at length.")
        tab.page.wait_for_timeout(SETTLE_SECONDS * 1000)
        tab.page.evaluate(WATCH_FOR, [END, "#thread"])
        before = meters()
        tab.page.keyboard.press("Enter")
        seen = tab.page.evaluate("window.seen")
        tab.page.locator("#send.idle").wait_for(state="attached", timeout=120_000)
        tab.page.evaluate(PAINTED)
        tab.page.wait_for_timeout(300)  # The server indexes the reply for search.
        spent = [after - at_first for after, at_first in zip(meters(), before, strict=True)]
        shown = tab.page.locator("#thread .prose").text_content()
        if tab.errors or not shown.rstrip().endswith(END):
            sys.exit(f"The reply did not arrive whole: {tab.errors or shown[-200:]}")
        return Cost(*spent, seen - last_sent * 1000, mebibytes(server))


def reply(browser: Browser, report: Report, api: str) -> None:
    cost = stream(browser, tokens(TOKENS), api)
    report.line("The reply: browser main thread", cost.browser, "s", 1.75)
    report.line("The reply: server CPU", cost.server, "s", 1.1)
    report.line("The same, chunked", stream(browser, tokens(TOKENS), api, chunked=True).server, "s", 1.1)
    report.line("The reply: bytes on the wire", cost.kilobytes, "kB", 60)
    report.line("Last token to screen", cost.last_token, "ms", 80)
    report.line("Memory after the reply", cost.memory, "MiB", 78)


def tenfold(make: Callable[[int], list[str]], name: str) -> Callable[[Browser, Report, str], None]:
    def measure(browser: Browser, report: Report, api: str) -> None:
        short, long = (stream(browser, make(count), api) for count in (TOKENS, 10 * TOKENS))
        for what, unit in (("browser", "s"), ("server", "s"), ("kilobytes", "kB")):
            once, ten_times = getattr(short, what), getattr(long, what)
            remark = f"{once:.2f} and {ten_times:.2f} {unit}"
            report.line(f"Ten times as long, {name}: {what}", ten_times / once, "times", 12, remark)
        report.line(f"Ten times as long, {name}: last token", long.last_token, "ms")

    return measure


def chats(sizes: dict[str, int]) -> Callable[[Path], None]:
    """Fills a data folder with chats of so many messages."""
    answer = "".join(tokens(4000)).split("## Step 3")[1].split("## Step 4")[0]

    def fill(folder: Path) -> None:
        data = DataDir(folder)
        with data.locked(), closing(Database(data.database)) as database:
            with database.transaction():
                for number, (chat, size) in enumerate(sizes.items()):
                    repo = ChatRepository(database, OWNER, chat)
                    repo.create()
                    repo.update(title=f"Sales in week {number}")
                    for turn in range(size // 2):
                        repo.append("user", Text(f"How did shop{number} do on day {turn}?"))
                        repo.append("assistant", Text(f"Day {turn}, shop{number}.{answer}"))
            Search(database).index_pending()

    return fill


def open_page(tab: Tab, url: str) -> float:
    """Milliseconds from the start of the navigation to the first paint after the page's script has run."""
    tab.page.goto(url)
    return tab.page.evaluate(f"async () => (await ({PAINTED})(), performance.now())")


def press_enter(tab: Tab, model: Model) -> float:
    asked: list[float] = []
    model.say(lambda _: asked.append(time.time()) or f"Fine. {END}")
    tab.box.fill("And the next day?")
    tab.page.wait_for_timeout(1000)  # Typing takes a while.
    tab.page.evaluate(NOTE_ENTER)
    tab.page.evaluate(WATCH_FOR, [END, "#thread"])
    tab.page.keyboard.press("Enter")
    tab.page.evaluate("window.seen")
    tab.page.locator("#send.idle").wait_for()
    return asked[0] * 1000 - tab.page.evaluate("window.pressed")


def enter(browser: Browser, report: Report, api: str) -> None:
    with serving(api=api) as (server, model):
        tab = Tab(browser, server)
        tab.page.wait_for_timeout(SETTLE_SECONDS * 1000)
        samples = [press_enter(tab, model) for _ in range(SAMPLES)]
        tab.page.context.close()
    remark = f"a new chat's first: {samples[0]:.0f} ms"
    report.line("Enter to the model's request", statistics.median(samples), "ms", 30, remark)


def history(browser: Browser, report: Report, api: str) -> None:
    sizes = {"shortchat": 20, "longerchat": 2000}
    with serving(chats(sizes), api) as (server, model):
        tab = Tab(browser, server)
        tab.page.wait_for_timeout(SETTLE_SECONDS * 1000)
        samples = [[open_page(tab, f"{server.url}/c/{chat}") for chat in sizes] for _ in range(SAMPLES)]
        short, long = map(statistics.median, zip(*samples, strict=True))
        report.line(
            "Opening 2,000 messages against 20", long / short, "times", 1.2, f"{long:.0f} and {short:.0f} ms"
        )
        for chat, size in sizes.items():
            tab.page.goto(f"{server.url}/c/{chat}")
            times = [press_enter(tab, model) for _ in range(7)]
            name = f"Enter to the model's request after {size:,} messages"
            report.line(name, statistics.median(times), "ms", 30, f"the first: {times[0]:.0f} ms")
        tab.page.context.close()


def sidebar(browser: Browser, report: Report, api: str) -> None:
    fills = [chats({f"chat{n:08}": 4 for n in range(count)}) for count in (50, 5000)]
    with serving(fills[0], api) as (small, _), serving(fills[1], api) as (large, _):
        tabs = {server.url: Tab(browser, server) for server in (small, large)}
        time.sleep(SETTLE_SECONDS)
        samples = [[open_page(tab, url) for url, tab in tabs.items()] for _ in range(SAMPLES)]
        for tab in tabs.values():
            tab.page.context.close()
        few, many = map(statistics.median, zip(*samples, strict=True))
        report.line(
            "A page with 5,000 chats against 50", many / few, "times", 1.2, f"{many:.0f} and {few:.0f} ms"
        )
        with closing(large.client()) as client:
            for name, path, expected in (
                ("The last page of the sidebar", "/chats/4960", "week 0<"),
                ("Search for a rare word", "/search?q=shop4999", "week 4999<"),
                ("Search for words in every chat", "/search?q=sales+month", "Add a word"),
            ):
                answers = [client.get(path) for _ in range(SAMPLES)]
                if expected not in answers[0].text:
                    sys.exit(f"{path} gave: {answers[0].text[:300]}")
                median = statistics.median(answer.elapsed.total_seconds() for answer in answers)
                report.line(f"{name}, 5,000 chats", median * 1000, "ms", 100)


PARTS = {
    "start": start,
    "reply": reply,
    "enter": enter,
    "history": history,
    "sidebar": sidebar,
    "long": tenfold(tokens, "mixed"),
    "fence": tenfold(one_fence, "one fence"),
    "list": tenfold(one_list, "one list"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parser.add_argument("--openai", action="store_true", help="speak OpenAI's API to the model, not Ollama's")
    options, report = parser.parse_args(), Report()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    with launch() as browser:
        if not browser:
            sys.exit("Install Chromium first.")
        for part in options.parts or PARTS:
            PARTS[part](browser, report, "/v1" if options.openai else "")
    return report.end()


if __name__ == "__main__":
    sys.exit(main())
