"""The log, names, and what is left of someone who has gone."""

import pytest

from tests.support.model import Pause, fence
from tests.support.people import Member, Owner, link_in


def test_the_log_has_refusals_and_erase_leaves_no_word_of_a_guest(server, owner, model):
    guest = owner.guest("Zenobia")
    owner.do("/share/approvals", approver="owner")
    model.say(fence("print('quagga')"), "Very well.")
    guest.ask("Count the okapis.")
    owner.do(f"{owner.card('/inbox')[0]}/cancel")
    guest.sees("Very well.")
    assert "okapis" in guest.page("/search?q=okapis")
    assert all(words in owner.page("/log") for words in ("Zenobia", "quagga", "refused by <bdi>Owner"))

    number = owner.number_of("Zenobia")
    owner.do(f"/share/guests/{number}/remove")
    assert "You have been removed" in guest.get("/").text
    owner.do(f"/share/guests/{number}/erase")
    stored = b"".join(path.read_bytes() for path in server.data.rglob("*") if path.is_file())
    assert [word for word in (b"Zenobia", b"quagga", b"okapis") if word in stored] == []


def test_a_guest_who_is_let_back_in_needs_the_new_link(owner, ada):
    number = owner.number_of("Ada")
    owner.do(f"/share/guests/{number}/remove")
    owner.do(f"/share/guests/{number}/link")
    assert ada.get("/").status_code == 401


def test_signing_out_the_others_ends_an_unused_device_link(ada):
    link = link_in(ada.do("/account/device").text)
    ada.do("/account/sign-out?others")
    assert Member(ada.url).post(link).status_code == 404


@pytest.mark.parametrize("name", ["Jose\u0301", "Jo\u200dsé", "ＪＯＳÉ", "Own\u200cer"])
def test_a_name_that_looks_like_anothers_is_taken(owner, name):
    owner.guest("José", invitation := owner.invite(places=2))
    assert "already called" in Member(owner.url).post(invitation, name=name).text


def test_the_inbox_keeps_its_order_over_a_restart(server, owner, model):
    owner.do("/share/approvals", approver="owner")
    guests = [owner.guest(name) for name in ("Ada", "Bob", "Cy")]
    model.forever = "Hello."
    for guest in guests:
        guest.ask("Hello.")
    for number in (2, 0, 1):
        model.say(fence(f"card_{number}"))
        guests[number].ask("Run.")
    server.restart()
    page = Owner(server).page("/inbox")
    assert page.index("card_2") < page.index("card_0") < page.index("card_1")


def test_a_revoked_key_is_named_as_the_cause(ada, model):
    model.say(["Hm, ", Pause()])
    ask = {"model": "tiny:latest", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    headers = {"Authorization": f"Bearer {ada.key()}"}
    with ada.http.stream("POST", "/v1/chat/completions", json=ask, headers=headers) as response:
        ada.do(ada.page("/account").partition("/revoke?")[0].rpartition('"')[2] + "/revoke")
        assert "has been revoked" in response.read().decode()
