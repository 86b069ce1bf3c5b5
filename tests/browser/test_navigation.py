"""The sidebar, the drawers and the start page."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from mayirun.store.chat_repository import ChatRepository
from mayirun.store.database import Database
from mayirun.store.owner import OWNER

NOW = datetime(2026, 3, 20, 1, tzinfo=UTC)  # 10:00 in Tokyo, and 18:00 the day before in Los Angeles.


def add_chats(server, hours_old):
    with closing(Database(server.data / "mayirun.db")) as database:
        for number, hours in enumerate(hours_old):
            repo = ChatRepository(database, OWNER, f"chat{number:012}")
            repo.create()
            repo.update(title=f"No. {number}")
            moment = (NOW - timedelta(hours=hours)).timestamp()
            database.rows("UPDATE chats SET updated = ? WHERE id = ?", moment, f"chat{number:012}")


def open_at_now(open_tab, server, url=None, zone="Asia/Tokyo"):
    return open_tab(server, url, timezone_id=zone, prepare=lambda page: page.clock.set_fixed_time(NOW))


def rows(tab):
    return tab.page.locator("#chats > li")


def test_chats_are_grouped_by_the_viewer_s_days_across_pages(server, open_tab):
    add_chats(server, [1, 12, *range(72, 112), 24 * 20, 24 * 60])
    expect(rows(open_at_now(open_tab, server, zone="America/Los_Angeles")).nth(2)).to_have_text("No. 1")
    tab = open_at_now(open_tab, server)
    tab.button("Older chats").dblclick()
    expect(rows(tab)).to_have_text(
        [
            *("Today", "No. 0", "Yesterday", "No. 1", "Previous 7 days"),
            *(f"No. {number}" for number in range(2, 42)),
            *("Previous 30 days", "No. 42", "January 2026", "No. 43"),
        ]
    )


def test_a_pin_moves_a_chat_to_the_top_in_every_tab(server, open_tab):
    add_chats(server, [1, 12])
    tab, other = open_at_now(open_tab, server, f"{server.url}/tools"), open_at_now(open_tab, server)
    tab.page.get_by_role("link", name="No. 1").hover()
    rows(tab).last.get_by_role("button", name="Pin").dblclick()
    for each in (tab, other):
        expect(rows(each)).to_have_text(["Pinned", "No. 1", "Today", "No. 0"])
    other.button("Unpin").press("Enter")
    expect(rows(other)).to_have_text(["Today", "No. 0", "Yesterday", "No. 1"])
    expect(rows(other).last.get_by_role("button", name="Pin")).to_be_focused()


def test_the_sample_is_attached_once_with_its_question(tab):
    tab.button("Try a sample table").dblclick()
    tab.shows("72 rows")
    expect(tab.box).to_have_value("Which product brought in the most revenue? Chart revenue by month.")
    expect(tab.main.locator("article")).to_have_count(1)


def test_the_start_page_takes_a_file_and_keeps_the_person_s_words(tab):
    with tab.page.expect_file_chooser():
        tab.button("Choose a file").click()
    tab.box.fill("Which shop sells the most cake?")
    tab.button("Try a sample table").click()
    tab.shows("72 rows")
    expect(tab.box).to_have_value("Which shop sells the most cake?")


def test_one_drawer_is_open_on_the_right_and_the_focus_comes_back(tab):
    tab.button("Files").click()
    tab.box.focus()
    tab.page.evaluate("toggleDrawer('preview', true)")
    expect(tab.page.get_by_role("complementary")).to_have_accessible_name("Preview")
    expect(tab.button("Send")).to_be_in_viewport(ratio=1)
    tab.page.keyboard.press("Escape")
    expect(tab.box).to_be_focused()
