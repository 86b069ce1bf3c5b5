"""The routes of the cell and of pins, as the owner and as guests."""

import re

from tests.support.people import Owner, hear


def press_run(person, code):
    policy = re.search(r'name="policy" value="(\w+)', person.page("/"))[1]
    return person.post(f"{person.chat}/cells", language="python", code=code, policy=policy)


def listed(person):
    return re.findall(r'<li id="chat-(\w+)" data-(pinned|updated)', person.page("/tools"))


def test_a_guest_runs_only_what_they_may_approve(server):
    owner = Owner(server)
    ada = owner.guest("Ada")
    assert press_run(ada, "print(6 * 7)").status_code == 204
    call = re.search(r'data-revise="([^"]+)', ada.sees("Finished"))[1]
    assert (ada.get(call).text, owner.get(call).status_code) == ("print(6 * 7)", 404)

    ada.do(f"{ada.chat}/network?on=true")
    policy = re.search(r'name="policy" value="(\w+)', ada.sees("The owner approves it first."))[1]
    ada.do(f"{ada.chat}/cells", language="python", code="print(111 * 3)", policy=policy)
    assert "333\n" not in ada.sees("Waiting for the owner")
    owner.approve("/inbox")
    ada.sees("333\n")


def test_pinned_chats_come_first_for_their_person_alone(server):
    owner = Owner(server)
    ada = owner.guest("Ada")
    older, newer = owner.new_chat(), owner.new_chat()
    for chat in (older, newer):
        owner.do(f"{chat}/options")
    other_tab = owner.socket(newer)
    hear(other_tab, "controls")
    assert ada.post(f"{older}/pin?on=true").status_code == 404
    assert listed(owner) == [(newer[3:], "updated"), (older[3:], "updated")]

    for _ in range(2):
        assert "Unpin" in owner.do(f"{older}/pin?on=true").text
    hear(other_tab, "Unpin")
    server.restart()
    assert (listed(owner), listed(ada)) == ([(older[3:], "pinned"), (newer[3:], "updated")], [])
    owner.do(f"{older}/pin?on=false")
    assert listed(owner)[0] == (newer[3:], "updated")
