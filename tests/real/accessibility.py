"""axe-core on every page, light and dark, and the size of touch targets. Run by scripts/test-accessibility."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import browser, open_tab
from tests.browser.test_results import inside
from tests.support import documents
from tests.support.browser import PHONE
from tests.support.mcp_server import Configured, written_call
from tests.support.model import Think, fence
from tests.support.people import Owner, link_in

__all__ = ["browser", "open_tab"]

REPLY = """## Total
It is 617,100 with $x^2$ and [a link](https://example.test).

| a | b |
|---|---|
| 1 | 2 |

```sh
echo "a long line" # that scrolls sideways on a phone, since it is far wider than the screen is
```"""
CODE = """import matplotlib.pyplot as plt  # charts
plt.bar(costs.item, costs.price)
print(500 * 1234, open("a.txt", "w").write("x"))
costs"""
ATTEMPTS = (
    "I will add up the revenue.\n" + fence("by_product = df.groupby('product')\nby_product.revenu.sum()"),
    "That column was misspelled.\n" + fence("df['revenu']"),
    "Once more.\n"
    + fence("import matplotlib.pyplot as plt\n\nby_product.revenue.sum().plot.bar(figsize=(6, 2))"),
)
TOOL = """async ({getTool, sql}) => {
  await sql`CREATE TABLE t AS SELECT 1 AS n`;
  await getTool('createTool')('f', 'd', (x) => x);
}"""
SERIOUS = """async () => (await axe.run({ iframes: false })).violations
  .filter((found) => ["serious", "critical"].includes(found.impact))
  .flatMap((found) => found.nodes.map((node) => `${found.id}: ${node.html.slice(0, 120)}`))"""
# Links inside a line of text are exempt, as in WCAG.
SMALL = """() => [...document
  .querySelectorAll("button, select, input, textarea, summary, .button, .nav-item, .tools a")]
  .map((one) => (one.matches("[type=checkbox], [type=radio], [type=file]") ? one.closest("label") : one))
  .filter((control) => control.checkVisibility())
  .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 44)
  .map((control) => `${control.offsetWidth}x${control.offsetHeight}: ${control.outerHTML.slice(0, 120)}`)"""


@pytest.fixture(params=["light-desktop", "dark-desktop", "light-phone", "dark-phone"])
def look(request):
    return request.param


@pytest.fixture
def device(look):
    narrow = PHONE | {"viewport": {"width": 360, "height": 760}}
    return {"color_scheme": look.split("-")[0], **(narrow if "phone" in look else {})}


@pytest.fixture
def tab(server, open_tab, model, device):
    model.answers["/api/show"] = {"capabilities": ["completion", "thinking"]}
    return open_tab(server, **device)


@pytest.fixture
def check(tab, look):
    """Checks a page as it is now. The test fails at its end, with all that was found."""
    findings = []

    def check(name, page=tab.page):
        page.evaluate(Path(os.environ["AXE"]).read_text())
        found = page.evaluate(SERIOUS) + (page.evaluate(SMALL) if "phone" in look else [])
        if page.evaluate(
            "[document.body, ...document.querySelectorAll('main')].some((e) => e.scrollWidth > e.clientWidth)"
        ):
            found.append("scrolls sideways")
        findings.extend(f"{name}: {finding}" for finding in found)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{look}.png")

    yield check
    assert not findings, "\n".join(findings)


def test_every_page(server, tab, open_tab, model, device, check):
    check("welcome")
    model.say(
        [Think("Hm."), fence(TOOL, "run-js")], fence(CODE), REPLY, REPLY, fence("import no_such_module")
    )
    tab.attach("costs.csv", b"item,price\ntea,3\ncake,4\n")
    tab.send("What is the total?")
    tab.button("Approve").click()
    tab.shows("May I run this Python?")
    check("card")
    tab.button("Approve").click()
    tab.button("Regenerate").nth(2).click()
    tab.shows("2 / 2")
    check("answer")
    tab.button("Variables").click()
    expect(tab.button("Restart Python")).to_be_visible()
    check("variables")
    tab.page.reload()
    tab.button("Options").click()
    tab.button("Share by link").click()
    watch = tab.page.get_by_label("Link for watching").input_value()
    check("options")
    tab.page.keyboard.press("Escape")
    tab.button("Edit message").click()
    check("edit")
    tab.page.keyboard.press("Escape")
    tab.page.keyboard.press("Control+k")
    check("sidebar")
    tab.page.keyboard.type("total")
    expect(tab.page.locator("#results a")).to_be_visible()
    check("search")

    owner = Owner(server)
    ada = owner.guest("Ada")
    ada.send()
    ada.approve()
    owner.sees("May I install", "/inbox")
    owner.key()
    for path in ("share", "inbox", "log", "account", "tools", "tools/named/f", "data", "settings", "nowhere"):
        invitation = owner.invite(30) if path == "share" else link_in(owner.get("/share").text)
        tab.page.goto(f"{server.url}/{path}")
        check(path.replace("/", "-"))
    tab.page.goto(f"{server.url}/settings")
    tab.page.get_by_role("link", name="tiny:latest").click()
    tab.shows("What mayirun has seen")
    check("profile")
    for name, link in (("join", server.url + invitation), ("watch", watch)):
        check(name, open_tab(server, link, signed_in=False, **device).page)


def test_cells_folds_and_pins(tab, model, check):
    tab.button("Try a sample table").click()
    tab.shows("72 rows")
    check("sample")
    model.say(*ATTEMPTS, "Coffee sold best.")
    tab.box.press("Enter")
    for code in ("by_product", "revenu'", "plot.bar"):
        expect(tab.main.locator(".offer")).to_contain_text(code)
        tab.button("Approve").press("Enter")
    tab.shows("Coffee sold")
    check("folded")
    tab.main.locator(".one-line").scroll_into_view_if_needed()
    check("effects-of-an-attempt")
    tab.main.get_by_text("2 failed attempts").click()
    tab.main.locator(".attempt").nth(1).scroll_into_view_if_needed()
    check("attempts")
    tab.main.get_by_text("2 failed attempts").click()
    tab.main.locator(".finished > .code-fold > summary").click()
    check("unfolded")
    tab.button("Revise code").last.click()
    expect(tab.button("Run")).to_be_visible()
    check("cell")
    tab.page.get_by_role("switch", name="Network").click()
    expect(tab.page.locator("#cell .caution")).to_be_visible()
    tab.page.get_by_role("textbox", name="Code").fill("print(1 / 0)")
    check("cell-network")
    tab.button("Run").click()
    tab.shows("ZeroDivisionError")
    check("failure")
    tab.page.keyboard.press("Control+k")
    tab.button("Pin").click()
    expect(tab.button("Unpin")).to_be_visible()
    check("pinned")


RESULTS = """import os, plotly.express as px, sympy
from IPython.display import HTML, Audio
table = px.data.iris()
display(px.scatter(table, x="sepal_width", y="petal_length", title="Iris"), sympy.sqrt(8), Audio([0, 1], rate=8000))
display(HTML("<h3>Counter</h3><button onclick='this.textContent++'>0</button>"))
table.to_excel("iris.xlsx", index=False)
len(os.environ["API_KEY"])
table"""


def test_results_documents_and_secrets(server, tab, model, check, tmp_path):
    Owner(server).do("/account/secrets", name="API_KEY", value="not-a-real-key")
    tab.attach("minutes.docx", documents.word_file())
    model.say(fence(RESULTS), "There are 150 rows.")
    tab.send("How many crates?")
    tab.shows("It gets your secret")
    check("secret")
    tab.main.get_by_text("The model was given").click()
    check("document")
    tab.button("Approve").click()
    tab.shows("There are 150 rows.")
    check("grid")
    tab.main.locator("output-frame").first.scroll_into_view_if_needed()
    expect(inside(tab.main.locator("output-frame").first).locator(".point").first).to_be_visible()
    check("figure")
    tab.main.get_by_label("Preview iris.xlsx").click()
    expect(tab.page.locator("#preview .grid")).to_be_visible()
    check("preview")
    (report := tmp_path / "report.html").write_bytes(Owner(server).get(f"{tab.page.url}/export/html").content)
    tab.page.goto(f"{server.url}/account")
    check("secrets")
    tab.page.goto(report.as_uri())
    check("report")


def test_recipes_and_projects(server, owner, tab, open_tab, model, device, check):
    project = owner.new_project("Statistics 101", marks=b"pupil,mark\nAda,1\nBob,2\n")
    owner.do(project, name="Statistics 101", instructions="Give hints, not answers.")
    owner.start_in(project)
    owner.run("df.head()")
    owner.run("passed = df[df.mark > 1]\nprint('Passed:', len(passed))")
    tab.page.goto(server.url + owner.chat)
    check("project-chat")
    tab.button("Save as recipe").click()
    tab.page.get_by_role("textbox", name="Name").fill("Who passed")
    for summary in ("Input marks", "1 run left out"):
        tab.main.get_by_text(summary).click()
    check("recipe-draft-end")
    tab.main.get_by_role("heading").scroll_into_view_if_needed()
    check("recipe-draft")
    tab.button("Save").click()
    tab.shows("It reproduced")
    check("recipe")

    owner.do(f"{project}/reading?on=true")
    owner.do(f"{project}/invitations", places=30, hours=1)
    invitation = link_in(owner.page(project))
    for name, code in (("Bob", "df.nope"), ("Cy", "print(1)")):
        guest = owner.guest(name, invitation)
        guest.start_in(project)
        guest.run(code)
    pupil = open_tab(server, server.url + invitation, signed_in=False, **device)
    check("join-class", pupil.page)
    pupil.page.get_by_label("Your name").fill("Ada")
    pupil.button("Join").click()
    pupil.shows("Only they can change it")
    check("project-shared", pupil.page)
    pupil.page.get_by_role("link", name="Who passed").click()
    pupil.shows("Its code")
    check("project-recipe", pupil.page)
    pupil.button("Run").click()
    pupil.shows("May I run this recipe?")
    check("class-chat", pupil.page)
    for name, path in (
        ("projects", "/projects"),
        ("class-view", guest.chat.replace("/c/", "/w/")),
        ("project", project),
    ):
        tab.page.goto(server.url + path)
        check(name)
    tab.main.get_by_text("Shared with 3 guests").click()
    check("project-sharing")
    tab.button("Delete project").scroll_into_view_if_needed()
    check("project-end")


def test_mcp(server, owner, ada, tab, model, check, tmp_path):
    Configured(tmp_path)
    owner.do("/settings/mcp", name="broken", target="no-such-program")
    owner.mcp_key()
    tab.page.goto(f"{server.url}/settings")
    tab.main.get_by_text("8 tools").click()
    tab.main.get_by_role("heading", name="MCP servers").evaluate("(heading) => heading.scrollIntoView()")
    check("mcp-servers")
    tab.button("Connect").scroll_into_view_if_needed()
    check("mcp-add")
    tab.page.goto(f"{server.url}/account")
    tab.button("Create MCP key").scroll_into_view_if_needed()
    check("mcp-keys")
    tab.page.goto(server.url)
    model.say(
        written_call("test__echo", text="Two\nlines", times=2), fence("getTool('test__echo')(text='007')")
    )
    tab.send("Echo it.")
    tab.shows("May I call")
    check("mcp-card")
    tab.button("Approve").press("Enter")
    tab.shows("Each call asks first.")
    check("mcp-code")
    tab.button("Approve").press("Enter")
    tab.shows("May the running code")
    check("mcp-inner")
