"""Effects, Undo, Redo and the Variables panel, in Chromium."""

from playwright.sync_api import expect

from tests.browser.test_files import run

TRIAL = b"id,dose\n" + b"".join(b"%d,%d\n" % (n, n % 7) for n in range(300))


def test_a_loss_is_shown_undone_and_redone(tab, model):
    tab.attach("trial.csv", TRIAL)
    tab.shows("300 rows")
    run(tab, model, "trial = trial.head(10)\nlabel = '<b>bold</b>'")
    expect(tab.main.locator(".loss")).to_have_text("trial went from 300 to 10 rows")
    tab.button("Variables").click()
    panel = tab.page.get_by_role("complementary", name="This chat's variables")
    listed = panel.get_by_role("listitem").filter(has_text="trial")
    expect(panel).to_contain_text("'<b>bold</b>'")
    for button, rows in (("Undo", 300), ("Redo", 10)):
        tab.button(button).dblclick()
        expect(listed).to_contain_text(f"DataFrame · {rows} rows × 2 columns")
        expect(tab.alert).to_be_empty()


def test_what_cannot_be_undone_is_asked_about_first(tab, model):
    run(tab, model, "numbers = (n for n in range(9))")
    run(tab, model, "first = next(numbers)")
    question = tab.page.get_by_role("dialog", name="Before you undo this")
    for answer in ("Close", "Undo anyway"):
        expect(tab.button("Redo")).to_have_count(0)
        tab.button("Undo").last.click()
        expect(question).to_contain_text("numbers could not be saved")
        question.get_by_role("button", name=answer).click()
        expect(question).to_be_hidden()
    expect(tab.button("Redo")).to_have_count(1)


def test_a_restart_of_python_is_shown_at_once_and_can_be_made_good(tab, model):
    run(tab, model, "rate = 17")
    tab.button("Variables").click()
    panel = tab.page.get_by_role("complementary", name="This chat's variables")
    tab.page.once("dialog", lambda dialog: dialog.accept())
    tab.button("Restart Python").click()
    expect(panel).not_to_contain_text("rate")
    tab.button("Re-run earlier steps").click()
    tab.button("Approve").click()
    expect(panel).to_contain_text("17")
    expect(tab.button("Re-run earlier steps")).to_have_count(0)
