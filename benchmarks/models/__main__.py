"""`python -m benchmarks.models QUESTIONS MODEL.gguf RESULTS.jsonl [OPTIONS]`

QUESTIONS is a folder with wtq.jsonl and dabench.jsonl, whose lines have `id`, `question`, `answers` and `file`. The
servers take turns at each question. What RESULTS already holds is not asked again.
"""

import argparse
import json
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import fmean

from benchmarks.answers.arms import approve_all, transcript
from benchmarks.answers.scoring import Task, is_right
from benchmarks.models.servers import SERVERS, open_product
from mayirun.chat.open_chat import OpenChat
from mayirun.store.owner import OWNER
from mayirun.wiring import Services

USUAL = ("wheel", "ollama")  # The others are there only to be timed.
SMALL_TALK = ("Hi! How is your day going?", "Thanks, that was helpful.", "What is the capital of Australia?")


def questions(folder: Path) -> list[dict]:
    """The timed ones come last, when a profile has had time to adapt."""
    wtq, dabench = (
        [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
        for name in ("wtq", "dabench")
    )
    return [
        *({"id": text, "question": text, "part": "small talk"} for text in SMALL_TALK),
        *(one | {"part": "first run"} for one in wtq[10:15] + dabench[:5]),
        *(one | {"part": "timed"} for one in wtq[:10]),
    ]


def ask(services: Services, folder: Path, question: dict, whole: bool) -> dict:
    chat_service = services.chat_service
    chat = chat_service.registry.open(OWNER)
    if "file" in question:
        path = folder / question["file"]
        with path.open("rb") as stream:
            chat_service.files.attach(chat, path.name, stream, path.stat().st_size)
    ahead = read_ahead(services, chat) if whole else None
    started = time.perf_counter()
    chat_service.send(chat, question["question"])
    cards = approve_all(chat_service, chat, until_run=not whole)
    seconds, history = time.perf_counter() - started, chat.history()
    answer = history[-1].text if history[-1].role == "assistant" and not history[-1].calls else ""
    return {
        "seconds": seconds if whole else None,
        "ahead": ahead,
        "cards": cards,
        "ran": any(call.state in ("finished", "failed") for message in history for call in message.calls),
        "right": whole and all(states(answer, expected) for expected in question.get("answers", ())),
        "transcript": transcript(history),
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


def states(answer: str, expected: str | float) -> bool:
    with suppress(ValueError):
        expected = float(str(expected).replace(",", ""))
    return is_right(Task("table", "", expected), answer, 0)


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
        for question in questions(options.questions):
            for server in (
                servers if question["part"] == "timed" else [one for one in servers if one in USUAL]
            ):
                key = {
                    "model": options.gguf.stem,
                    "server": server,
                    "id": question["id"],
                    "part": question["part"],
                }
                if any(key.items() <= one.items() for one in results):
                    continue
                if server not in products:
                    products[server] = stack.enter_context(
                        open_product(server, options.gguf, options.llama_server)
                    )
                whole = question["part"] == "timed" and server not in options.untimed
                results.append(key | ask(products[server], options.questions, question, whole))
                print(json.dumps(results[-1]), file=file, flush=True)
    report(results)


if __name__ == "__main__":
    main()
