"""Attachments, plots, input, installs and undo, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.model import fence
from tests.support.wheels import make_wheel

MESSY = "Ausgaben 2025\r\n\r\nPosten;Preis\r\nKäse;1.203,75\r\nTee;3,50\r\n".encode("cp1252")
BAR = 'import matplotlib.pyplot as plt; plt.bar(["oak","elm"],[3,8])'


def run(tab, model, code, label="python"):
    answer = f"Answer {len(model.requests)}."
    model.say(fence(code, label), answer)
    tab.send()
    tab.button("Approve").click()
    tab.shows(answer)


def loaded(image):
    expect(image).not_to_have_js_property("naturalWidth", 0)


def test_a_messy_table_is_previewed_totalled_deleted_and_restored(tab, model):
    tab.attach("costs.csv", MESSY)
    tab.shows("2 rows")
    tab.shows("semicolon")
    expect(tab.main.get_by_role("cell", name="Käse")).to_be_visible()
    run(tab, model, "import os\nos.remove('costs.csv')\nprint(costs.Preis.sum())\ndf")
    tab.shows("1207.25")
    expect(tab.main.locator(".outputs table")).to_contain_text("Tee")
    expect(tab.main.locator(".changes")).to_contain_text("Deleted costs.csv")
    tab.button("Files").click()
    listed = tab.page.get_by_role("complementary").get_by_role("link", name="costs.csv")
    expect(listed).to_be_hidden()

    tab.button("Undo").click()
    tab.shows("Undone")
    with tab.page.expect_download() as download:
        listed.click()
    assert download.value.path().read_bytes() == MESSY


def test_an_ambiguous_date_is_named_and_can_be_settled(tab, model):
    tab.attach("days.csv", b"day,n\n03/04/2025,1\n05/06/2025,2\n")
    expect(tab.main.locator(".caution")).to_contain_text("03/04/2025")
    tab.page.get_by_text("Change how it is read").click()
    tab.page.get_by_label("Date order").select_option("day first")
    tab.button("Read again").click()
    expect(tab.main.locator(".caution")).to_be_hidden()
    expect(tab.main.get_by_role("cell", name="2025-04-03")).to_be_visible()


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_files_can_be_dropped_and_pasted(tab, event):
    tab.box.evaluate(
        """(box, type) => {
          const data = new DataTransfer();
          data.items.add(new File(["a,b\\n1,2\\n"], "año #1 & <b>.csv"));
          const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
          box.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
        }""",
        event,
    )
    tab.shows("año #1 & <b>.csv")
    tab.shows("1 row")


def test_a_message_waits_for_its_attachment(tab, model):
    model.say("Seen.")
    tab.box.fill("What is in it?")
    tab.attach("costs.csv", MESSY)
    tab.box.press("Enter")
    tab.shows("Seen.")
    assert "`costs`), with 2 rows" in model.told


def test_a_file_past_the_limit_is_refused(start, open_tab):
    tab = open_tab(start(upload_limit=1))
    tab.attach("big.bin", bytes(2 << 20))
    expect(tab.alert).to_contain_text("upload_limit")


def test_a_plot_appears_once_however_it_is_made(tab, model):
    for count, ending in enumerate(["; plt.show()", "", '; plt.savefig("trees.png"); plt.show()'], start=1):
        run(tab, model, BAR + ending)
        expect(tab.main.locator("img")).to_have_count(count)
    run(tab, model, BAR + '; plt.savefig("only saved.png"); plt.close()')
    tab.page.reload()
    expect(tab.main.locator("img")).to_have_count(4)
    for image in tab.main.locator("img").all():
        loaded(image)
    assert len(model.prompt) < 3000


def test_a_written_page_is_previewed_without_its_script(tab, model):
    run(
        tab,
        model,
        "open('report.html', 'w').write('<p>safe</p><script>document.body.append(\"ran\")</script>')",
    )
    tab.main.get_by_role("button", name="Preview").click()
    page = tab.page.frame_locator("#preview iframe").frame_locator("iframe").locator("body")
    expect(page).to_have_text("safe", use_inner_text=True)
    tab.button("Run this page").click()
    expect(page).to_contain_text("ran", use_inner_text=True)


def test_input_is_a_field_in_the_card(tab, model):
    model.say(fence('n = input("Crates? "); print(int(n) * 6)'), "Done.")
    tab.send()
    tab.button("Approve").click()
    tab.page.get_by_label("Crates?").fill("7")
    tab.page.keyboard.press("Enter")
    tab.shows("42")


def test_an_endless_flood_can_be_stopped_and_its_log_downloaded(tab, model):
    model.say(fence("import itertools\nfor i in itertools.count(): print('row', i)"))
    tab.send()
    tab.button("Approve").click()
    expect(tab.main.locator(".omitted")).to_be_visible()
    tab.button("Stop").click()
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Download the full log").click()
    assert download.value.path().read_text().startswith("".join(f"row {n}\n" for n in range(2000)))


def test_a_missing_package_is_offered_installed_and_the_code_run_again(start, open_tab, model, wheels):
    make_wheel(wheels, "crates", "1.0", files={"crates.py": "COUNT = 6 * 7"})
    tab = open_tab(start())
    model.say(fence("import crates; crates.COUNT"), "Done.")
    tab.send()
    tab.button("Approve").click()
    tab.shows("May I install crates")
    tab.button("Approve").click()
    tab.shows("Done.")
    assert "Output:\n42" in model.told


def test_the_network_is_offered_when_a_run_needs_it(tab, model):
    run(tab, model, f"(await fetch('{model.url}/api/tags')).status + 1", "run-js")
    model.say("Reached.")
    tab.button("Turn the network on and try again").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text("The network is on")
    expect(tab.page.get_by_role("switch", name="Network")).to_be_checked()
    tab.button("Approve").click()
    tab.shows("Result: 201")


def test_without_a_sandbox_the_card_says_so(start, open_tab, model):
    model.say(fence("print(1)"))
    tab = open_tab(start(sandbox="none"))
    tab.send()
    expect(tab.page.get_by_role("dialog")).to_contain_text("No sandbox")
    expect(tab.page.get_by_role("checkbox")).to_have_count(0)
