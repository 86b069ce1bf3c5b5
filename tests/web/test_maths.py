import html
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mayirun.web.render import markdown
from mayirun.web.render.streaming import GrowingMarkdown


def rendered(text, **options):
    return str(markdown.render(text, "/c/x", 1, **options))


def words(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup)).strip()


def formulas(text):
    return [words(formula) for formula in re.findall("<math.*?</math>", rendered(text), re.DOTALL)]


def test_prices_stay_prices_beside_formulas():
    text = r"Tea is $3 and cake is **$4.50**; area $r^2$; fee $\$9$ in `$HOME`"
    assert rendered(text).startswith("<p>Tea is $3 and cake is <strong>$4.50</strong>; area <math>")
    assert rendered(text).endswith("</math> in <code>$HOME</code></p>\n")
    assert formulas(text) == ["r2", "$9"]


@pytest.mark.parametrize(
    "text",
    [
        "$5-$10, or $5 to $10",
        "5$ or 6$ each, US$7 and A$8",
        "It is $5, or about 4$.",
        "$20 (in US$)",
        "$5/$ 6",
        "$ 5 and $ 6",
        "$HOME/$USER:$PATH",
        "rated $$ or $$, not $$$",
        "$$",
        r"$\frac{1}$ $\nosuchcommand{x}$ $x^$ ${a$",
        r"$\def\a{\a\a}\a$",
        "$" + "{" * 500 + "x" + "}" * 500 + "$",
        "$" + "x+" * 1100 + "x$",
    ],
)
def test_prices_and_bad_tex_stay_text(text):
    assert rendered(text) == f"<p>{text}</p>\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"$a_1*b_2*c$ and \( x < 1 \)", ["a1*b2*c", "x<1"]),
        (r"the $n$th of $2x + 1$, $ y^2 $ and $5$", ["n", "2x+1", "y2", "5"]),
        (r"so $$a=1$$ and \[b=2\], see \[1\]", ["a=1", "b=2"]),
        ("Thus\n$$\na\n=\nb\n- c\n$$\nholds", ["a=b−c"]),
        ("1. Step\n   \\[\n   a\n   + b\n   \\]\n> $$\n> c\n> $$", ["a+b", "c"]),
        ("\\[\\begin{aligned} a &= 1 \\\\[2pt]\n b &= 2 \\end{aligned}\\]", ["a=1b=2"]),
        (r"$p = 50% + 1$ in $\mathbb{R}$ with $\mathbf{Ab}$", ["p=50%+1", "ℝ", "𝐀𝐛"]),
        ("`$a$`, \\$b\\$, $1 `c$`\n```\n$$\nd\n$$\n```", []),
    ],
)
def test_formulas_are_found(text, expected):
    assert formulas(text) == expected


PIECES = (
    r"\text{ \href{javascript:x}{ \style{color:red}{ \class{card}{ \color{red} \hspace{99em} \unicode{3c} "
    r"\rule{99em}{99em} \begin{ \frac \sqrt \left( \right) { } } } ^ _ x x & &lt;b&gt; <script> <img/src=x> $"
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=6))
def test_tex_makes_nothing_but_mathml(pieces):
    for tag in re.findall("<[^>]*>", rendered(rf"\({' '.join(pieces)}\)")):
        assert re.fullmatch(r'</?(p|m(?!ark|eta)[a-z]+)( \w+="[\w. ]*")*>', tag)
        assert not re.search(r" (style|href|class|id|mathcolor)=|99em", tag)


def test_markup_inside_tex_is_shown_as_text():
    assert formulas(r"$\text{<b>a</b>}$") == ["<b>a</b>"]


def test_streaming_ends_as_the_whole_text_renders():
    text = "It is $5.\n\nSo\n$$\na\n- b\n=\nc\n$$\nand $x^2$ or\n\n\\[\ny\n+ z\n\\]\n\n- $6\n- \\(w\\)\n"
    stream, page = GrowingMarkdown("m", "/c/x"), {"done": "", "tail": ""}
    for end in range(len(text) + 1):
        frame = stream.update(text[:end])
        for target, swap, content in re.findall(r'"#m-(\w+)" hx-swap="(\w+)">(.*?)</hx-', frame, re.DOTALL):
            page[target] = content if swap == "innerHTML" else page[target] + content
    assert page["done"] + page["tail"] == rendered(text)
    assert page["done"].count("<math") == 3


def test_the_converter_is_loaded_only_for_a_formula():
    code = (
        "import sys; from mayirun.web.render.markdown import render\n"
        "for text in '$3 or $4', '$x$': render(text, '', 1); print('latex2mathml' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True"]


def test_a_slip_is_marked_where_it_is_a_whole_figure():
    text = "**42** `42` 42kg 42. 142 42.5 1,42 0.42 x42 $42+1$\n```\n42\n```"
    page = rendered(text, slips=[("42", "<43>")])
    mark = '<mark class="slip">42</mark> <span class="printed">the run printed &lt;43&gt;</span>'
    assert page.startswith(f"<p><strong>{mark}</strong> <code>{mark}</code> {mark}kg {mark}. 142 ")
    assert page.count(mark) == 4


@pytest.mark.parametrize("text", [r"$x \approx1{,}234$", "$$\nx = 1,234\n$$"])
def test_a_slip_inside_a_formula_is_marked_after_it(text):
    assert '</math> <mark class="slip">1,234</mark>' in rendered(text, slips=[("1,234", "1243")])


def test_every_block_can_be_copied_and_only_some_viewers_can_run_one():
    text = "```python\n1\n```\n```\n2\n```"
    assert re.findall(">(\\w+)</button>", rendered(text)) == ["Copy", "Run", "Copy"]
    assert re.findall(">(\\w+)</button>", rendered(text, runnable=False)) == ["Copy", "Copy"]
