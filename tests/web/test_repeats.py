"""A request that is sent twice with one key is done once."""

import re
from concurrent.futures import ThreadPoolExecutor

from tests.support.people import Member, Owner


def send(member, key, path, **form):
    return member.http.post(path, data=form, headers={"Idempotency-Key": key})


def test_repeats_get_the_first_answer_and_a_new_key_acts_again(server):
    owner = Owner(server)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: send(owner, "one", "/account/keys").text, range(4)))
    assert len(set(answers)) == 1 and owner.page("/account").count("/revoke") == 1
    send(owner, "two", "/account/keys")
    assert owner.page("/account").count("/revoke") == 2


def test_a_key_opens_nobody_elses_answer(server):
    owner = Owner(server)
    first = send(owner, "one", "/account/keys").text
    assert send(owner.guest("Ada"), "one", "/account/keys").text != first
    assert send(Member(server.url), "one", "/account/keys").status_code == 401


def test_a_refused_request_can_be_tried_again(server, model):
    owner = Owner(server)
    model.forever = "Done."
    assert send(owner, "one", f"{owner.chat}/messages", text=" ").status_code == 400
    assert send(owner, "one", f"{owner.chat}/messages", text="Hello").status_code == 204


def test_a_link_that_is_pressed_twice_signs_in_twice_as_one_guest(server):
    owner = Owner(server)
    link = owner.invite()
    action = re.search(r'action="([^"]+)', Member(server.url).page(link))[1]
    for guest in (Member(server.url), Member(server.url)):  # The first answer, with its cookie, was lost.
        guest.do(link + action, name="Ada")
        assert "Ada" in guest.page("/account")
    assert Member(server.url).post(f"{link}?action=another", name="Bob").status_code == 404
