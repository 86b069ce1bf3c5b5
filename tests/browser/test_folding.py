"""Code and failed attempts fold; results, effects and waiting cards do not."""

from playwright.sync_api import expect

from tests.support.model import fence

ATTEMPTS = (
    "I will look.\n" + fence("open('kept.txt', 'w').write('x')\nprint(111 * 7)\nraise KeyError('first')"),
    "Apologies.\n" + fence("raise KeyError('second')"),
    "Once more.\n" + fence("import math\nroot = math.sqrt(4)\nprint(500 * 1234)"),
    "It is 617000, not 777.",
)


def approve(tab, code):
    expect(tab.main.locator(".offer")).to_contain_text(code)
    tab.button("Approve").click()


def hides(tab, *texts):
    for text in texts:
        expect(tab.main).not_to_contain_text(text, use_inner_text=True)


def test_finished_code_is_one_line_that_stays_as_it_was_left(server, open_tab, model):
    tab = open_tab(server, permissions=["clipboard-read", "clipboard-write"])
    code = "import math\nroot = math.sqrt(4)\nprint(500 * 1234)"
    model.say(fence(code), "Done.")
    tab.send()
    tab.button("Approve").click()
    tab.shows("Done.")
    line = tab.main.locator(".code-fold > summary")
    expect(line).to_contain_text("Python root = math.sqrt(4) 3 lines Finished")
    tab.shows("617000")
    hides(tab, "import math")
    tab.button("Copy code").click()
    expect(tab.page.locator(".copied")).to_be_visible()
    assert tab.page.evaluate("navigator.clipboard.readText()") == code

    line.click()
    tab.button("Undo").click()
    tab.shows("Undone.")
    tab.shows("import math")


def test_attempts_fold_live_after_a_reload_and_for_a_watcher(server, tab, open_tab, model):
    model.say(*ATTEMPTS)
    tab.send()
    tab.button("Options").click()
    tab.button("Share by link").click()
    watcher = open_tab(server, tab.page.get_by_label("Link for watching").input_value(), signed_in=False)
    tab.page.keyboard.press("Escape")
    approve(tab, "first")
    approve(tab, "second")
    expect(tab.main.locator(".offer")).to_contain_text("1234")
    for text in ("KeyError: 'first'", "KeyError: 'second'", "Apologies.", "raise KeyError('first')"):
        tab.shows(text)  # Nothing has made them good yet.
    approve(tab, "1234")

    for viewer in (tab, watcher) * 2:
        for text in ("It is 617000", "I will look.", "kept.txt"):
            viewer.shows(text)
        hides(viewer, "KeyError", "Apologies.", "Once more.")
        viewer.main.get_by_role("link", name="777").click()
        expect(viewer.main.locator(":target")).to_have_text("777", use_inner_text=True)
        expect(viewer.button("Undo")).to_have_count(2 * (viewer is tab))
        viewer.main.get_by_text("2 failed attempts").click()
        for text in ("KeyError: 'first'", "Apologies.", "KeyError: 'second'", "Once more."):
            viewer.shows(text)
        expect(viewer.main.get_by_text("Apologies.")).to_have_count(1)
        viewer.page.reload()

    tab.page.get_by_role("searchbox").fill("Apologies")
    tab.page.locator("#results a").click()
    expect(tab.main.locator(".found").get_by_text("Apologies.")).to_be_in_viewport()


def test_a_branch_without_the_run_that_worked_shows_its_failures(tab, model):
    model.say(fence("raise KeyError('first')"), fence("print(1)"), "Done.", "I give up.")
    tab.send()
    approve(tab, "first")
    approve(tab, "print(1)")
    tab.shows("Done.")
    hides(tab, "KeyError")
    tab.main.locator("article:has(.attempts) > .actions").get_by_label("Regenerate").click()
    tab.shows("I give up.")
    tab.shows("KeyError: 'first'")


def test_a_fold_holds_across_two_pages_of_messages(tab, model):
    model.say(fence("raise KeyError('first')"), fence("print(1)"), "Done.")
    tab.send("The start.")
    approve(tab, "first")
    approve(tab, "print(1)")
    tab.shows("Done.")
    for number in range(9):  # The run that worked becomes the first of the newest 20 messages.
        model.say(f"Reply {number}.")
        tab.send()
        tab.shows(f"Reply {number}.")
    tab.page.reload()
    tab.shows("1 failed attempt")
    hides(tab, "The start.")
    tab.main.evaluate("main => main.scrollTop = 0")
    tab.shows("The start.")
    hides(tab, "KeyError")
