"""The recorded cases: every dialect's samples, and the replies of SmolLM2, SmolLM3 and Granite."""

import json
import re

import pytest

from mayirun.toolcalls.events import Found, Incomplete, Malformed
from mayirun.toolcalls.scanner import Scanner
from tests.toolcalls.scanning import calls, load, outcomes, scan, scan_every_way, text_of


@pytest.mark.parametrize("case", load("tool-calls.jsonl"), ids=lambda case: case["id"])
def test_dialect_case(case):
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in case["tools"]}
    events = scan_every_way(case["model_text"], lambda: Scanner(tools))
    found = [{"name": name, "arguments": arguments} for name, arguments in calls(events)]
    assert json.dumps(found, sort_keys=True) == json.dumps(case["expect"]["calls"], sort_keys=True)
    first_call = next((at for at, event in enumerate(events) if isinstance(event, Found)), len(events))
    assert text_of(events[:first_call]).strip() == case["expect"]["content"]
    assert "<" not in text_of(events[first_call:])


def expected(reply):
    """The outcome and code of a recorded reply, by patterns that only need to fit these recordings."""
    if tag := re.search(r'input="(.*?)"(?:/?>(?:</execute-tool>)?$| output=)', reply):
        return [(Found, tag[1])]
    if fence := re.search(r"```(?:run-python|run-js|python)\n(.*?)(\n```|\Z)", reply, re.DOTALL):
        return [(Found if fence[2] else Incomplete, fence[1])]
    if xml := re.search(r"<name>(\w+)</name><arguments><\w+>(.*?)</", reply):
        return [(Found, xml[2]) if xml[1] == "python" else (Malformed, None)]
    if marked := re.search(r"<\|?tool_call\|?>\s*\[?(.*?)(?:\]?\s*</tool_call>|\]\Z)", reply):
        try:
            return [(Found, json.loads(marked[1])["arguments"]["code"])]
        except json.JSONDecodeError:
            return [(Malformed, None)]
    return []


@pytest.mark.parametrize("chunks", [reply["chunks"] for reply in load("model-replies.jsonl")])
def test_real_reply(chunks):
    reply = "".join(chunks)
    events = scan_every_way(reply)
    assert scan(chunks) == events
    read = [(type(event), getattr(event, "arguments", {}).get("code")) for event in outcomes(events)]
    assert read == expected(reply)
    if read:
        assert "<" not in text_of(events)
    else:
        assert text_of(events) == reply
