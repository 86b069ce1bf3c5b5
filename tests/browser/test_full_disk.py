from playwright.sync_api import expect

from tests.faults.disk import small_disk
from tests.support.model import fence
from tests.support.server import COMMAND


def test_the_page_explains_a_full_disk_and_keeps_what_was_typed(start, open_tab, model, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        tab = open_tab(start(command=[*disk.enter, *COMMAND], data_dir=disk.inside / "data"))
        model.say(fence("print(6 * 7, 'rows')\nopen('big', 'wb').write(b'x' * 9_000_000)"), "All is well.")
        tab.send("Fill it.")
        expect(tab.button("Approve")).to_be_visible()
        disk.fill(leave=2_000_000)
        tab.attach("large.bin", b"x" * 30_000_000)
        expect(tab.page.locator("footer")).to_contain_text("large.bin was not saved: the disk is full")

        tab.button("Approve").click()
        tab.shows("free some disk space")
        tab.box.fill("Carefully typed.")
        tab.box.press("Enter")
        expect(tab.alert).to_contain_text("free some disk space")
        expect(tab.box).to_have_value("Carefully typed.")

        disk.free()
        tab.box.press("Enter")
        tab.shows("All is well.")
        tab.shows("42 rows")
