"""The owner and a guest on a phone, under a host name, where the browser withholds its secure-context APIs."""

import re

from playwright.sync_api import expect

from tests.support.browser import PHONE, TEST_HOST
from tests.support.model import Pause, fence
from tests.support.people import Owner


def test_owner_and_guest_over_plain_http(start, open_tab, model):
    server = start(allowed_hosts=TEST_HOST)
    server.link = server.link.replace("127.0.0.1", TEST_HOST)
    owner = open_tab(server, **PHONE)
    owner.button("Chats").click()
    owner.page.get_by_role("link", name="Share").click()
    with owner.page.expect_response("**/share/approvals"):
        owner.page.get_by_label("I approve every run").check()
    owner.button("Create invitation").click()
    invitation = owner.page.get_by_label("Invitation link").input_value()
    owner.page.goto(invitation.partition("/join")[0] + "/inbox")

    guest = open_tab(server, invitation, signed_in=False, **PHONE)
    assert guest.page.evaluate("[isSecureContext, navigator.clipboard ?? null]") == [False, None]
    guest.shows("plain http")
    guest.page.get_by_label("Your name").fill("Ada")
    guest.button("Join").click()
    midway = Pause()
    model.say(fence("print(costs.price.sum())"), "It is **7**.", ["Watch ", midway, "this."])
    guest.attach("costs.csv", b"item,price\ntea,3\ncake,4\n")
    guest.shows("2 rows")
    guest.send("Total?")
    guest.shows("Waiting for the owner")
    expect(guest.button("Approve")).to_have_count(0)

    expect(owner.page.get_by_role("dialog")).to_contain_text("Ada: May I run this Python?")
    expect(owner.page).to_have_title("(1) Inbox · mayirun")
    owner.button("Approve").click()
    guest.shows("It is 7.")
    owner.shows("Nothing is waiting for you.")

    for button, copied in (("Copy", "It is **7**."), ("Copy code", "print(costs.price.sum())")):
        guest.button(button).last.click()
        expect(guest.button(button).last).to_have_class(re.compile("copied"))
        guest.box.press("Control+v")
        expect(guest.box).to_have_value(copied)
        guest.box.fill("")

    guest.button("Options").click()
    guest.button("Share by link").click()
    watcher = open_tab(server, guest.page.get_by_label("Link for watching").input_value(), signed_in=False)
    guest.button("Close").click()
    watcher.shows("It is 7.")
    guest.send()
    watcher.shows("Watch")
    expect(watcher.box).to_have_count(0)

    owner.page.goto(invitation.partition("/join")[0] + "/share")
    owner.shows("here now")
    owner.page.once("dialog", lambda dialog: dialog.accept())
    owner.button("Remove").click()
    guest.shows("You have been removed")
    watcher.shows("no longer")
    assert midway.hung_up.wait(10)


def test_a_guest_approves_their_own_run_over_plain_http(start, open_tab, model):
    server = start(allowed_hosts=TEST_HOST)
    link = server.url.replace("127.0.0.1", TEST_HOST) + Owner(server).invite()
    guest = open_tab(server, link, signed_in=False, **PHONE)
    guest.page.get_by_label("Your name").fill("Ada")
    guest.button("Join").click()
    model.say(fence("print(6 * 7)"), "Done.")
    guest.send()
    guest.button("Approve").tap()
    guest.shows("42")
