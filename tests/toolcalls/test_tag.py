import pytest

from mayirun.toolcalls.events import Found, Incomplete, Malformed, PartialCall, Prose
from mayirun.toolcalls.execute_tag import MAX_INVENTED
from mayirun.toolcalls.scanner import Scanner
from tests.toolcalls.scanning import (
    TOOLS,
    calls,
    chat_scanner,
    codes,
    outcomes,
    scan,
    scan_every_way,
    text_of,
)

START = '<execute-tool name="python" input="'
ENDINGS = [
    '">',
    '"/>',
    '" />',
    '"></execute-tool>',
    '">\n</execute-tool>',
    '" output="4", errors="", timedOut="False">',
    '" output="4',
    '"',
]
AS_WRITTEN = [
    "print(2 + 2)",
    'print("a">"b")',
    'x = "<b>"',
    'x = ">"; print(x)',
    'x = ""',
    r'print("say \"hi\"")',
    r"print('a\nb')",
    r'print("a\nb", "c\\")',
    r"print(re.findall(r'\d+\n', 'it\'s'))",
    'open("f", errors="ignore").read()',
    'print(" output=", 4)',
    'print(f">{1}", r">")',
    "print('<a href=\"x\">link</a>')",
    'page = """\n<a href="x">\n<br class="y"/>\n"""\nprint(page)',
    'import math\n\nprint("pi", math.pi)\n',
    '"""Doc."""\nprint(1)',
    "print(1)  # it's one",
    "x = 1 + \\\n    2",
    "# split on \\n\nprint(1)",
    "a = 1; b",
    'x = "a"\noutput="b"  # say "b"\nname="c"',
    "print(s.replace('&', '&amp;'))",
    'print("&lt;")',
    'print(f"{d["a"]}")',
]
ESCAPED = [
    (r"print(\"hi\")", 'print("hi")'),
    (r"print(\"a\">\"b\")", 'print("a">"b")'),
    (r"print(\"say \\\"hi\\\"\")", r'print("say \"hi\"")'),
    (r"import math\nprint(1)", "import math\nprint(1)"),
    (r"# sum\nprint(1)", "# sum\nprint(1)"),
    (r"if 1:\n\tprint('a\nb')", "if 1:\n\tprint('a\\nb')"),
    (r"print('a\\nb')\nprint(\"c\")", "print('a\\nb')\nprint(\"c\")"),
    (r'x = 1\nprint("say \"hi\"")', 'x = 1\nprint("say \\"hi\\"")'),
    (r"s = \"\"\"a\nb\"\"\"", 's = """a\nb"""'),
    ("print(&quot;it's&quot;, 1 &lt; 2 &amp; 3)", 'print("it\'s", 1 < 2 & 3)'),
    ("print(&#39;a&#x27;)&#10;print(2)", "print('a')\nprint(2)"),
    (r"print(&quot;\&quot;&quot;)", r'print("\"")'),
    ("print('a &lt; b')", "print('a < b')"),
    ("print(&quot;&amp;lt;&quot;)", 'print("&lt;")'),
]


@pytest.mark.parametrize(("written", "code"), [(code, code) for code in AS_WRITTEN] + ESCAPED)
def test_input_in_every_ending(written, code):
    for ending in ENDINGS:
        reply = f"So: {START}{written}{ending}"
        events = scan(reply)
        assert outcomes(events) == [Found("python", {"code": code}, "tag")], ending
        assert text_of(events).strip() == "So:"
        assert scan(reply) == events
    assert text_of(scan_every_way(f'{START}{written}">\nIt is 4.')) == "\nIt is 4."


@pytest.mark.parametrize(
    ("reply", "name", "code"),
    [
        ("<execute-tool name='python' input='print('a', \"b\")'>", "python", "print('a', \"b\")"),
        ('<execute-tool input="print(1)" name="python">', "python", "print(1)"),
        ('<execute-tool\n  name = "Python",\n  input="print(1)"\n>', "python", "print(1)"),
        ('<execute-tool name="run_js" input="log(/"/.test(`">`))">', "run_js", 'log(/"/.test(`">`))'),
        (START + 'print(1)"\nThe answer is 1.', "python", "print(1)"),
        (START + "print(1)</execute-tool>", "python", "print(1)"),
        (START + 'print(1">\nDone.', "python", "print(1"),
        (START + "print('a)\">\nDone.", "python", "print('a)"),
        (START + 'print("a)" output="a">', "python", 'print("a)'),
    ],
)
def test_unusual_and_broken_tags(reply, name, code):
    assert calls(scan_every_way(reply)) == [(name, {"code": code})]


@pytest.mark.parametrize("code", ["", "print(1", 'print("a"', 'print("a">"b', 'x = "', "x = '''a\n"])
def test_cut_off_input_is_incomplete(code):
    reply = START + code
    assert outcomes(scan_every_way(reply)) == [Incomplete("python", {"code": code}, "tag", reply)]


@pytest.mark.parametrize("ending", ['">', '"/>', '" output='])
def test_found_comes_at_once(ending):
    events = chat_scanner().feed(f"{START}print(1){ending}")
    assert events == [PartialCall(f'{START}print(1)"'), Found("python", {"code": "print(1)"}, "tag")]


def test_a_long_invented_result_turns_into_prose():
    scanner = chat_scanner()
    scanner.feed(START + 'print(1)" output="')
    assert scanner.feed("9" * (MAX_INVENTED - 20)) == []
    assert isinstance(scanner.feed("9" * 20)[0], Prose)


def test_several_tags():
    assert codes(scan_every_way(f'{START}a()">\n{START}b()" output="1">{START}c()"')) == ["a()", "b()", "c()"]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ('<execute-tool name="bash" input="ls()">', "no tool named 'bash'"),
        ('<execute-tool input="ls()">', "names no tool"),
        ('<execute-tool name="python">print(1)</execute-tool>', "no input attribute"),
    ],
)
def test_malformed(reply, problem):
    events = scan_every_way(reply)
    (outcome,) = outcomes(events)
    assert isinstance(outcome, Malformed)
    assert problem in outcome.problem
    assert not text_of(events)


@pytest.mark.parametrize("reply", ["Use <execute-tool> tags.", "The <execute-tool tag runs code."])
def test_a_mention_is_prose(reply):
    assert scan_every_way(reply) == [Prose(reply)]


def test_the_tag_is_off_unless_asked_for():
    reply = START + 'print(1)">'
    assert scan([reply], lambda: Scanner(TOOLS)) == [Prose(reply)]
