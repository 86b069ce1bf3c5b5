"""A project with guests in it, and a class whose chats the owner reads."""

import re

from tests.support.model import Pause, fence
from tests.support.people import Member, Owner, closing_code, hear, link_in

MARKS = b"pupil,mark\nEve,1\nJoe,2\n"


def view_of(guest):
    return guest.chat.replace("/c/", "/w/")


def test_guests_use_a_project_and_cannot_change_it(owner, ada, model):
    project = owner.new_project("Maths", marks=MARKS)
    owner.start_in(project)
    owner.run("print('Sum', df.mark.sum())")
    assert "It reproduced" in owner.save_recipe("Sum", in_project="on")
    owner.save_recipe("Private", code="print('classified')")
    assert ada.get(project).status_code == 404

    owner.do(f"{project}/invitations", places=2, hours=1)
    invitation = link_in(owner.page(project))
    bob = Member(owner.url)
    assert "Maths" in bob.page(invitation) and bob.go(invitation, name="Bob") == project
    assert ada.go(invitation) == project
    assert Member(owner.url).get(invitation).status_code == 404

    page = ada.page(project)
    assert "Private" not in page and "Bob" not in page and "/join/" not in page
    assert ada.get(f"{project}/files/marks.csv").content == MARKS
    assert ada.get(f"{project}/recipes/Private").status_code == 404
    assert re.findall("<small>(.*?)</small>", ada.get("/search?q=mark").text) == ["Project", "Recipe"]
    changes = "delete files files/marks.csv/remove files/marks.csv/table recipes guests invitations reading"
    for path in (project, *(f"{project}/{change}" for change in changes.split())):
        assert ada.post(path, name="Mine").status_code == 403, path

    ada.chat = ada.go(f"{project}/recipes/Sum/run", {"file-marks": ("", b"")})
    ada.approve()
    ada.sees("Sum 3")
    bob.chat = bob.go(f"{project}/recipes/Sum/run", {"file-marks": ("marks.csv", b"pupil,mark\nCy,70\n")})
    bob.approve()
    bob.sees("Sum 70")
    model.say(fence("run_recipe('Sum', 'marks.csv')"))
    assert "May I run this recipe?" in ada.ask("Again.") and "Private" not in model.prompt
    card = ada.card()
    assert owner.get(view_of(ada)).status_code == 404

    owner.do(f"{project}/guests", was=[owner.number_of("Ada")])
    assert (ada.get(project).status_code, bob.get(project).status_code) == (404, 200)
    assert ada.approve(card=card).status_code == 409
    assert ada.get(f"{ada.chat}/files/marks.csv").status_code == 404
    assert ada.post(f"{ada.chat}/project", project=project.rpartition("/")[2]).status_code == 404
    ada.do(f"{ada.chat}/stop")
    assert "FileNotFoundError" in ada.run("open('marks.csv')")

    owner.do("/tools/named/Sum/delete")
    owner.save_recipe("Sum")
    assert bob.get(f"{project}/recipes/Sum").status_code == 404
    assert (
        "Its instructions and 1 file (23 Bytes) go for good. Your and your guests’ chats are kept"
        in owner.page(project)
    )
    owner.do(f"{project}/delete")
    bob.sees("Sum 70")


def test_the_owner_reads_only_the_chats_that_were_begun_in_a_class(owner, ada, model):
    project, bob = owner.new_project("Maths"), owner.guest("Bob")
    owner.do(f"{project}/guests", guest=[owner.number_of("Ada"), owner.number_of("Bob")])
    model.forever = "Hello."
    ada.start_in(project)
    ada.ask("classified, before")
    ada.start_in(project)
    hidden = [view_of(ada)]  # Opened before, and written in afterwards.
    owner.do(f"{project}/reading?on=true")
    assert "owner can read this chat" not in ada.ask("classified, opened before")
    ada.new_chat()
    ada.ask("classified, moved in")
    ada.go(f"{ada.chat}/project", project=project.rpartition("/")[2])
    hidden.append(view_of(ada))

    def overview():
        return " ".join(re.sub("<[^>]*>", " ", owner.page(f"{project}/overview")).split())

    assert overview() == "2 not started Ada Not started Bob Not started"
    assert "The owner can read the chats that you start" in ada.page(project)
    ada.start_in(project)
    assert "The owner can read this chat" in ada.page()
    assert [owner.get(view).status_code for view in hidden] == [404, 404]
    assert [other.get(view_of(ada)).status_code for other in (owner, bob, Member(owner.url))] == [
        200,
        404,
        404,
    ]

    listening, midway = owner.socket(view_of(ada)), Pause()
    model.say(["Live ", midway, "words.\n", fence("print(1 / 0)")], "Sorry.")
    ada.send("Divide")
    hear(listening, "Live")
    assert "Ada Working Divide" in overview()
    midway.release.set()
    ada.card()
    assert "Ada Waiting on a card" in overview()
    ada.approve()
    ada.sees("Sorry.")
    ada.settled()
    assert overview().startswith(
        "1 stuck · 1 not started Ada Stuck on an error ZeroDivisionError: division by zero"
    )
    ada.run("print(1)")
    assert "Ada Idle" in overview()
    assert "classified" not in owner.page(project) + owner.get("/search?q=classified").text.replace(
        '"classified"', ""
    )

    ada.go(f"{ada.chat}/project", project="")
    assert closing_code(listening) == 4401
    ada.go(f"{ada.chat}/project", project=project.rpartition("/")[2])
    assert owner.get(view_of(ada)).status_code == 404

    bob.start_in(project)
    listening = owner.socket(view_of(bob))
    owner.do(f"{project}/reading?on=false")
    assert closing_code(listening) == 4401
    owner.do(f"{project}/reading?on=true")
    assert owner.get(view_of(bob)).status_code == 404 and "owner can read this chat" not in bob.page()


def test_a_guests_own_project_counts_against_their_disk_and_is_erased(start):
    server = start(guest_disk=1)
    owner = Owner(server)
    ada = owner.guest("Ada")
    project = ada.new_project("classified")
    ada.do("/account/instructions", instructions="classified")
    assert ada.post(f"{project}/invitations", places=1, hours=1).status_code == 403
    answers = [
        ada.http.post(f"{project}/files", files={"file": (name, b"classified" * 60_000)}) for name in "ab"
    ]
    assert [answer.status_code for answer in answers] == [204, 413] and "guest_disk" in answers[1].text
    assert owner.get(project).status_code == 404
    number = owner.number_of("Ada")
    owner.do(f"/share/guests/{number}/remove")
    owner.do(f"/share/guests/{number}/erase")
    assert not [
        path for path in server.data.rglob("*") if path.is_file() and b"classified" in path.read_bytes()
    ]
