from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.model import fence


def csv(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def test_a_chat_becomes_a_recipe_for_another_file(tab, model):
    expect(tab.button("Save as recipe")).to_have_count(0)
    tab.attach("jan.csv", b"region,amount\nNorth,3\nSouth,4\n")
    model.say(fence("print('Total', df[df.region == 'North'].amount.sum())\ndf.plot()"), "It is 3.")
    tab.send("Total for the North?")
    tab.button("Approve").click()
    tab.button("Save as recipe").click()
    tab.page.get_by_role("textbox", name="Name").fill("Monthly sales")
    code = tab.page.get_by_role("textbox", name="Code")
    code.fill(f"# By region\n{code.input_value()}")
    tab.page.get_by_label("Value").select_option(label="North (line 7)")
    tab.page.get_by_role("textbox", name="Parameter").fill("df")
    tab.button("Make a parameter").dblclick()
    expect(tab.alert).to_contain_text("choose another")
    tab.page.get_by_role("textbox", name="Parameter").fill("area")
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("textbox", name="Parameter")).to_have_value("")
    assert code.input_value().startswith("area = 'North'  # parameter\n\n# By region")
    tab.button("Save").dblclick()
    tab.shows("It reproduced the chat's results")

    files = tab.main.locator("input[type=file]")
    files.set_input_files(csv("feb.csv", "region,total\nSouth,50\n"))
    tab.page.get_by_role("textbox", name="area").fill("South")
    tab.button("Run").click()
    expect(tab.alert).to_contain_text("feb.csv lacks the column “amount”")
    files.set_input_files(csv("feb.csv", "region,amount\nSouth,50\n"))
    tab.button("Run").dblclick()
    tab.button("Approve").dblclick()
    tab.shows("Total 50")
    expect(tab.main.locator(".outputs img")).to_have_count(1)
    expect(tab.page.locator("#chats a")).to_have_count(2)
    assert len(model.requests) == 2


def test_a_class_from_the_first_file_to_deleting_it(server, tab, open_tab, model):
    tab.page.get_by_role("link", name="Projects").click()
    tab.page.get_by_role("textbox", name="Name").fill("Maths")
    tab.button("Create project").dblclick()
    tab.page.get_by_label("Add files").set_input_files(
        [csv("marks.csv", "mark\n1\n2\n"), csv("b.csv", "b\n1\n")]
    )
    tab.shows("ready as b")
    tab.page.get_by_role("textbox", name="Instructions").fill("Give hints only.")
    tab.page.get_by_label("Model for new chats").select_option("tiny:latest")
    with tab.page.expect_navigation():
        tab.button("Save").dblclick()
    tab.button("Read guests’ new chats").dblclick()
    tab.shows("No guest is in this project yet.")
    tab.button("Create invitation").dblclick()

    pupil = open_tab(server, tab.page.get_by_label("Invitation link").input_value(), signed_in=False, **PHONE)
    pupil.shows("The owner can read the chats")
    pupil.page.get_by_label("Your name").fill("Ada")
    pupil.button("Join").click()
    pupil.shows("Give hints only.")
    tab.shows("1 not started")
    pupil.button("Start a chat").dblclick()
    expect(pupil.page.get_by_text("The owner can read this chat")).to_be_in_viewport()
    pupil.shows("From the project, read-only")
    model.say(fence("print(marks.nope)"), "That failed.")
    pupil.send("What is the mean?")
    tab.shows("Waiting on a card")
    pupil.button("Approve").click()
    tab.shows("Stuck on an error")
    assert "Give hints only." in model.prompt
    tab.page.get_by_role("link", name="What is the mean?").click()
    tab.shows("That failed.")

    tab.page.get_by_role("link", name="Class").click()
    asked = []
    tab.page.on("dialog", lambda dialog: asked.append(dialog.message) or dialog.accept())
    tab.button("Delete project").click()
    tab.shows("None yet.")
    assert "2 files" in asked[0] and "chats are kept" in asked[0]
    expect(pupil.page.get_by_text("The owner can read this chat")).to_have_count(0)


def test_a_chat_is_moved_into_a_project(owner, tab):
    owner.new_project("Maths", marks=b"mark\n1\n")
    tab.button("Options").click()
    tab.page.get_by_label("This chat is in").select_option(label="Maths")
    tab.button("Move").dblclick()
    tab.shows("ready as marks")
    tab.button("Files").click()
    tab.page.get_by_label("Preview marks.csv").click()
    expect(tab.page.locator("#preview")).to_contain_text("mark")
