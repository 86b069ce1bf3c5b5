"""An exported report, opened from disk, and the secrets that stay out of it."""

from playwright.sync_api import expect

from tests.browser.test_files import loaded, run
from tests.browser.test_results import PLOTLY, downloaded
from tests.support.model import fence

CODE = f"""import os
from IPython.display import HTML
print("<b>sum</b>", 6 * 7, os.environ["API_KEY"])
plt.bar([1], [2]); plt.show()
display(pd.DataFrame({{"town": ["Bern"]}}), HTML("<p>still</p><script>document.body.append('ran')</script>"))
{PLOTLY}"""


def test_a_report_needs_nothing_else(tab, model, server, tmp_path):
    tab.page.goto(f"{server.url}/account")
    tab.page.get_by_label("Secret", exact=True).fill("API_KEY")
    tab.page.get_by_label("Value").fill("sk-swordfish")
    tab.button("Keep secret").dblclick()
    expect(tab.button("Delete API_KEY")).to_have_count(1)
    tab.page.goto(server.url)
    run(tab, model, "print('first')")
    model.say("Trying.\n" + fence("1 / 0"), fence(CODE), "It is **42**.")
    tab.send("What is </style><i>it</i>, with sk-swordfish?")
    tab.button("Approve").click()
    tab.shows("It gets your secret API_KEY")
    tab.button("Approve").click()
    tab.shows("It is 42.")
    tab.button("Options").click()
    content = downloaded(tab, tab.page.get_by_role("link", name="Export as report"))
    assert b"swordfish" not in content and server.url.encode() not in content
    (path := tmp_path / "report.html").write_bytes(content)

    asked = []
    tab.page.on("request", lambda request: asked.append(request.url))
    tab.page.goto(path.as_uri())
    for text in ("What is </style><i>it</i>", "<b>sum</b> 42 (hidden)", "Bern", "It is 42.", "first"):
        tab.shows(text)
    expect(tab.main).not_to_contain_text("ZeroDivisionError")
    loaded(tab.main.locator("img"))
    page, figure = (tab.main.locator("iframe").nth(at).content_frame for at in (0, 1))
    expect(page.locator("body")).to_have_text("still", use_inner_text=True)
    figure.locator(".point").last.hover(force=True)
    expect(figure.locator(".hovertext")).to_contain_text("61")
    assert [url for url in asked if url.startswith("http")] == []
