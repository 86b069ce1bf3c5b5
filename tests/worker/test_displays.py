import pytest

from mayirun.execution.output import MAX_DISPLAYS
from mayirun.messages import PAGE, PLOTLY, STYLED, SVG, VEGA_LITE
from tests.execution.harness import notes, text

BAR = 'import matplotlib.pyplot as plt\nplt.bar(["oak", "elm"], [3, 8])\n'


def images(chat, outcome):
    return [(chat.record / output.image).read_bytes() for output in outcome.outputs if output.image]


@pytest.mark.parametrize(
    ("ending", "files"),
    [
        ("plt.show()", ()),
        ("", ()),
        ("plt.savefig('trees.png'); plt.show()", ("trees.png",)),
        ("plt.savefig('./trees')", ("trees.png",)),
        ("plt.show(); plt.savefig('late.png')", ("late.png",)),
        ("figure = plt.gcf(); figure.show(); plt.show(); figure", ()),
        ("plt.gcf()", ()),
        ("import matplotlib; matplotlib.use('Agg'); plt.show(block=False); plt.figure()", ()),
    ],
)
def test_a_chart_appears_exactly_once(chat, ending, files):
    outcome = chat.run(BAR + ending)
    (image,) = images(chat, outcome)
    assert image.startswith(b"\x89PNG")
    assert (text(outcome), outcome.shown_files) == ("[A chart was shown to the user.]", files)
    assert chat.run("pass").outputs == ()


def test_charts_keep_their_place_in_the_output(chat):
    outcome = chat.run(f"print(1)\n{BAR}plt.title('Trees'); plt.show(); print(2)")
    assert [output.text for output in outcome.outputs] == [
        "1\n",
        "[A chart was shown to the user: Trees]",
        "2\n",
    ]


def test_a_chart_that_was_saved_and_closed_is_left_to_its_file(chat):
    outcome = chat.run(BAR + "plt.savefig('closed.png'); plt.close()")
    assert (outcome.outputs, outcome.shown_files) == ((), ())


def test_a_chart_that_cannot_be_drawn_fails_only_its_own_run(chat):
    assert chat.run(BAR + r"plt.title(r'$\nonsense$')").state == "failed"
    assert chat.run("pass").state == "finished"


def test_a_dataframe_is_a_table_and_compact_text(chat):
    (output,) = chat.run("import pandas; pandas.DataFrame({'<b>': range(10_000)})").outputs
    assert output.kind == "value" and "<table" in output.html and "&lt;b&gt;" in output.html
    assert output.text.endswith("[10000 rows x 1 columns]") and len(output.text) < 500


@pytest.mark.parametrize("ending", ["picture", "picture.show()", "display(picture.convert('CMYK'))"])
def test_an_image_is_shown(chat, ending):
    outcome = chat.run(f"from PIL import Image\npicture = Image.new('RGB', (30, 20))\n{ending}")
    assert len(images(chat, outcome)) == 1 and text(outcome) == "[An image of 30x20 was shown to the user.]"


def test_html_gives_the_model_its_words_and_no_base64(chat):
    html = "<style>p {}</style><p>Fish &amp; chips</p><img src='data:image/png;base64,QUJD'>"
    (output,) = chat.run(f"class Page:\n    def _repr_html_(self): return {html!r}\nPage()").outputs
    assert (output.html, output.text) == (html, "[HTML was shown to the user.] Fish & chips")


def test_ipythons_display_leads_to_the_page(chat):
    (output,) = chat.run("from IPython.display import HTML, display\ndisplay(HTML('<i>x</i>'))").outputs
    assert (output.html, output.text) == ("<i>x</i>", "[HTML was shown to the user.] x")


def test_only_raster_images_are_kept(chat):
    outcome = chat.run("class Fake:\n    def _repr_png_(self): return b'<svg onload=x>'\nFake()")
    assert outcome.outputs == () and "must be PNG" in notes(outcome) and not chat.record.exists()


def test_displays_are_capped_and_survive_a_flood(chat):
    outcome = chat.run(
        """
        from PIL import Image
        for _ in range(100):
            display(Image.new("L", (1, 1)))
            print("x" * 5000)
        """
    )
    assert len(images(chat, outcome)) == MAX_DISPLAYS and f"first {MAX_DISPLAYS}" in notes(outcome)
    assert len(text(outcome)) < 20_000


def test_a_notebook_object_with_no_rich_form_shows_its_content(chat):
    outcome = chat.run("from IPython.display import JSON, Math; display(Math('x^2'), JSON({'a': 1}))")
    assert [output.text for output in outcome.outputs] == [
        "[A formula was shown to the user.] x^2",
        "{'a': 1}",
    ]


@pytest.mark.parametrize(
    ("code", "kind", "content", "told"),
    [
        (
            "import plotly.express as px; px.bar(x=['oak'], y=[3], title='Trees').show()",
            PLOTLY,
            b"oak",
            "Trees",
        ),
        ("import plotly.io as pio; pio.show({'data': [{'y': [31]}]})", PLOTLY, b"31", "A chart"),
        (
            "import altair as alt; alt.Chart(pd.DataFrame({'a': range(6000)})).mark_tick().encode(x='a').show()",
            VEGA_LITE,
            b"5999",
            "A chart",
        ),
        (BAR, SVG, b"<svg", "A chart"),
        ("from IPython.display import SVG; SVG('<svg><circle r=\"4\"/></svg>')", SVG, b"xmlns=", "An SVG"),
        ("from IPython.display import Audio; Audio([0, 1, -1], rate=8000)", "audio/wav", b"RIFF", "A sound"),
        ("pd.DataFrame({'a': [1, 22]}).style.highlight_max()", STYLED, b"yellow", "22"),
        ("from IPython.display import HTML; HTML('<b onclick=go()>Go</b>')", PAGE, b"onclick", "Go"),
    ],
)
def test_an_output_keeps_its_file_and_the_model_is_told(chat, code, kind, content, told):
    (output,) = chat.run(code).outputs
    assert output.file_type == kind and content in (chat.record / output.file).read_bytes()
    assert "shown to the user" in output.text and told in output.text


def test_a_formula_and_markdown_are_markdown_for_the_person_and_text_for_the_model(chat):
    code = "import sympy; from IPython.display import Markdown; display(Markdown('# Oak')); sympy.sqrt(8)"
    assert [(output.data["text/markdown"], output.text) for output in chat.run(code).outputs] == [
        ("# Oak", "[Markdown was shown to the user.] # Oak"),
        ("$$\n2 \\sqrt{2}\n$$", "[A formula was shown to the user.] 2*sqrt(2)"),
    ]


def test_the_svg_of_a_crowded_chart_stays_small(chat):
    (output,) = chat.run("plt.scatter(*np.random.default_rng(0).random((2, 20_000)), s=1)").outputs
    assert (chat.record / output.file).stat().st_size < 500_000


@pytest.mark.parametrize(
    "make", ["os.symlink('/etc/passwd', path)", "os.mkfifo(path)", "os.mkdir(path)", "pass"]
)
def test_only_an_ordinary_file_is_taken_from_a_worker(chat, make):
    outcome = chat.run(
        f"""
        path = os.path.expanduser("~/../display-{len(make)}")
        {make}
        data = {{"text/plain": "[Shown.]", "image/svg+xml": ""}}
        display.__self__._publisher._channel.call("display", data=data, thread={len(make)})
        """
    )
    assert text(outcome) == "False" and "An output" in notes(outcome) and not chat.record.exists()


def test_a_figure_that_is_too_large_is_not_claimed_to_be_shown(chat):
    outcome = chat.run("class Big:\n    def _repr_svg_(self): return '<svg>' + 'x' * 2**25\nBig()")
    assert outcome.outputs == () and "25 MB" in notes(outcome)


def test_the_model_gets_all_of_a_summary_that_is_shown_as_html(chat):
    code = "import statsmodels.api as sm; sm.OLS(np.arange(30) % 7, pd.DataFrame({'rain': range(30)})).fit().summary()"
    assert "rain " in text(chat.run(code), "value")
