"""A chat's options, images, and warming the model."""

import base64

import pytest

from mayirun.chat import options
from mayirun.errors import Refusal
from mayirun.models import warmup
from tests.support.model import Pause
from tests.support.server import wait_for

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def warm(chat, other=None):
    requester = chat.services.requester
    requester.warm(other or chat.current, "tiny:latest")
    wait_for(lambda: chat.services.servers.first.warmer._cancel_handle is None)


def test_a_chats_options_reach_the_model_and_no_other_chat(chat, model):
    model.forever = "Ja."
    options.configure(chat.current, "Answer in German.", "1.25", "1024")
    chat.restart()
    chat.send()
    chat.switch("chat000000000002")
    chat.send()
    own, other = model.requests
    assert "Answer in German." in own["messages"][0]["content"] and "German" not in str(other)
    assert (own["options"]["temperature"], own["options"]["num_ctx"]) == (1.25, 1024)
    assert (other["options"]["temperature"], other["options"]["num_ctx"]) == (0, 4096)


@pytest.mark.parametrize(
    "values", [("", "nan", ""), ("", "3", ""), ("", "", "10"), ("", "", "inf"), ("x" * 8001, "", "")]
)
def test_a_bad_option_is_refused(chat, values):
    with pytest.raises(Refusal):
        options.configure(chat.current, *values)


@pytest.mark.parametrize("vision", [True, False])
def test_an_image_goes_only_to_a_model_that_takes_it(chat, model, vision):
    model.vision = vision
    model.say("A cat.")
    chat.attach("cat.png", PNG)
    chat.send("What is this?")
    assert model.requests[0]["messages"][-1].get("images", []) == [base64.b64encode(PNG).decode()] * vision
    assert any("not shown this image" in note.text for note in chat.current.history()[0].notes) != vision


def test_a_warm_up_is_the_start_of_the_request_and_is_not_repeated(chat, model):
    model.forever = "Fine."
    chat.attach("costs.csv", b"item,price\ntea,3\n")
    warm(chat)
    warm(chat)
    chat.send("What is the total price?")
    warm(chat)
    (early,), (real,) = model.warm_ups, model.requests
    assert early["messages"][0] == real["messages"][0]
    assert early["options"] == real["options"] | {"num_predict": 1}
    described = early["messages"][-1]["content"]
    assert "price" in described and real["messages"][-1]["content"].startswith(described)


def test_a_warm_up_never_disturbs_a_reply_or_another_persons_cache(chat, model, monkeypatch):
    held = Pause()
    model.say(["Hm", held, "."])
    chat.chat_service.send(chat.current, "Hi")
    assert held.reached.wait(30)
    warm(chat, chat.chat_service.registry.open(1, "chat000000000002"))
    held.release.set()
    chat.settle()
    guests = chat.chat_service.registry.open(2, "chat000000000003")
    warm(chat, guests)
    assert model.warm_ups == []
    monkeypatch.setattr(warmup, "COURTESY_SECONDS", 0)
    warm(chat, guests)
    assert len(model.warm_ups) == 1


def test_warming_can_be_switched_off(open_chat, model):
    warm(open_chat(warm_up=False))
    assert model.warm_ups == []
