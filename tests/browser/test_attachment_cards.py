"""The cards of documents, containers and files that are still being read, in Chromium."""

import re

from playwright.sync_api import expect

from tests.execution.harness import make_environment
from tests.support import documents

SLOW_LIBRARY = """
import os, time
from unittest.mock import Mock

class PdfDocument(list):
    close = list.clear

    def __init__(self, path):
        self += [1, 2]

    def __getitem__(self, at):
        while at and not os.path.exists("go"):
            time.sleep(0.05)
        return Mock(**{"get_textpage.return_value.get_text_bounded.return_value": "Text"})
"""


def test_each_kind_of_attachment_has_its_card(tab):
    tab.attach("report.pdf", documents.pdf([["<b>Annual</b> report"], []]))
    tab.attach("shop.db", documents.database())
    tab.attach("photos.zip", documents.archive({"<i>a.jpg": bytes(3000)}))
    tab.attach("locked.pdf", documents.pdf([["Secret"]], "key"))
    report, shop, photos, locked = (tab.main.locator(".attachment").nth(at) for at in range(4))
    expect(report).to_contain_text("2 pages · 21 characters · ready as report")
    expect(report).to_contain_text("<b>Annual</b> report")
    expect(report.locator(".caution")).to_contain_text("No text was found on page 2")
    expect(shop.get_by_role("cell")).to_have_text(['odd "orders"', "2", "id INTEGER, item TEXT"])
    expect(photos.get_by_role("cell")).to_have_text(["<i>a.jpg", "3.0 kB"])
    expect(locked.locator(".caution")).to_contain_text("locked with a password")
    expect(tab.page.get_by_text("Change how it is read")).to_have_count(0)


def test_a_card_follows_the_reading_of_its_file(start, open_tab, tmp_path):
    """The PDF library here is a stand-in, which stops at its second page until it is let go."""
    tab = open_tab(start(python=make_environment(tmp_path / "bare")))
    (site := tmp_path / "data/users/1/site").mkdir(parents=True, exist_ok=True)
    (site / "pypdfium2.py").write_text(SLOW_LIBRARY)
    tab.attach("slow.pdf", b"%PDF-")
    expect(tab.main.get_by_role("progressbar")).to_have_attribute("value", "0.5")
    expect(tab.main.locator(".attachment .working")).to_contain_text(re.compile(r"[2-9] s"))
    (next(tmp_path.rglob("folders/*/slow.pdf")).parent / "go").touch()
    tab.shows("2 pages")
    expect(tab.main.get_by_role("progressbar")).to_have_count(0)
