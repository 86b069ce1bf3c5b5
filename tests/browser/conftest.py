import pytest

from tests.support.browser import Tab, launch


@pytest.fixture(scope="session")
def browser():
    with launch() as chromium:
        if chromium is None:
            pytest.skip("no Chromium: install it, or run `playwright install chromium`")
        yield chromium


@pytest.fixture
def open_tab(browser):
    """Opens a signed-in page. A script error or a blocked resource on it fails the test."""
    tabs = []

    def open_tab(server, url=None, **options):
        tabs.append(Tab(browser, server, url, **options))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def tab(server, open_tab):
    return open_tab(server)
