"""Branches, search, options, long chats, scrolling and the keyboard."""

import pytest
from playwright.sync_api import expect

from tests.support.model import Pause, fence
from tests.support.people import Owner
from tests.support.server import wait_for


def test_edit_regenerate_and_move_between_branches(tab, model):
    model.say(fence("print(open('made.txt', 'w').write('x'))"), "Made.", "Second.", "Third.")
    tab.send("first <b>wording</b>")
    tab.button("Approve").click()
    tab.shows("Made.")
    tab.button("Edit message").click()
    editor = tab.page.get_by_label("Your new wording")
    expect(editor).to_have_value("first <b>wording</b>")
    editor.fill("second wording")
    editor.press("Enter")
    tab.shows("Second.")
    tab.shows("2 / 2")
    expect(tab.main).not_to_contain_text("Made.")
    expect(tab.page.locator("#files")).not_to_contain_text("made.txt")
    tab.button("Regenerate").click()
    tab.shows("Third.")
    tab.button("Previous branch").first.press("Enter")
    tab.shows("Made.")
    expect(tab.button("Next branch")).to_be_focused()
    tab.shows("1 / 2")
    expect(tab.page.locator("#files")).to_contain_text("made.txt")

    tab.page.keyboard.press("Control+k")
    tab.page.keyboard.type("third")
    expect(tab.page.locator("#results b")).to_have_text("Third")
    tab.page.keyboard.press("Enter")
    tab.button("Show that branch").click()
    expect(tab.main.locator(".found")).to_contain_text("Third.")


def test_a_regeneration_that_fails_leads_back(tab, model):
    model.say("First.")
    tab.send()
    tab.button("Regenerate").click()
    tab.button("Back to the earlier reply").click()
    tab.shows("First.")


def test_options_export_and_import(tab, model):
    model.say(fence("print(500 * 1234)"), "Das sind 617,100.")
    tab.button("Options").click()
    tab.page.get_by_label("Instructions").fill("Answer in German.")
    tab.page.get_by_label("Temperature").fill("0.5")
    tab.button("Save").click()
    expect(tab.page.get_by_label("Temperature")).to_be_hidden()
    tab.send()
    tab.button("Approve").click()
    tab.shows("the run printed 617000")
    assert "Answer in German." in model.prompt

    first = tab.page.url
    tab.button("Options").click()
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="JSON").click()
    assert download.value.suggested_filename.endswith(".json")
    tab.page.get_by_label("Import a chat").set_input_files({"name": "a.json", "mimeType": "", "buffer": b"{"})
    expect(tab.page.locator("#options [data-problem]")).to_be_visible()
    with tab.page.expect_navigation():
        tab.page.get_by_label("Import a chat").set_input_files(download.value.path())
    assert tab.page.url != first
    tab.shows("Das sind")


def test_a_long_chat_opens_at_its_end_and_loads_the_rest_on_the_way_up(server, open_tab, model):
    model.forever = "Reply."
    owner = Owner(server)
    for number in range(25):
        owner.send(f"question{number}x")
    tab = open_tab(server, server.url + owner.chat)
    asked = tab.main.locator(".said")
    expect(asked.last).to_be_in_viewport()
    assert asked.count() <= 11
    wait_for(lambda: tab.main.evaluate("main => { main.scrollTop = 0 }") or asked.count() == 25)
    expect(asked).to_have_text([f"question{number}x" for number in range(25)])

    tab.page.get_by_label("Search chats").fill("question3x")
    tab.page.locator("#results a").click()
    expect(tab.main.locator(".found")).to_contain_text("question3x")
    expect(tab.main.locator(".found")).to_be_in_viewport()


def test_scrolling_follows_the_stream_until_the_person_scrolls_up(tab, model):
    first, second = Pause(), Pause()
    model.say(
        ["line\n\n" * 60, "one\n\n", first, "line\n\n" * 60, "two\n\n", second, "line\n\n" * 60, "three"]
    )
    tab.send()
    expect(tab.main.get_by_text("one", exact=True)).to_be_in_viewport()
    tab.main.hover()
    tab.page.mouse.wheel(0, -600)
    expect(tab.main.get_by_text("one", exact=True)).not_to_be_in_viewport()
    first.release.set()
    expect(tab.main.get_by_text("two", exact=True)).to_be_attached()
    expect(tab.main.get_by_text("two", exact=True)).not_to_be_in_viewport()
    tab.page.mouse.wheel(0, 100_000)
    expect(tab.main.get_by_text("two", exact=True)).to_be_in_viewport()
    second.release.set()
    expect(tab.main.get_by_text("three", exact=True)).to_be_in_viewport()


def test_an_example_fills_the_box_warms_the_model_and_survives_a_reload(tab, model):
    tab.page.get_by_role("button", name="sin of 2").click()
    expect(tab.box).to_be_focused()
    wait_for(lambda: tab.page.wait_for_timeout(10) or model.warm_ups)
    tab.page.reload()
    expect(tab.box).to_have_value("What is the sin of 2 to the 4th?")
    assert model.requests == []


def test_a_reply_is_announced_once_when_it_is_whole(tab, model):
    tab.page.evaluate(
        "() => { window.spoken = []; const place = document.querySelector('#announcer');"
        "new MutationObserver(() => place.textContent && spoken.push(place.textContent))"
        ".observe(place, {childList: true}) }"
    )
    midway = Pause()
    model.say(["Good ", midway, "morning."])
    tab.send()
    tab.shows("Good")
    midway.release.set()
    wait_for(lambda: tab.page.evaluate("spoken.length"))
    assert tab.page.evaluate("spoken") == ["Good morning."]


@pytest.mark.parametrize("safari", [False, True])
def test_enter_in_an_input_method_submits_no_field(tab, model, safari):
    """Chromium's own input-method commands; Safari ends the composition before it reports the key."""
    keyboard, posts = tab.page.context.new_cdp_session(tab.page), []
    tab.page.on(
        "request", lambda r: r.method == "POST" and not r.url.endswith("/warm") and posts.append(r.url)
    )

    def compose(field):
        field.fill("")
        before = len(posts), tab.page.url
        keyboard.send("Input.imeSetComposition", {"text": "やま", "selectionStart": 2, "selectionEnd": 2})
        commit = ("Input.insertText", {"text": "やま"})
        key = (
            "Input.dispatchKeyEvent",
            {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229 if safari else 13},
        )
        for command in (commit, key) if safari else (key, commit):
            keyboard.send(*command)
        tab.page.wait_for_timeout(200)
        expect(field).to_have_value("やま")
        assert (len(posts), tab.page.url) == before
        field.press("Enter")

    model.say(fence("print(input() * 2)"), "Done.", "Again.")
    compose(tab.box)
    tab.button("Approve").click()
    compose(tab.page.locator(".question input"))
    tab.shows("Done.")
    tab.button("Edit message").click()
    compose(tab.page.get_by_label("Your new wording"))
    tab.shows("Again.")
    tab.button("Rename").click()
    compose(tab.page.get_by_label("Chat name"))
    expect(tab.page.get_by_label("Chat name")).to_be_hidden()
    tab.page.get_by_label("Search chats").fill("やま")
    expect(tab.page.locator("#results a")).to_be_visible()
    with tab.page.expect_navigation():
        compose(tab.page.get_by_label("Search chats"))
