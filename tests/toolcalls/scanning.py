"""Ways to run the scanner that all of its tests share."""

import json
from itertools import groupby
from pathlib import Path

from mayirun.toolcalls.events import Found, Incomplete, Malformed, PartialCall, Prose, Thought
from mayirun.toolcalls.scanner import Scanner

CODE = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
TOOLS = {
    **dict.fromkeys(["code_interpreter", "python", "run_js", "javascript"], CODE),
    "lamp": {"properties": {"room": {"type": "string"}, "level": {"type": "integer"}}, "required": ["room"]},
    "timers": {"type": "object", "properties": {}},
}
FENCES = {"run-python": "python", "python": "python", "py": "python", "run-js": "run_js"}


def load(name):
    lines = (Path(__file__).parents[1] / "cases" / name).read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def chat_scanner():
    return Scanner(TOOLS, fences=FENCES, tag=True)


def scan(chunks, make=chat_scanner, *, cut=False):
    """The events of a reply, with neighbouring text joined."""
    scanner = make()
    events = [event for chunk in chunks for event in scanner.feed(chunk)] + scanner.finish(cut)
    joined = []
    for kind, group in groupby(events, type):
        alike = list(group)
        joined += [kind(text_of(alike, kind))] if kind in (Prose, Thought, PartialCall) else alike
    return joined


def scan_every_way(text, make=chat_scanner, *, cut=False):
    """The events of a reply, which must not differ at any two-way split or character by character."""
    whole = scan([text], make, cut=cut)
    # By repr, so that 1, 1.0 and True differ.
    assert repr(scan(text, make, cut=cut)) == repr(whole)
    for at in range(1, len(text)):
        assert repr(scan([text[:at], text[at:]], make, cut=cut)) == repr(whole), at
    return whole


def text_of(events, kind=Prose):
    return "".join(event.text for event in events if isinstance(event, kind))


def outcomes(events):
    return [event for event in events if isinstance(event, Found | Incomplete | Malformed)]


def calls(events):
    assert all(isinstance(event, Found) for event in outcomes(events)), events
    return [(event.name, event.arguments) for event in outcomes(events)]


def codes(events):
    return [arguments["code"] for _, arguments in calls(events)]
