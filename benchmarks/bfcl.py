"""Tool-calling accuracy on a seeded sample of BFCL: python benchmarks/bfcl.py FOLDER --model NAME

BFCL is the Berkeley Gorilla team's Function Calling Leaderboard (Apache-2.0). Its wheel is fetched into
FOLDER, where each answer is also kept, so that a stopped run goes on where it was. The baseline is a Hermes
prompt sent straight to the model server and read by a tolerant parser. The other arm asks `mayirun proxy`.
"""

import argparse
import ast
import json
import random
import re
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

RELEASE = "bfcl-eval==2026.3.23"
CATEGORIES = ("simple_python", "multiple", "parallel", "irrelevance")
SEED = 5
TEST_ITEMS = 25  # Of each category. Items for tuning come after them in the shuffled order.
SAMPLING = {"temperature": 0, "max_tokens": 300}
PATIENCE = 900  # seconds
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}

HERMES = """You are a function calling AI model. You may call one or more functions to help with the user's query.
For each call, return a JSON object with the function's name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>
If the query needs several calls, return one such block for each. If no function fits, answer in plain words.

The functions' signatures are within <tools></tools> XML tags:
<tools>
%s
</tools>"""

Item = dict[str, Any]
Answer = dict[str, Any]  # "calls", "text" and the token counts


def load(folder: Path, start: int, count: int) -> list[Item]:
    """The sample, with the categories taking turns so that a partial run is balanced."""
    if not any(folder.glob("bfcl_eval*.whl")):
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "--no-deps", "-d", folder, RELEASE], check=True
        )
    samples = []
    with zipfile.ZipFile(next(folder.glob("bfcl_eval*.whl"))) as wheel:

        def read(name: str) -> list[Item]:
            return [json.loads(line) for line in wheel.read(f"bfcl_eval/data/{name}.json").splitlines()]

        for category in CATEGORIES:
            items = read(f"BFCL_v4_{category}")
            answers = [] if category == "irrelevance" else read(f"possible_answer/BFCL_v4_{category}")
            truths = {answer["id"]: answer["ground_truth"] for answer in answers}
            random.Random(SEED).shuffle(items)
            chosen = items[start : start + count]
            samples.append(
                [item | {"category": category, "truth": truths.get(item["id"], [])} for item in chosen]
            )
    return [item for turn in zip(*samples, strict=True) for item in turn]


def json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """BFCL names its types as Python does."""
    converted = dict(schema)
    if converted.get("type") == "any":
        del converted["type"]
    elif "type" in converted:
        converted["type"] = JSON_TYPES.get(schema["type"], schema["type"])
    if "properties" in schema:
        converted["properties"] = {name: json_schema(one) for name, one in schema["properties"].items()}
    if "items" in schema:
        converted["items"] = json_schema(schema["items"])
    return converted


def tools_of(item: Item) -> list[dict[str, Any]]:
    return [
        {"type": "function", "function": function | {"parameters": json_schema(function["parameters"])}}
        for function in item["function"]
    ]


def same(value: Any, accepted: Any) -> bool:
    """As BFCL compares: strings without case and punctuation, and other values by type, but 5 for 5.0."""
    if isinstance(accepted, str):
        plain = [re.sub(r"[ ,./\-_*^]", "", str(one)).lower().replace("'", '"') for one in (value, accepted)]
        return isinstance(value, str) and plain[0] == plain[1]
    if isinstance(accepted, dict):
        return isinstance(value, dict) and arguments_fit(value, accepted)
    if isinstance(accepted, list):
        return isinstance(value, list) and len(value) == len(accepted) and all(map(same, value, accepted))
    return isinstance(value, bool) == isinstance(accepted, bool) and bool(value == accepted)


def arguments_fit(arguments: dict[str, Any], accepted: dict[str, Any]) -> bool:
    """Each name has a list of accepted values, in which "" means that it may be left out."""
    choices = {name: one if isinstance(one, list) else [one] for name, one in accepted.items()}
    return arguments.keys() <= choices.keys() and all(
        any(same(arguments[name], value) for value in values) if name in arguments else "" in values
        for name, values in choices.items()
    )


def correct(calls: list[Any], truth: list[dict[str, Any]]) -> bool:
    """Whether the calls are the expected ones, in any order."""
    if not calls or len(calls) != len(truth):
        return len(calls) == len(truth)
    name, arguments = calls[0]
    return isinstance(arguments, dict) and any(
        name in one
        and arguments_fit(arguments, one[name])
        and correct(calls[1:], truth[:at] + truth[at + 1 :])
        for at, one in enumerate(truth)
    )


def tokens_of(reply: dict[str, Any]) -> list[int]:
    return [reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]]


def calls_in(text: str) -> list[Any]:
    """Every object with a name and arguments, in JSON or Python's spelling, whatever stands around it."""
    calls, end = [], 0
    for opening in re.finditer(r"\{", text):
        if opening.start() < end:
            continue
        for closing in re.finditer(r"\}", text[opening.start() :]):
            call = literal(text[opening.start() :][: closing.end()])
            if isinstance(call, dict) and "name" in call and call.keys() & {"arguments", "parameters"}:
                arguments = call.get("arguments", call.get("parameters"))
                calls.append(
                    [str(call["name"]), literal(arguments) if isinstance(arguments, str) else arguments]
                )
                end = opening.start() + closing.end()
                break
    return calls


def literal(text: str) -> Any:
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError):
            return read(text)
    return None


@contextmanager
def baseline(upstream: str, model: str) -> Iterator[Callable[[Item], Answer]]:
    def ask(item: Item) -> Answer:
        system = {"role": "system", "content": HERMES % "\n".join(map(json.dumps, tools_of(item)))}
        body = {"model": model, "messages": [system, *item["question"][0]], **SAMPLING}
        reply = client.post("/chat/completions", json=body).raise_for_status().json()
        text = reply["choices"][0]["message"]["content"] or ""
        return {"calls": calls_in(text), "text": text, "tokens": tokens_of(reply)}

    address = upstream.rstrip("/").removesuffix("/v1") + "/v1"  # Ollama serves this API too.
    with httpx.Client(base_url=address, timeout=PATIENCE) as client:
        yield ask


@contextmanager
def proxy(upstream: str, model: str) -> Iterator[Callable[[Item], Answer]]:
    def ask(item: Item) -> Answer:
        body = {"model": model, "messages": item["question"][0], "tools": tools_of(item)}
        response = client.post("/chat/completions", json=body | SAMPLING)
        reply = response.json()
        if reply.get("error", {}).get("code") == "invalid_tool_call":
            return {"calls": [], "text": reply["error"]["message"], "failed": True}
        response.raise_for_status()
        message = reply["choices"][0]["message"]
        functions = [call["function"] for call in message.get("tool_calls", ())]
        return {
            "calls": [[function["name"], json.loads(function["arguments"])] for function in functions],
            "text": message["content"],
            "tokens": tokens_of(reply),
        }

    command = [sys.executable, "-m", "mayirun", "proxy", "--port", "0", "--upstream", upstream]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.findall(r"http://\S+/v1", process.stdout.readline())[0]
            with httpx.Client(base_url=address, timeout=PATIENCE) as client:
                yield ask
        finally:
            process.terminate()


ARMS = {"baseline": baseline, "proxy": proxy}


def run(arm: str, items: list[Item], options: argparse.Namespace) -> None:
    kept = options.folder / re.sub(r"[^\w.]", "-", options.model) / arm
    kept.mkdir(parents=True, exist_ok=True)
    paths = [kept / f"{item['id']}.json" for item in items]
    with ARMS[arm](options.upstream, options.model) as ask:

        def keep(item: Item, path: Path) -> None:
            if not path.exists():
                path.write_text(json.dumps(ask(item)))

        with ThreadPoolExecutor(options.at_once) as pool:
            list(pool.map(keep, items, paths))
    right = dict.fromkeys(CATEGORIES, 0)
    for item, path in zip(items, paths, strict=True):
        answer = json.loads(path.read_text())
        # An error is never right, not even where no call is expected.
        right[item["category"]] += not answer.get("failed") and correct(answer["calls"], item["truth"])
    print(f"| {arm} | {' | '.join(map(str, right.values()))} | {sum(right.values())} of {len(items)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--upstream", default="http://127.0.0.1:11434", help="Ollama, or a URL ending in /v1")
    parser.add_argument("--at-once", type=int, default=1, metavar="N", help="keep N requests under way")
    parser.add_argument("--arm", choices=ARMS, help="run only this one")
    parser.add_argument(
        "--tune", type=int, metavar="N", help="use N items of each category from outside the sample"
    )
    parser.add_argument("--first", type=int, metavar="N", help="stop after the first N items")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    items = load(options.folder, *((TEST_ITEMS, options.tune) if options.tune else (0, TEST_ITEMS)))
    print(f"| arm | {' | '.join(CATEGORIES)} | all |\n{'|---' * (len(CATEGORIES) + 2)}|")
    for arm in [options.arm] if options.arm else ARMS:
        run(arm, items[: options.first], options)


if __name__ == "__main__":
    main()
