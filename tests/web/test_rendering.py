import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mayirun.web.render import markdown
from mayirun.web.render.filters import sentence
from mayirun.web.render.highlight import for_approval
from mayirun.web.render.sanitising import sanitised
from mayirun.web.render.streaming import GrowingMarkdown
from tests.cases.long_reply import tokens

SHAPES = {
    "paragraphs": lambda n: "".join(f"Paragraph {i} has **some** words in it.\n\n" for i in range(n)),
    "one fence": lambda n: (
        "```python\n" + "".join(f"total_{i} = sum(range({i}))  # add up\n" for i in range(n))
    ),
    "one list": lambda n: "".join(f"- item {i} has a few words in it\n" for i in range(n)),
    "one line": lambda n: "word and *another* word, and so on " * n,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_streaming_costs_are_linear(shape):
    def bytes_sent(text):
        stream = GrowingMarkdown("m1", "/c/x")
        return sum(len(stream.update(text[:end])) for end in range(0, len(text), 40))

    assert bytes_sent(SHAPES[shape](1000)) < 12 * bytes_sent(SHAPES[shape](100))


def test_text_that_turns_out_to_be_thinking_is_taken_back():
    stream = GrowingMarkdown("m1", "/c/x")
    stream.update("maybe\n\n8 or 9\n")
    assert 'hx-target="#m1-done" hx-swap="innerHTML"></hx-partial>' in stream.update("It is 9.")


def test_plain_words_are_appended_only_where_a_render_would_put_them():
    stream, text, done, tail, appended = GrowingMarkdown("m", "/c/x"), "", "", "", 0
    for token in [*tokens(500)[:300], *"\n\n> It's *very* `good`, said [A](b) 2 times.\n\n1. One\n2. Two"]:
        text += token
        for target, swap, content in re.findall(
            r'"#m-(\w+)" hx-swap="(\w+)">(.*?)</hx-', stream.update(text), re.DOTALL
        ):
            if swap == "words":
                appended += 1
                at = re.search(r"(</\w+>\n)+$", tail).start()
                tail = tail[:at] + html.unescape(content) + tail[at:]
            elif target == "done":
                done += content
            else:
                tail = content
        assert re.sub(" +(</[a-z0-9]+>\n)", r"\1", done + tail) == markdown.render(
            text, "/c/x", 1, runnable=False
        )
    assert appended > 100


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.text("ab =\"'#\\<&\n\t\r\x00\x1b\u202e\u200b\ufeff\u2028\u00a0\u3164é雪"),
    st.sampled_from(["python", "javascript"]),
)
def test_a_card_shows_every_character(code, language):
    text = html.unescape(re.sub("<[^>]*>", "", str(for_approval(code, language))))
    assert all(c in "\n\t" or (c.isprintable() and c != "\u3164") for c in text)
    assert re.sub(r"U\+([0-9A-F]{4})", lambda mark: chr(int(mark[1], 16)), text) == code + "\n"


def test_a_runs_html_keeps_only_text_and_tables():
    dirty = (
        '<form hx-post="/x"><button>Approve</button></form><table id="thread" class="card" style="position:fixed">'
        '<tr><td colspan="2" data-post="/x" onclick="x()">1</td></tr></table><a href="/c/1">a</a><script>x()</script>'
    )
    assert re.findall(r' ([\w-]+)="', sanitised(dirty)) == ["colspan", "target", "rel"]
    assert "<button" not in sanitised(dirty)
    assert "x()" not in sanitised(dirty)


@pytest.mark.parametrize(
    ("target", "address"),
    [
        ("https://example.org/a", "https://example.org/a"),
        ("out/report.csv", "/c/x/files/out/report.csv"),
        ("sandbox:/mnt/data/a.png", "/c/x/files/a.png"),
        ("../%2e%2e/../healthz", "/c/x/files/healthz"),
        ("//example.org/a", "/c/x/files/example.org/a"),
    ],
)
def test_links_lead_outside_or_to_the_chats_files(target, address):
    for text in (f"[a]({target})", f"![a]({target})"):
        assert re.findall(r'<(\w+) \w+="([^"]*)"', markdown.render(text, "/c/x", 1)) == [("a", address)]


@pytest.mark.parametrize(
    "text",
    [
        "|h" * 100 + "|\n" + "|-" * 100 + "|\n" + "|x|\n" * 600,
        "> h" + "|h" * 100 + "\n> -" + "|-" * 100 + "\n" + "> x\n" * 600,
        "[a]: https://example.org/" + "x" * 5000 + "\n\n" + "[a] " * 5000,
        "".join(f"{'  ' * depth}- item\n" for depth in range(40)),
        "word " * 30_000,
    ],
    ids=["short rows", "quoted rows", "references", "nesting", "length"],
)
def test_text_that_would_cost_too_much_is_shown_whole_and_plain(text):
    shown = markdown.render(f"{text}\n\n<b>The end.", "/c/x", 1)
    assert len(shown) < 3 * len(text) and "&lt;b&gt;The end." in shown and "too intricate" in shown
    assert len(markdown.render_split(text, "/c/x")[2]) < 3 * len(text)


def test_a_deep_list_and_a_full_table_are_formatted():
    nested = "".join(f"{'  ' * depth}- item\n" for depth in range(12))
    shown = markdown.render(f"{nested}\n|a|b|\n|-|-|\n" + "|1|2|\n" * 2000 + "\nThe end.", "/c/x", 1)
    assert (shown.count("<li>"), shown.count("<td>"), "<p>The end." in shown) == (12, 4000, True)


def test_a_watcher_gets_no_link_to_a_file():
    shown = markdown.render("[it](out.csv) [site](https://example.org)", "/w/x", 1, runnable=False)
    assert re.findall('href="([^"]*)', shown) == ["https://example.org"]


def test_a_command_in_a_message_is_code_and_the_rest_is_text():
    assert sentence("Run `ollama serve` <now>.") == "Run <code>ollama serve</code> &lt;now&gt;."
