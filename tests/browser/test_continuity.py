"""A reload, a dropped socket, a second tab or a restart loses nothing."""

import pytest
from playwright.sync_api import expect

from tests.support.model import Pause, fence
from tests.support.server import wait_for

REMEMBER_SOCKETS = """
window.sockets = [];
window.WebSocket = class extends WebSocket {
  constructor(url) { super(window.cut ? url.replace("/socket", "/nowhere") : url); sockets.push(this); }
};
"""


def test_a_run_goes_on_without_its_tab(server, open_tab, model):
    model.say(fence("import time; time.sleep(1); print(70 + 3)"), "It printed.")
    tab = open_tab(server)
    tab.send()
    tab.button("Approve").click()
    tab.shows("Running")
    url = tab.page.url
    tab.page.close()
    wait_for(lambda: len(model.requests) == 2)
    later = open_tab(server, url)
    later.shows("73")
    later.shows("It printed.")
    expect(later.button("Stop")).to_be_hidden()


@pytest.mark.parametrize("ending", ["", "\n" + fence("print(6 * 7)")], ids=["finished", "card waiting"])
def test_a_dropped_socket_misses_nothing(server, open_tab, model, ending):
    words, gap = [f" w{n}" for n in range(1, 61)], Pause()
    model.say([*words[:20], gap, *words[20:], ending], "Done.")
    tab = open_tab(server, prepare=lambda page: page.add_init_script(REMEMBER_SOCKETS))
    tab.send()
    tab.shows("w20")
    tab.page.evaluate("() => { window.cut = true; sockets.at(-1).close() }")
    expect(tab.page.get_by_text("Not connected")).to_be_visible()
    gap.release.set()
    open_tab(server, tab.page.url).shows("w60")
    assert "w21" not in tab.main.inner_text()

    tab.page.evaluate("window.cut = false")
    expect(tab.main.locator(".prose")).to_have_text("".join(words))
    if ending:
        tab.button("Approve").click()
        tab.shows("42")
    expect(tab.button("Send")).to_be_visible()


def test_a_reload_joins_a_reply_midway(tab, model):
    gap = Pause()
    model.say(["one two", gap, " three"])
    tab.send()
    tab.shows("one two")
    tab.box.fill("a draft")
    tab.page.reload()
    tab.shows("one two")
    gap.release.set()
    expect(tab.main.locator(".prose")).to_have_text("one two three")
    expect(tab.box).to_have_value("a draft")


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_a_waiting_card_and_its_edit_survive_a_restart(server, tab, model, kill):
    model.say(fence("print(1)"), "Done.")
    tab.send()
    tab.button("Edit").click()
    tab.page.get_by_role("textbox", name="Code").fill("print(6 * 7)")
    tab.page.reload()
    server.stop(kill)
    expect(tab.page.get_by_text("Not connected")).to_be_visible()
    server.start()
    expect(tab.page.get_by_text("Not connected")).to_be_hidden()
    tab.button("Approve").click()
    tab.shows("42")


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_a_run_is_interrupted_by_a_restart_and_never_repeated(server, tab, model, kill):
    model.say(
        fence("import time\nprint('x', file=open('mark', 'a'), flush=True)\nprint(6 * 7)\ntime.sleep(50)")
    )
    tab.send()
    tab.button("Approve").click()
    tab.shows("42")
    server.restart(kill)
    expect(tab.main.locator(".state")).to_contain_text("Interrupted")
    model.say("I see.")
    tab.button("Retry").click()
    tab.shows("I see.")
    assert "interrupted" in model.told
    assert [path.read_text() for path in server.data.rglob("mark")] == ["x\n"]
    expect(tab.main.locator(".stdout")).to_have_text("42")
    tab.button("Undo").click()
    tab.shows("Undone")
    assert list(server.data.rglob("mark")) == []


def test_a_crash_keeps_the_reply_so_far(server, tab, model):
    model.say(["Half a reply", Pause()])
    tab.send()
    client = server.client()
    wait_for(lambda: "Half a reply" in client.get(tab.page.url).text.partition('id="thread"')[2])
    server.restart(kill=True)
    tab.shows("interrupted")
    tab.shows("Half a reply")


def test_stale_tabs_only_append(server, open_tab, model):
    model.forever = lambda request: "Heard " + request["messages"][-1]["content"]
    old = open_tab(server)
    for word in ("first", "second", "third"):
        old.send(word)
        old.shows(f"Heard {word}")
    server.stop()
    old.box.fill("fourth")
    old.box.press("Enter")
    expect(old.alert).to_contain_text("not answering")
    server.start()
    old.box.press("Enter")
    old.shows("Heard fourth")
    new = open_tab(server, old.page.url)
    new.send("fifth")
    for tab in (old, new):
        expect(tab.main.locator(".said")).to_have_text(["first", "second", "third", "fourth", "fifth"])
        expect(tab.main.locator(".prose")).to_have_count(5)
