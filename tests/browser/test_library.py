"""The Tools and Data pages, in Chromium."""

from playwright.sync_api import expect

from tests.support.model import fence


def write_tool(tab, name, code):
    tab.page.get_by_role("link", name="Tools").first.click()
    tab.page.get_by_text("Write a new tool").click()
    tab.main.get_by_label("Name").fill(name)
    tab.main.get_by_label("Description").fill("Says <b>hello</b>.")
    tab.main.get_by_label("Code").fill(code)
    tab.button("Save").click()
    expect(tab.main.get_by_role("heading", name=name)).to_be_visible()


def edit_tool(tab, code):
    tab.main.get_by_text("Edit", exact=True).click()
    tab.main.get_by_label("Code").fill(code)
    tab.button("Save").click()
    expect(tab.main.locator(".form-page > .code")).to_have_text(code)


def test_a_tool_is_written_edited_rolled_back_exported_deleted_and_imported(tab):
    write_tool(tab, "greet", "() => 'first'")
    tab.shows("Says <b>hello</b>.")
    edit_tool(tab, "() => 'second'")
    tab.main.locator("summary").last.click()
    tab.button("Roll back to this").click()
    expect(tab.main.locator(".form-page > .code")).to_have_text("() => 'first'")
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Export").click()
    tab.button("Delete tool").click()
    tab.shows("None yet")

    tab.page.get_by_label("Import").set_input_files({"name": "a.json", "mimeType": "", "buffer": b"nonsense"})
    expect(tab.alert).to_contain_text("not valid JSON")
    tab.page.get_by_label("Import").set_input_files(download.value.path())
    tab.shows("Imported: 1 new")
    tab.page.get_by_role("link", name="greet").click()
    tab.shows("() => 'first'")


def test_a_form_runs_a_tool_through_a_card_that_shows_its_current_source(server, open_tab, model):
    tab = open_tab(server)
    write_tool(
        tab, "greet", "(name, times = 1) => { Deno.writeTextFileSync('mark', ''); return name.repeat(times) }"
    )
    editor = open_tab(server, tab.page.url)
    tab.main.get_by_label("name", exact=True).fill("ab")
    tab.main.get_by_role("textbox", name="times = 1").fill("3")
    tab.button("Run").click()
    card = tab.page.get_by_role("dialog")
    expect(card).to_contain_text("name.repeat(times)")
    assert list(server.data.rglob("mark")) == []

    edit_tool(editor, "(name, times) => name.toUpperCase().repeat(times)")
    expect(card).to_contain_text("toUpperCase")
    tab.button("Approve").click()
    tab.shows('Result: "ABABAB"')
    expect(tab.button("Send")).to_be_visible()
    assert model.requests == []


def test_tables_are_paged_queried_and_downloaded(tab, model):
    fill = """sql('CREATE TABLE "my <walks>" (n, note)')
for n in range(1, 61): sql('INSERT INTO "my <walks>" VALUES (?, ?)', [n, f'=<b>{n}</b>'])"""
    model.say(fence(fill), "Stored.")
    tab.send()
    tab.button("Approve").click()
    tab.shows("Stored.")
    tab.page.get_by_role("link", name="Data").click()
    tab.shows("Rows 1 to 50 of 60")
    tab.page.get_by_role("link", name="Next").click()
    expect(tab.main.get_by_role("cell", name="=<b>60</b>")).to_be_visible()
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Download CSV").click()
    assert download.value.path().read_text().splitlines()[60] == '60,"\'=<b>60</b>"'

    hostile = '<hx-partial hx-target="main">gone</hx-partial>'
    for query, refusal in (('DELETE FROM "my <walks>"', "only read"), (f"SELECT [{hostile}]", hostile)):
        tab.main.get_by_label("Query").fill(query)
        tab.button("Run query").click()
        expect(tab.alert).to_contain_text(refusal)
    tab.main.get_by_label("Query").fill('SELECT sum(n) AS total FROM "my <walks>"')
    tab.button("Run query").click()
    expect(tab.main.get_by_role("cell", name="1830")).to_be_visible()
    with tab.page.expect_download() as download:
        tab.button("Download result").click()
    assert download.value.path().read_text("utf-8-sig").split() == ['"total"', "1830"]
