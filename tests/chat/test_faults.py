"""Stop, and all that can go wrong around a turn."""

import psutil
import pytest

from mayirun.chat import states
from mayirun.chat.updates import read_state
from mayirun.errors import Conflict, Refusal, TooLarge
from tests.support.model import CRASH, Model, Pause, Status, fence
from tests.support.server import free_port, wait_for


@pytest.mark.parametrize("before", [[], ["Once upon"]], ids=["before the first token", "mid-stream"])
def test_stop_closes_the_connection(either, model, before):
    endless = Pause()
    model.say([*before, endless])
    either.chat_service.send(either.current, "Tell a story.")
    assert endless.reached.wait(20)
    wait_for(lambda: either.current.repo.turn().state == ("streaming" if before else "queued"))
    either.chat_service.stop(either.current)
    assert endless.hung_up.wait(10)
    assert either.settle().state == "stopped"
    assert either.last.text == (before[0] if before else "Tell a story.")


def test_stop_ends_a_run_and_what_it_started_but_keeps_the_variables(chat, model):
    code = "import subprocess, time\nkept = 41\nsubprocess.Popen(['sleep', '987'], start_new_session=True)\n"
    model.say(fence(code + "print('up')\ntime.sleep(50)"), fence("kept + 1"), "Done.")

    def sleepers():
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987"]]

    chat.send()
    call = chat.start()
    wait_for(lambda: chat.current.step.progress.outputs)
    assert sleepers()
    chat.chat_service.stop(chat.current)
    assert (chat.settle().state, chat.current.repo.call(call.id).state, len(model.requests)) == (
        "stopped",
        "stopped",
        1,
    )
    wait_for(lambda: not sleepers())
    chat.send()
    assert "I stopped the run" in model.prompt
    assert chat.approve().result.outputs[0].text == "42"


def test_a_server_that_is_down_is_named_and_retry_works(open_chat):
    port = free_port()
    chat = open_chat(upstream=f"http://127.0.0.1:{port}")
    turn = chat.send("Hello?")
    assert turn.state == "failed"
    assert f"127.0.0.1:{port} is not answering; start it with `ollama serve`" in turn.notice
    back = Model(port)
    back.say("Hello.")
    chat.chat_service.retry(chat.current)
    chat.settle()
    back.close()
    assert [message.text for message in chat.current.history()] == ["Hello?", "Hello."]


def test_a_missing_model_is_named_and_another_can_be_picked(open_chat, model):
    chat = open_chat(model="absent")
    assert "`ollama pull absent`" in chat.send().notice
    model.say("Here.")
    chat.chat_service.retry(chat.current, "tiny:latest")
    assert chat.settle().state == "done"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (["Half a", CRASH], "broke off"),
        (Status(500, {"error": "out of memory"}), "out of memory"),
        ([], "empty reply"),
    ],
)
def test_a_broken_reply_is_explained_and_replaced_on_retry(either, model, reply, words):
    model.say(reply, "Whole.")
    turn = either.send("Question")
    assert (turn.state, states.can_retry(turn)) == ("failed", True)
    assert words in turn.notice
    either.chat_service.retry(either.current)
    either.settle()
    assert [message.text for message in either.current.history()] == ["Question", "Whole."]
    assert model.told == "Question"


def test_silence_is_given_up_on_and_the_text_kept(open_chat, model):
    chat, silence = open_chat(model_timeout=1), Pause()
    model.say(["Half a", silence])
    assert "model_timeout" in chat.send().notice
    assert chat.last.text == "Half a"
    assert silence.hung_up.wait(10)


def test_bad_messages_are_refused_and_leave_nothing(chat):
    with pytest.raises(TooLarge, match="limit is 100,000"):
        chat.send("x" * 100_001)
    with pytest.raises(Refusal, match="Type a message"):
        chat.send(" \n")
    assert chat.current.repo.find_info() is None


def test_one_turn_at_a_time_and_a_chat_can_be_deleted_mid_reply(chat, model):
    endless = Pause()
    chat.attach("notes.md", b"private")
    folder = chat.folder
    model.say(["Once", endless])
    chat.chat_service.send(chat.current, "First")
    assert endless.reached.wait(20)
    with pytest.raises(Conflict, match="still working"):
        chat.chat_service.send(chat.current, "Second")
    chat.chat_service.delete(chat.current)
    assert endless.hung_up.wait(10)
    assert (chat.current.repo.find_info(), folder.exists()) == (None, False)


def test_a_full_database_is_explained_and_the_chat_goes_on_afterwards(chat, model):
    query = chat.current.registry.chat_list.database.rows
    model.say("Hello.", ["word " * 20_000], "Back.")
    chat.send()
    query("PRAGMA max_page_count = 1")
    chat.chat_service.send(chat.current, "More")
    chat.settle()
    assert "free some disk space" in read_state(chat.current).turn.notice
    query("PRAGMA max_page_count = 100000")
    chat.chat_service.retry(chat.current)
    chat.settle()
    assert [message.text for message in chat.current.history()][2:] == ["More", "Back."]


def test_an_illegal_change_of_state_is_a_bug():
    with pytest.raises(RuntimeError):
        states.check("done", "running")
    assert all(target in states.TRANSITIONS for targets in states.TRANSITIONS.values() for target in targets)


def test_retry_after_stopping_at_a_card_asks_afresh(chat, model):
    model.say(fence("print(1)"), "Afresh.")
    chat.send("Question")
    chat.chat_service.stop(chat.current)
    chat.chat_service.retry(chat.current)
    chat.settle()
    assert (model.told, chat.last.text) == ("Question", "Afresh.")

    chat.chat_service.offer(chat.current, "python", "print(2)")
    chat.chat_service.stop(chat.current)
    assert not states.can_retry(chat.current.repo.turn())


def test_the_network_stays_off_if_its_card_cannot_be_opened(chat, model):
    model.say(fence("print(1)"), ["Well", Pause()])
    chat.send()
    call = chat.start()
    wait_for(lambda: chat.current.repo.turn().state == "streaming")
    with pytest.raises(Conflict, match="still working"):
        chat.chat_service.offer_again(chat.current, call.id, with_network=True)
    assert not chat.current.repo.info().network
