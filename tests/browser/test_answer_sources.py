"""Links from an answer's figures, and checking an answer, in Chromium."""

from playwright.sync_api import expect

from tests.support.model import fence


def test_a_figure_leads_to_its_output_and_the_answer_can_be_checked(tab, model):
    model.say(fence("print(500 * 1234)"), "They cost 617,000, or 740,400 with tax.")
    tab.send("What do 500 cost?")
    tab.button("Approve").click()
    tab.shows("No run printed 740,400")
    tab.main.get_by_role("link", name="617,000").click()
    expect(tab.main.locator(".outputs:target")).to_contain_text("617000")

    model.say(fence("print(sum([1234] * 500))"), "Again 617,000.")
    tab.button("Check this answer").dblclick()
    tab.button("Approve").click()
    tab.shows("The second way agrees: it also gives 617,000.")
    expect(tab.button("Check this answer")).to_have_count(1)
    assert len(model.requests) == 4
