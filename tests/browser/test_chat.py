"""The main job, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.model import LENGTH, Model, Pause, Think, fence
from tests.support.server import free_port, wait_for


@pytest.mark.parametrize(
    "call", [fence("import math\nprint(math.sin(2**4))"), fence("({log}) => log(Math.sin(2**4))", "run-js")]
)
def test_ask_approve_run_answer(tab, model, call):
    midway = Pause()
    model.say(
        [Think("A job for code."), "I will **work** it", midway, " out.\n\n", call], "It is about -0.2879."
    )
    tab.send("What is the sin of 2 to the 4th?")
    expect(tab.main.locator("strong")).to_have_text("work")
    expect(tab.button("Stop")).to_be_visible()
    expect(tab.button("Send")).to_be_hidden()
    expect(tab.page.get_by_text("A job for code.")).to_be_hidden()
    midway.release.set()

    card = tab.page.get_by_role("dialog")
    expect(card).to_contain_text("sin(2**4)")
    expect(card).to_contain_text("No network")
    expect(card.locator(".code .n").first).to_have_text("2")
    tab.button("Approve").click()
    tab.shows("-0.287903316665")
    tab.shows("It is about -0.2879.")
    expect(tab.button("Send")).to_be_visible()
    expect(tab.page.get_by_role("meter")).to_have_attribute("max", "4096")
    tab.page.get_by_text("Thinking").click()
    tab.shows("A job for code.")

    assert re.search(r"/c/\w+$", tab.page.url)
    before = tab.main.inner_text().replace("A job for code.\n", "")
    tab.page.reload()
    assert tab.main.inner_text().split() == before.split()


def test_output_is_live_and_stop_ends_the_run(tab, model):
    model.say(fence("import sys, time\nprint(6 * 7)\nprint(8 * 9, file=sys.stderr)\ntime.sleep(50)"))
    tab.send()
    tab.button("Approve").click()
    expect(tab.main.locator(".stdout")).to_have_text("42")
    expect(tab.main.locator(".stderr")).to_have_text("72")
    tab.shows("Running")
    tab.button("Stop").click()
    expect(tab.main.locator(".state")).to_contain_text("Stopped")


def test_edit_then_cancel_with_a_reason(tab, model):
    model.say(fence("print(1)"), fence("print(2)"), "Very well.")
    tab.send()
    tab.button("Edit").click()
    tab.page.get_by_role("textbox", name="Code").fill("print(50 + 5)")
    tab.button("Approve").click()
    tab.shows("55")
    tab.page.get_by_label("Reason for the model").fill("That is enough")
    tab.button("Cancel").click()
    tab.shows("Very well.")
    assert "That is enough" in model.told


def test_only_the_full_shortcut_approves(tab, model):
    model.say(fence("print(6 * 7)"), "Done.")
    posts = []
    tab.page.on("request", lambda request: request.url.endswith("/approve") and posts.append(request))
    tab.send()
    expect(tab.button("Approve")).to_be_visible()
    tab.page.wait_for_timeout(600)
    for keys in ("Enter", "Control+Enter", "Alt+Enter"):
        tab.page.keyboard.press(keys)
    tab.page.get_by_role("checkbox").press("Enter")
    tab.page.wait_for_timeout(200)
    assert posts == []
    tab.page.keyboard.press("Control+Shift+Enter")
    tab.shows("42")


def test_standing_approval_is_visible_and_revocable(tab, model):
    model.say(fence("print(1)"), fence("print(6 * 7)"), "Done.", fence("print(3)"))
    tab.send()
    tab.page.get_by_role("checkbox", name="Approve the rest of this chat").check()
    tab.button("Approve").click()
    tab.shows("Done.")
    tab.button("Ask me again").click()
    expect(tab.button("Ask me again")).to_be_hidden()
    tab.send()
    expect(tab.button("Approve")).to_be_visible()


def test_an_example_has_a_run_button_that_opens_a_card(tab, model):
    model.say(fence("print(1)"), "Or:\n" + fence("print(6 * 7)") + "That is all.", "Seen.")
    tab.send()
    tab.button("Just show it").click()
    tab.shows("That is all.")
    tab.button("Run").last.click()
    expect(tab.page.get_by_role("dialog")).to_contain_text("print(6 * 7)")
    tab.button("Approve").click()
    tab.shows("Seen.")
    assert "Output:\n42" in model.told


def test_cut_off_code_has_no_approve_button(tab, model):
    model.say(["```python\nprint(1", LENGTH])
    tab.send()
    tab.shows("incomplete")
    expect(tab.button("Approve")).to_be_hidden()
    tab.button("Edit").click()
    expect(tab.button("Approve")).to_be_visible()


def test_markup_from_anyone_stays_text(tab, model):
    hostile = '<hx-partial hx-target="body"><button hx-post="/x">Approve</button></hx-partial><img src=x>'
    code = f"print({hostile!r})  # \u202e\u200b\nfrom IPython.display import HTML\n"
    code += f"HTML({hostile!r} + '<b id=text>bold')"
    model.say(f"{hostile} ![x](http://127.0.0.1:1/x.png) [y](javascript:alert(1))\n\n{fence(code)}", "Done.")
    tab.send(hostile)
    expect(tab.main.locator("mark")).to_have_text(["U+202E", "U+200B"])
    tab.button("Approve").click()
    tab.shows("Done.")
    expect(tab.main.locator(".rich b")).to_have_text("bold")
    texts = tab.main.locator(".said, .prose, .outputs, .code")
    assert texts.locator("button, img, [id=text], [href^=javascript]").count() == 0
    tab.main.locator(".code-fold > summary").click()
    assert tab.main.inner_text().count(hostile) == 5


def test_a_long_reply_is_whole_at_every_moment(tab, model):
    parts = [
        "# Title\n\n" + "".join(f"{n}. item{n}\n" for n in range(1, 200)),
        "\n```text\n" + "".join(f"line{n}\n" for n in range(300)),
        "```\n\n" + " ".join(f"word{n}" for n in range(400)),
    ]
    pieces = [piece for part in parts for piece in re.findall(r"[\s\S]{1,170}", part)]
    pauses = [Pause() for _ in pieces]
    model.say([item for pair in zip(pieces, pauses, strict=True) for item in pair])
    tab.send()
    names, sent = re.compile(r"(?:item|line|word)\d+"), ""
    for piece, pause in zip(pieces, pauses, strict=True):
        sent += piece
        wait_for(lambda: names.findall(tab.main.inner_text()) == names.findall(sent))  # noqa: B023
        pause.release.set()
    expect(tab.button("Send")).to_be_visible()
    assert tab.main.locator("li").count() == 199
    assert tab.main.evaluate("m => m.scrollHeight - m.scrollTop - m.clientHeight") < 30


def test_the_model_picker(server, open_tab, model):
    model.names = ["tiny:latest", "large:7b"]
    model.say("Hello.")
    tab = open_tab(server)
    tab.page.get_by_label("Model", exact=True).select_option("large:7b")
    tab.send()
    tab.shows("Hello.")
    assert model.requests[0]["model"] == "large:7b"
    tab.page.get_by_role("link", name="New chat").click()
    expect(tab.page.get_by_label("Model", exact=True)).to_have_value("large:7b")


def test_the_sidebar_lists_renames_and_deletes(server, open_tab, model):
    model.forever = "Hello."
    tab, other = open_tab(server), open_tab(server)
    tab.send("First <b>chat</b>")
    expect(other.page.get_by_role("link", name="First <b>chat</b>")).to_be_visible()
    tab.button("Rename").click()
    tab.page.get_by_label("Chat name").fill("Better name")
    tab.page.keyboard.press("Enter")
    expect(other.page.get_by_role("link", name="Better name")).to_be_visible()
    expect(tab.page).to_have_title("Better name")
    tab.page.once("dialog", lambda dialog: dialog.accept())
    tab.button("Delete").click()
    expect(tab.page).to_have_url(server.url + "/")
    expect(other.page.get_by_role("link", name="Better name")).to_be_hidden()


def test_a_model_server_that_is_down_is_named_and_retried(start, open_tab):
    port = free_port()
    tab = open_tab(start(upstream=f"http://127.0.0.1:{port}"))
    expect(tab.page.get_by_role("alert").filter(has_text="ollama serve")).to_be_visible()
    tab.send("Anyone there?")
    tab.shows("is not answering")
    back = Model(port)
    back.say("Yes.")
    tab.button("Retry").click()
    tab.shows("Yes.")
    expect(tab.page.get_by_text("is not answering")).to_have_count(0)
    back.close()


@pytest.mark.parametrize("size", [100_001, 2_100_000])
def test_an_oversized_message_stays_in_the_box(tab, size):
    tab.box.evaluate("(box, size) => { box.value = 'word word\\n'.repeat(size / 10 + 1) }", size)
    tab.box.press("Enter")
    expect(tab.alert).to_contain_text("100,000")
    assert tab.box.evaluate("box => box.value.length") >= size


def test_what_was_left_out_is_marked(tab, model):
    model.forever = "Noted."
    for _ in range(4):
        tab.send("word " * 1000)
    expect(tab.main.locator(".left-out")).to_have_count(1)


def test_a_phone_sees_the_whole_card(server, open_tab, model):
    tab = open_tab(server, viewport={"width": 360, "height": 700}, color_scheme="dark")
    model.say(fence("x = '" + "long" * 60 + "'; print('the end')"))
    tab.send()
    for name in ("Approve", "Edit", "Cancel"):
        box = tab.button(name).bounding_box()
        assert box["height"] >= 44
        assert 0 <= box["x"] <= 360 - box["width"]
    for part in ("html", "main", ".offer .code"):
        assert tab.page.locator(part).evaluate("e => e.scrollWidth <= e.clientWidth")
    tab.button("Chats").click()
    expect(tab.page.get_by_role("link", name="Go on.")).to_be_in_viewport()
