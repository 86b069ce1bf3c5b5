"""`python -m benchmarks.models QUESTIONS MODEL.gguf RESULTS.jsonl [OPTIONS]`

QUESTIONS is a folder with wtq.jsonl and dabench.jsonl, whose lines have `id`, `question`, `answers` and `file`. The
servers take turns at each question. What RESULTS already holds is not asked again.
"""

import argparse
import json
import threading
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from benchmarks.answers.arms import converse, open_chat
from benchmarks.answers.questions import SMALL_TALK, Question, read
from benchmarks.answers.scoring import is_right
from benchmarks.models.servers import SERVERS, open_product
from mayirun.chat.open_chat import OpenChat
from mayirun.wiring import Services

USUAL = ("wheel", "ollama")  # The others are there only to be timed.


def questions(folder: Path) -> list[tuple[str, Question]]:
    """The timed ones come last, when a profile has had time to adapt."""
    wtq, dabench = read(folder, "wtq"), read(folder, "dabench")
    parts = {"small talk": SMALL_TALK, "first run": wtq[10:15] + dabench[:5], "timed": wtq[:10]}
    return [(part, question) for part, asked in parts.items() for question in asked]


def ask(services: Services, question: Question, whole: bool) -> dict:
    chat = open_chat(services.chat_service, question)
    ahead = read_ahead(services, chat) if whole else None
    started = time.perf_counter()
    attempt = converse(services.chat_service, chat, question, until_run=not whole)
    return asdict(attempt) | {
        "seconds": time.perf_counter() - started if whole else None,
        "ahead": ahead,
        "right": whole and is_right(question, attempt.answer),
    }


def read_ahead(services: Services, chat: OpenChat) -> float:
    """The seconds that the model needs for what the page has it read while the person types."""
    services.chat_service.files.finish_reading(chat)
    started = time.perf_counter()
    services.requester.warm(chat, "")
    for thread in threading.enumerate():
        if thread.name == "warm-up":
            thread.join()
    return time.perf_counter() - started


def report(results: list[dict]) -> None:
    print(
        "| Model | Server | Ran code | Small talk without a card | Seconds | After typing | Right | A minute |"
    )
    for model, server in dict.fromkeys((one["model"], one["server"]) for one in results):
        own = [one for one in results if (one["model"], one["server"]) == (model, server)]
        talk = [not one["cards"] for one in own if one["part"] == "small talk"]
        ran = [one["ran"] for one in own if one["part"] != "small talk"]
        cells = [model, server, f"{sum(ran)} of {len(ran)}", f"{sum(talk)} of {len(talk)}"]
        if timed := [one for one in own if one["seconds"]]:
            typed, ahead, right = (
                fmean(one[name] for one in timed) for name in ("seconds", "ahead", "right")
            )
            cells += [
                f"{ahead + typed:.1f}",
                f"{typed:.1f}",
                f"{right:.0%}",
                f"{60 * right / (ahead + typed):.2f}",
            ]
        print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("questions", "gguf", "results"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--server", action="append", choices=SERVERS)
    parser.add_argument("--llama-server", type=Path, help="for the server of that name")
    parser.add_argument(
        "--untimed", action="append", choices=SERVERS, default=[], help="ends each turn at its first run"
    )
    options = parser.parse_args()
    servers = options.server or [name for name in SERVERS if options.llama_server or name != "llama-server"]
    with ExitStack() as stack:
        file = stack.enter_context(options.results.open("a+"))
        file.seek(0)
        results, products = [json.loads(line) for line in file], {}
        for part, question in questions(options.questions):
            for server in servers if part == "timed" else [one for one in servers if one in USUAL]:
                key = {"model": options.gguf.stem, "server": server, "id": question.id, "part": part}
                if any(key.items() <= one.items() for one in results):
                    continue
                if server not in products:
                    products[server] = stack.enter_context(
                        open_product(server, options.gguf, options.llama_server)
                    )
                whole = part == "timed" and server not in options.untimed
                results.append(key | ask(products[server], question, whole))
                print(json.dumps(results[-1]), file=file, flush=True)
    report(results)


if __name__ == "__main__":
    main()
