"""axe-core on every page, light and dark, and the size of touch targets. Run by scripts/test-accessibility."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import browser, open_tab
from tests.support.browser import PHONE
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
TOOL = """async ({getTool, sql}) => {
  await sql`CREATE TABLE t AS SELECT 1 AS n`;
  await getTool('createTool')('f', 'd', (x) => x);
}"""
SERIOUS = """async () => (await axe.run()).violations
  .filter((found) => ["serious", "critical"].includes(found.impact))
  .flatMap((found) => found.nodes.map((node) => `${found.id}: ${node.html.slice(0, 120)}`))"""
# Links inside a line of text are exempt, as in WCAG.
SMALL = """() => [...document
  .querySelectorAll("button, select, input, textarea, summary, .button, .nav-item, .tools a")]
  .map((one) => (one.matches("[type=checkbox], [type=radio], [type=file]") ? one.closest("label") : one))
  .filter((control) => control.checkVisibility())
  .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 44)
  .map((control) => `${control.offsetWidth}x${control.offsetHeight}: ${control.outerHTML.slice(0, 120)}`)"""


@pytest.mark.parametrize(
    ("scheme", "device"), [("light", {}), ("dark", {}), ("light", PHONE), ("dark", PHONE)]
)
def test_every_page(server, open_tab, model, scheme, device):
    model.answers["/api/show"] = {"capabilities": ["completion", "thinking"]}
    tab, findings = open_tab(server, color_scheme=scheme, **device), []

    def check(name, page=tab.page):
        page.evaluate(Path(os.environ["AXE"]).read_text())
        found = page.evaluate(SERIOUS) + (page.evaluate(SMALL) if device else [])
        if page.evaluate(
            "[document.body, ...document.querySelectorAll('main')].some((e) => e.scrollWidth > e.clientWidth)"
        ):
            found.append("scrolls sideways")
        findings.extend(f"{name}: {finding}" for finding in found)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{scheme}-{'phone' if device else 'desktop'}.png")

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
        check(name, open_tab(server, link, signed_in=False, color_scheme=scheme, **device).page)
    assert not findings, "\n".join(findings)
