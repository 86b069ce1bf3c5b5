"""Figures, grids, pages and previews, in Chromium."""

import csv
import socket
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.browser.test_files import loaded, run
from tests.support.server import wait_for

PLOTLY = "import plotly.express as px\npx.scatter(x=[1, 2, 3], y=[40, 50, 61], title='Growth')"
ALTAIR = (
    "import altair as alt\nalt.Chart(pd.DataFrame({'a': [1, 2]}), title='Growth').mark_bar().encode(y='a')"
)


def inside(place):
    return place.frame_locator("iframe").frame_locator("iframe")


def downloaded(tab, control):
    with tab.page.expect_download() as download:
        control.click()
    return download.value.path().read_bytes()


@pytest.fixture
def listener():
    """Its address, and whether anything has connected to it."""
    with closing(socket.create_server(("127.0.0.1", 0))) as server:
        server.setblocking(False)

        def was_reached():
            try:
                server.accept()[0].close()
            except BlockingIOError:
                return False
            return True

        yield f"127.0.0.1:{server.getsockname()[1]}", was_reached


@pytest.mark.parametrize("code", [PLOTLY, ALTAIR, "plt.bar([1], [2]); plt.title('Growth')"])
def test_a_chart_downloads_as_png_and_svg(tab, model, code):
    run(tab, model, code)
    if "plt" not in code:
        expect(inside(tab.main).locator("svg, canvas").first).to_be_visible()
    assert downloaded(tab, tab.main.get_by_label("Download as PNG")).startswith(b"\x89PNG")
    assert b"Growth" in downloaded(tab, tab.main.get_by_label("Download as SVG"))


def test_a_figure_is_interactive_and_its_library_is_loaded_only_for_it(tab, model):
    asked = []
    tab.page.on("request", lambda request: asked.append(request.url))
    run(tab, model, "print(1)")
    assert not [url for url in asked if "/frames/" in url]
    run(tab, model, PLOTLY)
    inside(tab.main).locator(".point").last.hover(force=True)
    expect(inside(tab.main).locator(".hovertext")).to_contain_text("61")


ESCAPES = """async ([outside, app]) => {
  const reached = [];
  for (const url of [`http://${outside}/`, `${app}/healthz?from-frame`]) {
    await fetch(url, { mode: "no-cors" }).then(() => reached.push("fetch"), () => {});
    navigator.sendBeacon(url);
    for (const tag of ["img", "script", "iframe", "video", "embed"]) {
      document.body.append(Object.assign(document.createElement(tag), { src: url }));
    }
    document.body.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href: url }));
    try { new WebSocket(url.replace("http", "ws")); } catch {}
    try { if (open(url)) reached.push("window"); } catch {}
    for (const frame of [top, parent]) try { frame.location = url; } catch {}
  }
  for (const read of [() => top.document.title, () => parent.document.title, () => document.cookie]) {
    try { reached.push(read()); } catch {}
  }
  await new Promise((done) => setTimeout(done, 500));
  return reached;
}"""


LEAKY = {
    "plotly": "px.bar(y=[1], title='<a href=\"URL\" target=_self>Go</a>').add_layout_image(source='URL', sizex=1)",
    "vega": "alt.Chart('URL').mark_bar() + alt.Chart(alt.Data(values=[{'u': 'URL'}])).mark_rect().encode(href='u:N')",
    "styled": "HTML('<link rel=preconnect href=URL><img src=URL><p style=background:url(URL)><a href=URL>Go</a>')",
}


@pytest.mark.parametrize("kind", LEAKY)
def test_a_frame_reaches_neither_the_network_nor_the_app(tab, model, listener, kind):
    outside, was_reached = listener
    url = f"http://{outside}/x"
    imports = "import altair as alt, plotly.express as px\nfrom IPython.display import HTML\n"
    run(tab, model, imports + LEAKY[kind].replace("URL", url))
    frame = inside(tab.main)
    frame.locator("canvas, .mark-rect path" if kind == "vega" else "a").first.click(force=True)
    tab.page.wait_for_timeout(500)
    assert not was_reached()

    # Even if the library were subverted.
    answered, app = [], tab.page.url.partition("/c/")[0]
    tab.page.context.on("response", lambda response: answered.append(response.url))
    assert frame.locator("body").evaluate(f"(_, places) => ({ESCAPES})(places)", [outside, app]) == []
    frame.locator("body").evaluate("(_, url) => void setTimeout(() => (location = url))", url)
    tab.page.wait_for_timeout(500)
    assert not was_reached() and not [url for url in answered if "from-frame" in url]
    tab.errors.clear()  # The browser reports each thing that it blocked.

    tab.page.context.new_page().evaluate("url => void (location = url)", url)
    wait_for(was_reached)


def test_a_page_runs_only_on_a_press(tab, model):
    page = "<button onclick='localStorage.setItem(1, 2); this.textContent = localStorage.getItem(1)'>Count</button>"
    run(tab, model, f'from IPython.display import HTML\nHTML("{page}")')
    expect(inside(tab.main).locator("body")).to_contain_text("Count")
    expect(inside(tab.main).get_by_role("button")).to_have_count(0)
    tab.button("Run this page").dblclick()
    inside(tab.main).get_by_role("button").click()
    expect(inside(tab.main).get_by_role("button")).to_have_text("2")
    tab.button("Stop this page").click()
    expect(inside(tab.main).get_by_role("button")).to_have_count(0)


def test_other_outputs_are_displayed(tab, model):
    code = """import sympy
from IPython.display import SVG, Audio, Markdown
display(Markdown("## Oak <script>"), sympy.Matrix([[1, 2], [3, 4]]), Audio([0, 1, -1] * 800, rate=8000))
display(SVG('<svg width="9" height="9"><circle r="4"/></svg>'))
pd.DataFrame({"a": [1, 22]}).style.highlight_max()"""
    run(tab, model, code)
    expect(tab.main.get_by_role("heading", name="Oak <script>")).to_be_visible()
    expect(tab.main.locator("math mtd")).to_have_count(4)
    expect(tab.main.locator("audio")).to_have_js_property("duration", 0.3)
    loaded(tab.main.locator("figure img"))
    expect(inside(tab.main).get_by_role("cell", name="22")).to_have_css(
        "background-color", "rgb(255, 255, 0)"
    )


def test_a_grid_sorts_filters_pages_and_downloads(tab, model):
    run(tab, model, "pd.DataFrame({'n': range(30_000), 'note': ['<b>even', '=odd'] * 15_000})")
    grid = tab.main.locator(".grid")
    first = grid.locator("td").first
    expect(grid).to_contain_text("1–10 of 30,000 rows")
    tab.button("Last page").click()
    expect(first).to_have_text("29990")
    for order, value in (("ascending", "0"), ("descending", "29999")):
        tab.button("n").click()
        expect(grid.locator("[aria-sort]")).to_have_attribute("aria-sort", order)
        expect(first).to_have_text(value)
    grid.get_by_label("Filter rows").fill("n < x")
    expect(grid.get_by_role("alert")).to_contain_text("holds numbers")
    grid.get_by_label("Filter rows").fill("odd; n < 100")
    expect(grid).to_contain_text("1–10 of 50 rows")
    tab.button("Next page").click()
    run(tab, model, "print(1)")
    expect(first).to_have_text("79")
    rows = list(
        csv.reader(downloaded(tab, grid.get_by_label("Download as CSV")).decode("utf-8-sig").splitlines())
    )
    assert rows[:2] == [["n", "note"], ["99", "'=odd"]] and len(rows) == 51


def test_made_files_have_a_preview(tab, model):
    code = """import docx, pptx
from reportlab.pdfgen.canvas import Canvas
plt.bar([1], [2]); plt.savefig("chart.png"); plt.close()
pd.DataFrame({"town": ["Bern"]}).to_excel("a.xlsx", index=False, sheet_name="Towns")
word = docx.Document(); word.add_heading("Yearly <b>"); word.add_picture("chart.png"); word.save("a.docx")
deck = pptx.Presentation(); deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Plan"; deck.save("a.pptx")
pdf = Canvas("a.pdf"); pdf.drawString(9, 9, "Hello"); pdf.save()
for name, text in {"a.md": "# Notes", "a #1?.txt": "<i>plain", "bad.pdf": "no", "a.bin": "\\0\\1\\2" * 99}.items():
    open(name, "w").write(text)"""
    run(tab, model, code)
    panel = tab.page.get_by_role("complementary", name="Preview")
    words = {"a.xlsx": "Bern", "a.pptx": "Plan", "a.md": "Notes", "bad.pdf": "damaged", "a.bin": "no preview"}
    for name, text in words.items():
        tab.main.get_by_label(f"Preview {name}").dblclick()
        expect(panel).to_contain_text(text)
    tab.main.get_by_label("Preview a.docx").click()
    expect(inside(panel).get_by_role("heading")).to_have_text("Yearly <b>")
    loaded(inside(panel).locator("img"))
    for name in ("a.pdf", "chart.png"):
        tab.main.get_by_label(f"Preview {name}").click()
        expect(panel.get_by_role("heading", name=name)).to_be_visible()
        loaded(panel.locator("img"))
    tab.button("Files").click()
    tab.page.locator("#files").get_by_label("Preview a #1?.txt").click()
    expect(panel).to_contain_text("<i>plain")
    assert downloaded(tab, panel.get_by_role("link", name="Download")) == b"<i>plain"
