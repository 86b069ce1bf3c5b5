"""The app fits the prompt to the window, and says what it left out."""

from dataclasses import replace

from mayirun.attached_files import File
from mayirun.messages import Message, Text
from mayirun.models.profiles import Profile
from mayirun.prompting.window import estimate, fit
from tests.support.model import Status, fence

FILLER = "the quick brown fox runs over a lazy dog " * 70  # about 630 tokens


def size(request):
    return sum(estimate(message["content"]) for message in request["messages"])


def test_old_exchanges_are_left_out_and_both_sides_are_told(either, model):
    model.forever = "Noted."
    either.attach("costs.csv", b"item,price\ntea,3\n")
    either.send("the shed code is 5182")
    for _ in range(10):
        either.send(FILLER)
    either.send("What is the shed code?")

    first, last = model.requests[0]["messages"], model.requests[-1]["messages"]
    assert max(map(size, model.requests)) < 4096 * 0.75
    assert (last[0], last[-1]["content"].splitlines()[-1]) == (first[0], "My message: What is the shed code?")
    assert "5182" not in model.prompt
    assert "earlier messages were left out" in last[1]["content"]
    assert "DataFrame `costs`" in last[1]["content"]
    chat = either.current.repo.info()
    assert either.current.repo.message(chat.window_start).text == FILLER
    assert chat.window == 4096 > chat.window_used > 1000
    # The start of the prompt moves seldom, so the server's cache is mostly of use.
    assert len({request["messages"][1]["content"] for request in model.requests}) <= 4


def test_ollama_is_given_the_window_and_told_not_to_cut(chat, model):
    model.window = 131072
    model.say("Hi.")
    chat.send()
    request = model.requests[0]
    assert (request["options"]["num_ctx"], request["truncate"], request["shift"]) == (8192, False, False)


def test_a_prompt_that_the_server_finds_too_long_is_fitted_again(either, model):
    too_long = Status(400, {"error": "the input length exceeds the context length"})
    model.forever = lambda request: too_long if size(request) > 1700 else "Noted."
    for _ in range(5):
        assert either.send(FILLER).state == "done"
    assert "left out" in model.prompt


def test_a_window_that_the_server_names_is_learnt(open_chat, model):
    chat = open_chat(upstream=model.url + "/v1", context_window=32768)
    error = {"type": "exceed_context_size_error", "message": "the request exceeds the available context size"}
    model.say(Status(400, {"error": error | {"n_ctx": 2048}}), "Hi.")
    chat.send()
    assert (chat.last.text, chat.current.repo.info().window) == ("Hi.", 2048)


def test_a_request_that_cannot_fit_is_refused_kept_and_does_not_block_the_next(chat, model):
    model.say("Noted.", "It is 5182.")
    chat.send("the shed code is 5182")
    turn = chat.send(FILLER * 10)
    assert "window holds 4,096" in turn.notice
    assert (chat.current.history()[-2].text, len(model.requests)) == (FILLER * 10, 1)
    assert "left out" in chat.last.notes[0].text
    assert chat.send("What is the code?").state == "done"
    assert "5182" in model.prompt
    assert "left out" in model.told


def test_many_tables_are_all_named_before_and_after_they_leave_the_window(chat, model):
    model.forever = "Noted."
    for month in range(12):
        chat.attach(
            f"m{month}.csv",
            b"date,region,item,units,price,cost\n" + b"2025-01-13,north,tea,123,4.56,7.89\n" * 9,
        )
    for text in ("Total of all months?", FILLER * 3, FILLER * 3):
        assert chat.send(text).state == "done"
        assert [month for month in range(12) if f"`m{month}`" not in model.prompt] == []
    assert "left out" in model.prompt


def test_a_long_turn_keeps_its_request_and_latest_step(chat, model):
    model.say(*(fence(f"print('{n} ' * 900)") for n in range(1, 6)), "Done.")
    chat.send("Count for me.")
    chat.approve(standing=True)
    assert chat.last.text == "Done."
    assert "Count for me." in model.prompt
    assert "earlier steps" in model.prompt
    assert "5 5 5" in model.told
    assert "1 1 1" not in model.prompt


PROFILE = Profile("m", "fence", 8192)


def said(number, role, text):
    return Message(number, None, role, (Text(text),))


def test_a_chats_instructions_end_the_system_message():
    plain, instructed = (fit([said(1, "user", "Hi")], PROFILE, words) for words in ("", "Answer in French."))
    assert instructed.messages[0]["content"] == plain.messages[0]["content"] + "\n\nAnswer in French."
    assert instructed.tokens > plain.tokens


def test_a_history_without_a_request_gives_the_start_of_the_next_prompt():
    history = [said(1, "user", "Hi"), said(2, "assistant", "Hello.")]
    for known in ([], history):
        start = fit(known, PROFILE).messages
        assert fit([*known, said(3, "user", "Bye")], PROFILE).messages[:-1] == start


def test_the_newest_four_images_are_shown_and_the_model_is_told_of_the_rest():
    history = [Message(n, None, "app", file=File(f"{n}.png", 9)) for n in range(1, 7)]
    history += [Message(7, None, "app", file=File("a.txt", 9)), said(8, "user", "What are these?")]
    seeing = fit(history, PROFILE, picture=lambda name, _: f"data:{name}")
    text, *images = seeing.messages[-1]["content"]
    assert [image["image_url"]["url"] for image in images] == [f"data:{n}.png" for n in (3, 4, 5, 6)]
    assert text["text"].count("not shown to you") == 2

    blind = fit(history, PROFILE, picture=lambda name, _: "")
    assert blind.messages[-1]["content"].count("not shown to you") == 6
    assert seeing.tokens - blind.tokens == 3200
    assert fit(history, replace(PROFILE, window=4096), picture=lambda *_: "data:").tokens < 4096 * 0.75


def test_a_message_that_has_changed_is_measured_again():
    assert fit([said(1, "user", FILLER)], PROFILE).tokens > fit([said(1, "user", "Hi")], PROFILE).tokens + 600
