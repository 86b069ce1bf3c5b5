"""What holds for every reply: any split, no lost text, prompt prose, limits and linear work."""

import sys
from itertools import pairwise

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mayirun.toolcalls import dialects, parse_attempt
from mayirun.toolcalls.cursor import StreamCursor
from mayirun.toolcalls.events import Found, Incomplete, Malformed, PartialCall, Prose
from mayirun.toolcalls.literals import CLOSERS, MAX_DEPTH
from tests.toolcalls.scanning import chat_scanner, outcomes, scan, scan_every_way, text_of
from tests.toolcalls.test_dialects import CALL, MARKED, UNMARKED

TAG = '<execute-tool name="python" input="'
JSON = '<tool_call>{"name": "python", "arguments": {"code": '
ELEMENT = "<function=python><parameter=code>"
CALLS = [*MARKED, *UNMARKED, TAG + 'print("a")" output="a">', '```py\ns = """\n```sh\n```\n"""\n```\n']
SIGNS = [*"<>[]{}()\"'`~\\&#/;:,=| \n\r\tax1é", "\n\n", "lamp", "python", "functools", "&lt;", '"""', '">']
MARKUP = [
    *dialects.MARKED,
    *dialects.WRAPPERS,
    *dialects.THINKING,
    *dialects.THINKING.values(),
    *CLOSERS[:6],
    *(TAG, JSON, ELEMENT, "</parameter>", "<|channel|>", "analysis", "<|message|>"),
    *("\n```python\n", "\n```run-js\n", "\n```\n", "```"),
]
PARTS = st.builds(lambda call, size: call[:size], st.sampled_from(CALLS), st.integers(0, 200))
REPLIES = st.lists(st.sampled_from(SIGNS) | st.sampled_from(MARKUP + CALLS) | PARTS, max_size=14).map("".join)
seeded = settings(max_examples=600, deadline=None, database=None)


@seed(2)
@seeded
@given(REPLIES, st.lists(st.integers(0, 400)), st.booleans())
def test_any_reply_gives_the_same_events_at_any_split(reply, splits, cut):
    events = scan([reply], cut=cut)
    assert scan(reply, cut=cut) == events
    assert scan([reply[a:b] for a, b in pairwise([0, *sorted(splits), None])], cut=cut) == events
    for event, following in pairwise([*events, None]):
        assert not isinstance(event, PartialCall) or isinstance(following, Found | Incomplete | Malformed)


@seed(3)
@seeded
@given(st.lists(st.sampled_from([*SIGNS, "<tool_", "<think", "[TOOL", "</tool_call>"]) | st.text(max_size=3)))
def test_ordinary_text_is_never_lost(pieces):
    reply = "".join(pieces)
    if not any(start in reply for start in ("<think>", "lamp(", "python(", "```python", "~~~python")):
        assert text_of(scan(["So\n", *pieces])) == "So\n" + reply


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("Half of", ""),
        ("a < b, [1], {c} and `d", ""),
        ("See <tool", "<tool"),
        ("```sh\nls -", ""),
        ('{"city": "Os', ""),
        ('{"name": "Ada", "a', ""),
        ("[1, 2", ""),
    ],
)
def test_only_a_possible_marker_is_held_back(text, held):
    assert text_of(chat_scanner().feed(text)) == text.removesuffix(held)


@pytest.mark.parametrize("call", CALLS)
def test_may_be_whole_promises_a_call(call):
    for size in range(len(call) + 1):
        scanner = chat_scanner()
        scanner.feed(call[:size])
        promised = scanner.may_be_whole
        found = any(isinstance(event, Found) for event in scanner.finish(cut=True))
        assert promised == found, call[:size]
        assert not scanner.may_be_whole


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("```python\nprint(1)\n```", True),
        ("```python\nprint(1)```", True),
        (TAG + 'print(1)"', True),
        (JSON + '"1"}', True),
        (CALL, True),
        (ELEMENT + "print(1)</function>", True),
        ('```python\ns = """\n```', False),
        (TAG + 'print("a">', False),
        (JSON + '"1"', False),
        (ELEMENT + "print(1", False),
    ],
)
def test_may_be_whole(text, whole):
    scanner = chat_scanner()
    assert not outcomes(scanner.feed(text))
    assert scanner.may_be_whole is whole


@pytest.mark.parametrize("start", [JSON + '"', TAG, ELEMENT, "```python\n"])
def test_an_oversized_call_is_refused_before_it_ends(start):
    events = chat_scanner().feed(start + " " * parse_attempt.MAX_CALL)
    (outcome,) = outcomes(events)
    assert "longer than 1,000,000 characters" in outcome.problem
    assert len(outcome.raw) == parse_attempt.MAX_CALL
    assert text_of(events) == " " * len(start)


@pytest.mark.parametrize("start", [JSON + '"', TAG, ELEMENT, "```python\n"])
def test_the_rest_of_an_oversized_call_holds_no_call(start, monkeypatch):
    monkeypatch.setattr(parse_attempt, "MAX_CALL", 100)
    events = scan_every_way(start + "x" * 100 + f"<tool_call>{CALL}</tool_call>")
    assert [type(event) for event in events] == [PartialCall, Malformed, Prose]


def test_nesting_has_a_limit():
    (outcome,) = outcomes(scan([JSON + "[" * 100_000]))
    assert f"nested more than {MAX_DEPTH} deep" in outcome.problem


def work(chunks, monkeypatch):
    """Lines executed, and characters that the cursor copied, which no line count would show."""
    lines = copied = 0

    def trace(frame, event, argument):
        nonlocal lines
        lines += 1
        return trace

    def counted(method):
        def call(cursor, argument):
            nonlocal copied
            before = cursor._text
            result = method(cursor, argument)
            copied += len(result or "") + (len(cursor._text) if cursor._text is not before else 0)
            return result

        return call

    with monkeypatch.context() as patch:
        for name in ("add", "since", "rewind"):
            patch.setattr(StreamCursor, name, counted(getattr(StreamCursor, name)))
        outer = sys.gettrace()
        sys.settrace(trace)
        try:
            scan(chunks)
        finally:
            sys.settrace(outer)
    return lines, copied


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        *[
            ("", text)
            for text in ("word ", "<", "`", "~", "` ", "[", "\n", "```\n", "<tool_call>", "<tools>")
        ],
        *[("", text) for text in ("<think>", "<|start|>", "[lamp(room='\n", "{</think>", "`<think>\n\n")],
        *[("", text) for text in ("```py\nx\n```\n", "```run-js\n/*\n```\n", "```tool_code\nlamp('", CALL)],
        *[(TAG, text) for text in ("x", '">"', '\\"', "&lt;", "&")],
        *[(JSON + '"', text) for text in ("x", "\\n", "</tool_call>")],
        *[(ELEMENT, text) for text in ("x", "</parameter>x", "<parameter=", "</function>x")],
        *[("```python\n", text) for text in ("x", "x\n", "`", " ", "```sh\n")],
        ('```python\n"""\n', "```\n"),
        ('{"name": "python", "arguments": {"code": "', "x"),
        (JSON, "["),
        (JSON + "[", "1,"),
        (TAG + 'f()"', " "),
        ("<tool_call>", " "),
        ("<tool_call>", "x"),
    ],
)
def test_work_is_linear(start, repeated, monkeypatch):
    small, large = (start + repeated * (size // len(repeated)) for size in (600, 2400))
    for split in (lambda reply: [reply], list):
        scan(split(small))  # Fills the caches.
        for less, more in zip(work(split(small), monkeypatch), work(split(large), monkeypatch), strict=True):
            assert more < 6 * less  # Four times the text; quadratic work would be sixteen times.
