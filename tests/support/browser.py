"""Chromium, and the chat page as a person finds their way around it."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
TEST_HOST = "mayirun.test"  # Mapped to loopback, and not a secure context.
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
# The browser itself reports these when a test makes a request fail on purpose.
EXPECTED_NOISE = (
    "Failed to load resource",
    "WebSocket connection to",
    "htmx: htmx:ws:error",
    "htmx: htmx:error",
)


def find(playwright):
    candidates = [*map(shutil.which, NAMES), MAC_CHROME, playwright.chromium.executable_path]
    return next((path for path in candidates if path and Path(path).exists()), None)


@contextmanager
def launch():
    """Yields None where there is no browser."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        path = find(playwright)
        yield path and playwright.chromium.launch(
            executable_path=path,
            args=[
                "--disable-background-networking",
                f"--host-resolver-rules=MAP {TEST_HOST} 127.0.0.1",
                "--no-proxy-server",
            ],
        )


class Tab:
    def __init__(self, browser, server, url=None, prepare=None, signed_in=True, **options):
        self.page = browser.new_context(**{"viewport": {"width": 1200, "height": 800}, **options}).new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._heard)
        if prepare:
            prepare(self.page)
        if signed_in:
            self.page.goto(server.link)
        if url:
            self.page.goto(url)
        self.main = self.page.locator("main")
        self.box = self.page.get_by_role("textbox", name="Message")
        self.alert = self.page.locator("#alert")

    def _heard(self, message):
        if message.type == "error" and not message.text.startswith(EXPECTED_NOISE):
            self.errors.append(message.text)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text="Go on."):
        expect(self.page.locator("#send")).to_be_attached()
        self.box.fill(text)
        for _ in range(300):
            with self.page.expect_response("**/messages") as answer:
                self.box.press("Enter")
            # The page may not have heard yet that the last message began a turn.
            if answer.value.status != 409:
                break
            self.page.wait_for_timeout(100)
        expect(self.box).to_have_value("")

    def shows(self, text):
        expect(self.main).to_contain_text(text, use_inner_text=True)

    def attach(self, name, data):
        self.page.get_by_label("Attach files").set_input_files({"name": name, "mimeType": "", "buffer": data})


if __name__ == "__main__":
    with sync_playwright() as driver:
        raise SystemExit(0 if find(driver) else 1)
