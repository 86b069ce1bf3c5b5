"""The person's own code, in the page."""

from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.model import fence
from tests.support.server import free_port


def code_box(tab):
    return tab.page.get_by_role("textbox", name="Code")


def test_a_new_chat_runs_code_with_no_model_server(start, open_tab):
    tab = open_tab(start(f"http://127.0.0.1:{free_port()}"))
    tab.button("Run code").dblclick()
    expect(tab.page.locator("#cell")).to_contain_text("No network.")
    code_box(tab).fill("import math\nprint(math.factorial(9))")
    tab.page.get_by_role("button", name="Run").dblclick()
    tab.shows("362880")
    expect(tab.page.locator("#title")).to_have_text("print(math.factorial(9))")
    expect(tab.button("Run code")).to_be_focused()

    tab.page.keyboard.press("Enter")
    expect(code_box(tab)).to_have_value("")
    tab.page.get_by_label("Language").select_option("JavaScript")
    code_box(tab).fill("console.log(111 * 3)")
    code_box(tab).press("Shift+Enter")
    tab.shows("333")
    tab.page.reload()
    expect(tab.main.locator(".card.finished")).to_have_count(2)


def test_typed_code_outlives_escape_a_reload_and_a_refusal(server, open_tab):
    tab = open_tab(server, **PHONE)
    tab.button("Run code").click()
    code_box(tab).fill("input('Go?')")
    code_box(tab).press("Escape")
    expect(code_box(tab)).to_be_hidden()
    tab.page.reload()
    tab.button("Run code").press("Enter")
    expect(code_box(tab)).to_have_value("input('Go?')")
    code_box(tab).press("Control+Enter")
    expect(tab.page.get_by_label("Go?")).to_be_visible()

    tab.button("Run code").press("Enter")
    code_box(tab).fill("print('next')")
    code_box(tab).press("Control+Enter")
    expect(tab.alert).to_contain_text("wait for it, or press Stop")
    tab.page.reload()
    expect(code_box(tab)).to_have_value("print('next')")


def test_the_cell_follows_the_policy(tab):
    tab.button("Run code").click()
    code_box(tab).fill("print(111 * 3)")
    tab.page.get_by_role("switch", name="Network").click()
    expect(tab.page.locator("#cell")).to_contain_text("The network is on")
    tab.button("Run").click()
    tab.shows("333")


def test_the_cell_and_a_card_s_editor_take_turns(tab, model):
    model.say(fence("print('theirs')"))
    tab.send()
    tab.button("Run code").click()
    code_box(tab).fill("print('mine')")
    tab.button("Edit").click()
    expect(code_box(tab)).to_have_value("print('theirs')")
    code_box(tab).fill("print('edited')")
    tab.page.once("dialog", lambda question: question.dismiss())
    tab.button("Run code").click()
    expect(code_box(tab)).to_have_value("print('edited')")
    tab.page.once("dialog", lambda question: question.accept())
    tab.button("Run code").click()
    expect(code_box(tab)).to_have_value("print('mine')")

    code_box(tab).press("Control+Shift+Enter")
    expect(tab.main.locator(".offer")).to_contain_text("print('mine')")
    expect(tab.main.locator(".card.waiting")).to_contain_text("print('theirs')")


def test_a_finished_card_is_revised_from_its_stored_code(tab, model):
    code = "console.log('a\u200bb'.length.nope.nope)"
    model.say(fence(code, "run-js"), "It failed.")
    tab.send()
    tab.button("Approve").click()
    tab.shows("It failed.")
    tab.button("Run code").click()
    code_box(tab).fill("unsent = 1")
    tab.page.once("dialog", lambda question: question.dismiss())
    with tab.page.expect_event("dialog"):
        tab.button("Revise code").click()
    expect(code_box(tab)).to_have_value("unsent = 1")

    tab.page.once("dialog", lambda question: question.accept())
    tab.button("Revise code").dblclick()
    expect(code_box(tab)).to_have_value(code)
    code_box(tab).fill("console.log(111 * 3)")
    tab.button("Run").click()
    tab.shows("333")
    assert len(model.requests) == 2
