import pytest

from mayirun.toolcalls.events import Found, Incomplete, PartialCall, Prose
from mayirun.toolcalls.fences import MAX_STRING_LOOKAHEAD
from mayirun.toolcalls.scanner import Scanner
from tests.toolcalls.scanning import TOOLS, chat_scanner, codes, outcomes, scan, scan_every_way, text_of

HOWTO = 'text = """# How to\n\n```sh\nls -l\n```\n"""\nopen("howto.md", "w").write(text)'
PYTHON = [
    "print(1)",
    "if a:\n\n    b()\n",
    HOWTO,
    "text = '''\n```\nls\n```\nmore\n```\npwd\n```\n'''\nprint(text)",
    'text = """```sh\nls\n```\n\n```py\nx\n```"""\nprint(text)',
    'text = """\n```\n"""',
    'text = """\n```sh\n"""',
    'def f():\n    """Use:\n\n    ```\n    f()\n    ```\n    """',
    'text = """it\'s \\""" still\n```\n"""',
    "```sh\nls\n```",
    'print("```")',
    "x = 1  # see ```",
    "# it's fine\nprint(1)",
    '# a """ in a comment\nprint(1)',
    'print(\'"""\')',
    "print('unbalanced)",
    'print("""unbalanced)',
]
JAVASCRIPT = [
    "const s = `\n```sh\nls\n```\n`;\nlog(s)",
    "const s = `\n```\nls\n````;\nlog(s)",
    "const s = `\n\\`\\`\\`sh\nls ${a + `b`}\n\\`\\`\\`\n`",
    "log(/`/.test(s), /[/'`]/, 4 / 2)",
    "// it's a ` tick\nlog(1) /* ` */",
    "/*\n```\nx\n```\n*/",
    "log(`unbalanced)",
]


@pytest.mark.parametrize(
    ("label", "code"), [("python", code) for code in PYTHON] + [("run-js", code) for code in JAVASCRIPT]
)
@pytest.mark.parametrize("after", ["", "\nIt's `4`:\n```\n4\n```\n"])
def test_the_block_ends_at_its_own_fence(label, code, after):
    events = scan_every_way(f"Run:\n```{label}\n{code}\n```{after}")
    assert [(event.arguments, event.dialect) for event in outcomes(events)] == [
        ({"code": code}, f"fence:{label}")
    ]
    assert codes(events) == [text_of(events, PartialCall)]
    assert text_of(events) == f"Run:\n{after}"


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("````python\n```\nx\n````", "```\nx"),
        ("~~~python\nx\n```\n~~~\n", "x\n```"),
        ("```python\nx\n`````  \n", "x"),
        ("```python\r\nif a:\r\n  b\r\n```\r\nDone", "if a:\n  b"),
        ("1. Run:\n   ```python\n   if a:\n       b\n\n   c\n   ```", "if a:\n    b\n\nc"),
        ("- ```python\n  a\n  ```", "a"),
        ("``` Run-Python title=x\na\n```", "a"),
        ("Like so: ```python\na\n```", "a"),
        ("```python\nprint(1)```\nDone", "print(1)"),
        ("```python print(1)\nprint(2)\n```", "print(1)\nprint(2)"),
        ("```python\na\n``` That prints a.", "a"),
        ("```python\na\n```<|im_end|>", "a"),
        ("<think>hm</think>```python\na\n```", "a"),
        ("```text\nx\n```\n```python\na\n```", "a"),
    ],
)
def test_layouts(reply, code):
    assert codes(scan_every_way(reply)) == [code]


def test_every_cut_of_a_block_is_incomplete():
    for size in range(len(HOWTO) + 1):
        (outcome,) = outcomes(scan(["```python\n" + HOWTO[:size]], cut=True))
        assert isinstance(outcome, Incomplete)
        assert outcome.arguments["code"].rstrip("\n`") == HOWTO[:size].rstrip("\n`")


@pytest.mark.parametrize(
    ("rest", "code"),
    [("a\nb", "a\nb"), ("a\n``", "a"), ('s = """\n```sh\nls\n```\nb', 's = """\n```sh\nls\n```\nb')],
)
def test_a_block_that_the_model_never_closes_is_incomplete(rest, code):
    reply = "```py\n" + rest
    assert outcomes(scan_every_way(reply)) == [Incomplete("python", {"code": code}, "fence:py", reply)]


def test_an_unbalanced_quote_does_not_hold_a_block_open_for_ever():
    events = chat_scanner().feed(
        '```python\nprint("""a)\n```\n' + "And so on.\n" * (MAX_STRING_LOOKAHEAD // 10)
    )
    assert codes(events) == ['print("""a)']


def test_an_unbalanced_quote_does_not_swallow_the_next_block():
    assert codes(scan_every_way('```py\n"""a\n```\nOops.\n```py\nb\n```')) == ['"""a', "b"]


def test_code_streams_and_the_call_comes_with_the_closing_line():
    scanner = chat_scanner()
    assert scanner.feed("```python\npri") == [PartialCall("pri")]
    assert scanner.feed("nt(1)\n```") == [PartialCall("nt(1)")]
    assert scanner.feed("\n") == [Found("python", {"code": "print(1)"}, "fence:python"), Prose("\n")]


@pytest.mark.parametrize(
    "reply",
    [
        "````markdown\n```run-js\nlog(1)\n```\n````",
        "```markdown\n```sh\nls\n```\n```run-js\nlog(1)\n```\n```",
        '~~~xml\n<execute-tool name="python" input="1">\n<think>\n~~~',
        'See:\n```\n<tool_call>{"name": "timers"}</tool_call>\n```',
        "> ```python\n> print(1)\n> ```",
        "Write ```python print(1)``` or `run-js`.",
        "Start with ```python",
        "```pythonic\nx\n```",
    ],
)
def test_shown_markup_is_prose(reply):
    assert scan_every_way(reply) == [Prose(reply)]


def test_only_the_given_labels_are_calls():
    reply = "```python\nprint(1)\n```"
    assert scan([reply], lambda: Scanner(TOOLS, fences={"run-python": "python"})) == [Prose(reply)]
