"""Double presses, lost answers and typed text, on a slow network and a narrow phone."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.model import Pause, Status, fence
from tests.support.people import Owner

NARROW = PHONE | {"viewport": {"width": 360, "height": 700}}


def slow(page):
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    conditions = {"offline": False, "latency": 300, "downloadThroughput": -1, "uploadThroughput": -1}
    session.send("Network.emulateNetworkConditions", conditions)


def press_twice(tab, button, pause=150):
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    for count in (1, 2):
        tab.page.mouse.down(click_count=count)
        tab.page.mouse.up(click_count=count)
        tab.page.wait_for_timeout(pause)


def questions(tab, *answers):
    asked, left = [], list(answers)

    def answer(dialog):
        asked.append(dialog.message)
        dialog.accept() if left.pop(0) else dialog.dismiss()

    tab.page.on("dialog", answer)
    return asked


def test_two_taps_on_join_let_one_guest_in(server, open_tab):
    owner = Owner(server)
    guest = open_tab(server, server.url + owner.invite(), signed_in=False, prepare=slow, **NARROW)
    guest.page.get_by_label("Your name").fill("Ada")
    guest.button("Join").evaluate("button => { button.click(); setTimeout(() => button.click(), 150) }")
    expect(guest.box).to_be_visible()
    assert owner.page("/share").count('id="guest-') == 2  # One guest, and the place for a new link.


def test_a_double_click_reaches_no_second_card_or_key(server, open_tab, model):
    owner = Owner(server)
    owner.do("/share/approvals", approver="owner")
    model.say(fence("print(1)"), fence("print(2)"))
    model.forever = "Very well."
    for name in ("Ada", "Bob"):
        owner.guest(name).ask("Run it.")
        owner.key()
    tab = open_tab(server, f"{server.url}/inbox", **NARROW)
    press_twice(tab, tab.button("Cancel").first, pause=800)
    expect(tab.page.get_by_role("dialog")).to_contain_text("Bob")
    tab.page.goto(f"{server.url}/account")
    press_twice(tab, tab.button("Revoke").first, pause=400)
    expect(tab.button("Revoke")).to_have_count(1)


@pytest.mark.parametrize("lost", [1, 2])
def test_a_message_whose_answer_is_lost_is_sent_once(tab, model, lost):
    def lose_answer(route):
        route.fetch()
        route.abort()

    model.forever = "Hello."
    tab.page.route("**/messages", lose_answer, times=lost)
    tab.box.fill("Only once.")
    tab.box.press("Enter")
    tab.shows("Hello.")
    if lost == 2:
        expect(tab.alert).to_contain_text("not answering")
        tab.page.reload()
        tab.box.press("Enter")
    expect(tab.box).to_have_value("")
    expect(tab.page.locator(".said")).to_have_count(1)


def test_an_edit_is_kept_until_the_person_gives_it_up(server, open_tab, model):
    tab = open_tab(server, prepare=slow, **NARROW)
    model.say("First.", fence("print('" + "a long line " * 20 + "')"), "Done.")
    tab.send()
    tab.shows("First.")
    tab.button("Regenerate").click()
    press_twice(tab, tab.button("Edit"))
    editor = tab.page.get_by_role("textbox", name="Code")
    assert editor.evaluate("box => box.scrollHeight <= box.clientHeight")
    editor.fill("print('mine')")
    asked = questions(tab, False, False, True)
    for name in ("Cancel", "Stop", "Previous branch"):
        tab.page.wait_for_timeout(400)
        tab.button(name).click()
    tab.shows("First.")
    tab.button("Next branch").click()
    expect(editor).to_have_value("print('mine')")
    tab.button("Discard edit").click()
    tab.button("Approve").click()
    expect(tab.page.locator(".outputs")).to_contain_text("a long line")
    assert len(asked) == 3


def test_typed_options_are_not_dropped_unasked(tab):
    asked = questions(tab, False, True)
    tab.button("Options").click()
    field = tab.page.get_by_label("Instructions for this chat")
    field.fill("Be brief.")
    field.press("Escape")
    expect(field).to_be_visible()
    tab.button("Close").click()
    expect(field).to_be_hidden()
    assert len(asked) == 2


def test_the_readers_place_outlasts_a_branch_arrow_and_a_reconnection(server, open_tab, model):
    owner = Owner(server)
    model.forever = "Noted.\n\nNoted.\n\nNoted."
    first = re.search(r'id="m(\d+)" class="user"', owner.ask("First."))
    for branch in "ab":
        if branch == "b":
            owner.settled()
            owner.do(f"{owner.chat}/messages/{first[1]}/edit", text="First again.")
        for number in range(14):
            owner.send(f"{branch} {number}")
    owner.settled()
    tab = open_tab(server, server.url + owner.chat)
    tab.button("Show earlier").evaluate("button => button.click()")
    tab.page.get_by_text("First again.").scroll_into_view_if_needed()
    server.restart()
    Owner(server).do(f"{owner.chat}/rename", title="Back again")
    expect(tab.page.locator("#title")).to_have_text("Back again")
    expect(tab.main.get_by_text("First again.")).to_be_in_viewport()
    tab.button("Previous branch").click()
    tab.shows("a 13")
    tab.page.wait_for_timeout(300)
    expect(tab.main.get_by_text("First.", exact=True)).to_be_in_viewport()


def test_a_waiting_card_shows_on_every_page_of_the_owner(server, open_tab, model):
    owner = Owner(server)
    owner.do("/share/approvals", approver="owner")
    tabs = [open_tab(server, server.url + path, **NARROW) for path in ("/", "/share")]
    model.say(fence("print(1)"))
    owner.guest("Ada").ask("Run it.")
    for tab in tabs:
        expect(tab.page).to_have_title(re.compile(r"^\(1\) "))
        expect(tab.page.get_by_role("link", name="1 waiting")).to_be_in_viewport()


def test_a_page_shows_no_choice_or_rows_that_are_not_so(server, open_tab):
    tab = open_tab(server, f"{server.url}/share")
    tab.page.route("**/share/approvals", lambda route: route.fulfill(status=400, body="No `room`."))
    tab.page.get_by_label("I approve every run").click()
    expect(tab.alert).to_have_text("No room.")
    expect(tab.page.get_by_label("Guests approve their own")).to_be_checked()

    tab.page.goto(f"{server.url}/data")
    for query, rows in (("SELECT 6 * 7; /* all */ ;", "42"), ("SELECT nothing", re.compile("^$"))):
        tab.page.get_by_label("Query").fill(query)
        tab.button("Run query").click()
        expect(tab.page.locator("#answer")).to_contain_text(rows)

    tab.page.goto(f"{server.url}/tools")
    form = {"name": "t", "description": "", "code": "(a) => {"}
    assert "not one valid function" in Owner(server).post("/tools", **form).text


def test_search_follows_the_words_and_the_chats(server, open_tab, model):
    owner = Owner(server)
    model.forever = "Noted."
    chats = {}
    for title in ("Café prices", "Tea prices"):
        owner.ask("Hello.", owner.new_chat())
        owner.do(f"{owner.chat}/rename", title=title)
        chats[title] = owner.chat
    tab = open_tab(server, prepare=slow)
    search, hits = tab.page.get_by_label("Search chats"), tab.page.locator("#results a")
    search.fill("tea")
    expect(hits).to_have_text(["Tea prices"])
    owner.do(f"{chats['Tea prices']}/delete")
    expect(hits).to_have_count(0)
    search.fill("cafe")
    search.press("Enter")
    expect(tab.page).to_have_url(server.url + chats["Café prices"])


def test_tabs_agree_on_the_model_and_a_long_wait_counts(server, open_tab, model):
    model.names = ["a:latest", "b:latest"]
    model.say("Hello.", [held := Pause(), "Late."], Status(500, {"error": "down"}))
    first = open_tab(server)
    first.send()
    first.shows("Hello.")
    second = open_tab(server, first.page.url)
    first.page.get_by_label("Model", exact=True).select_option("b:latest")
    first.send()
    expect(second.page.get_by_label("Model", exact=True)).to_have_value("b:latest")
    expect(first.page.locator("#waited")).to_have_text(re.compile(r"\d+ s"))
    held.release.set()
    first.shows("Late.")

    first.button("Options").click()
    first.button("Share by link").click()
    watcher = open_tab(server, first.page.get_by_label("Link for watching").input_value(), signed_in=False)
    second.send()
    watcher.shows("The model could not answer.")
