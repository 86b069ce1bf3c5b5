"""Variants of the dialects beyond the recorded cases."""

import pytest

from mayirun.toolcalls.events import Found, Incomplete, Malformed, Prose
from mayirun.toolcalls.scanner import Scanner
from tests.toolcalls.scanning import calls, chat_scanner, codes, outcomes, scan, scan_every_way, text_of

A = '{"room": "hall", "level": 2}'
CALL = f'{{"name": "lamp", "arguments": {A}}}'
LAMP = ("lamp", {"room": "hall", "level": 2})
MARKED = [
    f"<tool_call>{CALL}}}</tool_call><|im_end|>",
    f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
    f"<tool_call>[{CALL[:-1]}]</tool_call>",
    f"<tool_call>{CALL[:-2]}</tool_call>",
    f"<tool_call>[{CALL}]",
    f"<tools>\n<tool_call>{CALL}</tool_call>\n</tools>",
    f'<tool_call>{{"type": "function", "function": {CALL}}}</tool_call>',
    '<tool_call>{"name": "lamp", "room": "hall", "level": 2}</tool_call>',
    "<tool_call>{name: 'functions.lamp', arguments: {room: 'hall', level: 2.0}}</tool_call>",
    f"<tool_call>lamp\n{A}</tool_call>",
    '<tool_call>lamp(room="hall", level=2)</tool_call>',
    "<tool_call>lamp<arg_key>room</arg_key><arg_value>hall</arg_value>"
    "<arg_key>level</arg_key><arg_value>2</arg_value></tool_call>",
    "<tool_call><name>lamp</name><arguments><room>hall</room><level>2</level></arguments></tool_call>",
    f"<tool_call><name>lamp</name><arguments>{A}</arguments></tool_call>",
    "<function=lamp>\n<parameter=room>\nhall\n<parameter=level>\n2\n</function>\n</tool_call>",
    "<tool_call><function=lamp><parameter=room>hall</parameter><parameter=level>2</parameter></tool_call>",
    f"<function=lamp>{A}</function><|eom_id|>",
    f"<|python_tag|>{CALL}<|eom_id|>",
    f"<function_call>{CALL}</function_call>",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    f"{CALL}\n</tool_call>",
    f'<｜DSML｜invoke name="lamp">\n{A}\n</｜DSML｜invoke>',
    '<|python_start|>[lamp(room="hall", level=2)]<|python_end|>',
    "[lamp('hall', level = 2,)]\n",
    '```tool_code\nprint(default_api.lamp(room="hall", level=2))\n```\n',
    f"[TOOL_CALLS]lamp[CALL_ID]a1b2[ARGS]{A}</s>",
    f'[TOOL_CALLS][{CALL[:-1]}, "id": "a1b2"}}]',
    f"functools[{CALL}]\n",
    f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>lamp\n```json\n{A}\n```<｜tool▁call▁end｜>",
    '<｜DSML｜tool_calls><｜DSML｜invoke name="lamp"><｜DSML｜parameter name="room" string="true">hall'
    '</｜DSML｜parameter><｜DSML｜parameter name="level" string="false">2</｜DSML｜parameter>'
    "</｜DSML｜invoke></｜DSML｜tool_calls>",
    f"<|start|>assistant<|channel|>commentary to=functions.lamp<|constrain|>json<|message|>{A}<|call|>",
    '<|tool_call>call:lamp{room:<|"|>hall<|"|>,level:2}<tool_call|>',
    f"<|tool_call_begin|>functions.lamp:12<|tool_call_argument_begin|>{A}<|tool_call_end|>",
]
UNMARKED = [CALL, f" [{CALL}]\n", CALL[:-1], f"```\n{CALL}\n```", f"{CALL}<|eot_id|>", f"lamp[ARGS]{A}"]
UNMARKED += [f"```tool_call\n{CALL}\n```", f"<tools>\n{CALL}\n</tools>", 'lamp(room="hall", level=2)']


@pytest.mark.parametrize("call", MARKED)
def test_two_calls_between_prose(call):
    events = scan_every_way(f"Before.\n{call}\n{call}\nAfter.")
    assert repr(calls(events)) == repr([LAMP, LAMP])
    assert text_of(events).split() == ["Before.", "After."]


@pytest.mark.parametrize("call", UNMARKED)
def test_unmarked_json_counts_only_as_the_whole_reply(call):
    for before in ("", "<think>hm</think>\n"):
        events = scan_every_way(before + call)
        assert calls(events) == [LAMP]
        assert not text_of(events).strip()
    assert scan_every_way(f"Send\n{call}") == [Prose(f"Send\n{call}")]
    if "<" not in call:
        assert scan_every_way(f"{call}\nis one.") == [Prose(f"{call}\nis one.")]


@pytest.mark.parametrize("call", MARKED + UNMARKED)
def test_a_cut_never_gives_a_different_call(call):
    for size in range(len(call)):
        events = scan([call[:size]], cut=True)
        assert [(e.name, e.arguments) for e in events if isinstance(e, Found)] in ([], [LAMP])
        assert not any(isinstance(event, Malformed) for event in events), call[:size]


@pytest.mark.parametrize(
    "reply",
    [
        f"{CALL}; {CALL}",
        f"```json\n{CALL}\n```\n\n```json\n{CALL}\n```",
        f"lamp{A}lamp[ARGS]{A}",
        f"<tool_call>{CALL}\n{CALL}</tool_call>",
        "```tool_code\nlamp(room='hall', level=2)\nlamp(room='hall', level=2)\n```",
    ],
)
def test_calls_in_a_row(reply):
    assert calls(scan_every_way(reply)) == [LAMP, LAMP]


def test_a_harmony_header_that_the_prompt_began():
    events = scan_every_way(f" to=functions.lamp<|channel|>commentary json<|message|>{A}<|call|>")
    assert (calls(events), text_of(events).strip()) == ([LAMP], "")


@pytest.mark.parametrize("reply", ["lamp{room: 007, level: 02}", "[lamp(room=007, level=02)]"])
def test_leading_zeros_stay_in_a_string(reply):
    assert calls(scan_every_way(reply)) == [("lamp", {"room": "007", "level": 2})]


def test_an_invented_result_is_not_a_second_call():
    events = scan_every_way(f'<|python_tag|>{CALL}\n{{"lit": true}}')
    assert calls(events) == [LAMP]
    assert text_of(events) == '{"lit": true}'


def test_found_comes_with_the_last_brace():
    assert calls(chat_scanner().feed(f"<tool_call>\n{CALL}")) == [LAMP]


@pytest.mark.parametrize(
    "code", ["print('</parameter>', '</function>', '<parameter=x>')", "s = '''\n</parameter>\nb\n'''", "a<b"]
)
def test_markup_inside_a_raw_value_is_data(code):
    reply = f"<function=python>\n<parameter=code>\n{code}\n</parameter>\n</function>"
    assert codes(scan_every_way(reply)) == [code]


@pytest.mark.parametrize(
    "end", ["", "\n", "<|im_end|>", "</parameter>", "</parameter>\nIt is 57.", "</function>\nIt is 57."]
)
def test_elements_need_no_closers_unless_the_reply_was_cut(end):
    reply = "<function=python><parameter=code>print(19*3)" + end
    assert codes(scan_every_way(reply)) == ["print(19*3)"]
    assert [type(event) for event in outcomes(scan_every_way(reply, cut=True))] == [Incomplete]


@pytest.mark.parametrize(
    "reply",
    [
        '<tool_call>{"name": "python", "arguments": {"code": "print(',
        '{"name": "python", "arguments": {"code": "print(',
        '[TOOL_CALLS]python[ARGS]{"code": "print(',
        '[python(code="print(',
        '<|tool_call>call:python{code:<|"|>print(',
    ],
)
def test_a_call_cut_inside_a_value_is_incomplete(reply):
    (outcome,) = outcomes(scan_every_way(reply))
    assert outcome == Incomplete("python", {"code": "print("}, outcome.dialect, reply)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ('<tool_call>{"name": "fan", "arguments": {}}</tool_call>', "no tool named 'fan'; use one of: code_"),
        ("<tool_call>fan</tool_call>", "no tool named 'fan'"),
        ("<function=fan>{}</function>", "no tool named 'fan'"),
        ('<tool_call>{"arguments": {}}</tool_call>', "names no tool"),
        ('<tool_call>{"name": "python", "arguments": {"code": "f("a")"}}</tool_call>', "has 'a' where"),
        ('<tool_call>{"name": "lamp", "arguments": [1]}</tool_call>', "must be a JSON object"),
        ("<|python_tag|>[timers(1)]<|eom_id|>", "has no name"),
        (f"<function=lamp><parameter={'k' * 101}>1</parameter></function>", "longer than 100"),
    ],
)
def test_malformed_markup_does_not_hide_the_next_call(call, problem):
    events = scan_every_way(f"{call}<tool_call>{CALL}</tool_call>")
    bad, good = outcomes(events)
    assert problem in bad.problem
    assert bad.raw
    assert call.startswith(bad.raw)
    assert (good.name, good.arguments) == LAMP
    assert not text_of(events)


@pytest.mark.parametrize(
    "reply",
    [
        "Calls go between <tool_call> and </tool_call>, as in <tool_call>...</tool_call>.",
        "It starts with <tool_call>",
        "The <function=name> form, [TOOL_CALLS] marker and <tools> list, or <|start|> alone.",
        "functools[0] and\nfunctools.partial",
        "python is a language",
        "[python](https://example.org)",
        "[lamp(room='hall')] is how to write it.",
        "Write [lamp(room='hall')]",
        "[lamp(room='hall'), fan()]",
        "[]",
        '{"name": "python"}',
        '{"name": "lamp", "description": "A lamp.", "parameters": {}}',
        "```tool_code\nprint(2 + 2)\n```",
        f"Like ``<tool_call>{CALL}`</tool_call>`` or `<tool_call>\n{CALL}\n</tool_call>`.",
    ],
)
def test_ordinary_text(reply):
    assert scan_every_way(reply) == [Prose(reply)]


@pytest.mark.parametrize("before", ["It`s here: ", "A stray `\n", "`a` and ``b`` "])
def test_other_backticks_hide_no_call(before):
    assert calls(scan_every_way(f"{before}<tool_call>{CALL}</tool_call>")) == [LAMP]


def test_without_tools_call_markup_is_text():
    reply = f"<tool_call>{CALL}</tool_call>"
    assert scan([reply], lambda: Scanner({})) == [Prose(reply)]
