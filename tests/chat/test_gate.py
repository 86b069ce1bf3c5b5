"""Nothing runs without an approval, and an approval is good for one run of what was shown."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from mayirun.chat import options
from mayirun.errors import Conflict, Refusal
from tests.support.model import CRASH, LENGTH, fence

MARK = "open('mark.txt', 'a').write('x')"


def marks(chat):
    path = chat.folder / "mark.txt"
    return path.read_text() if path.exists() else ""


def test_many_approvals_at_once_give_one_run(chat, model):
    model.say(fence(MARK), "Done.")
    chat.send()
    call = chat.current.repo.offered()
    assert marks(chat) == ""
    with ThreadPoolExecutor(8) as pool:
        tries = [
            pool.submit(chat.chat_service.approve, chat.current, call.id, chat.fingerprint(call))
            for _ in range(8)
        ]
    assert sorted(type(attempt.exception()).__name__ for attempt in tries) == ["Conflict"] * 7 + ["NoneType"]
    chat.settle()
    assert marks(chat) == "x"


def test_every_other_way_to_a_run_also_stops_at_a_card(chat, model):
    model.forever = "Done."
    model.say(["Let me", CRASH], fence(MARK))
    chat.send()
    chat.chat_service.retry(chat.current)
    chat.settle()
    assert marks(chat) == ""
    ran = chat.approve()
    for count, open_card in enumerate(
        [
            lambda: chat.chat_service.offer(chat.current, "python", MARK),
            lambda: chat.chat_service.offer_again(chat.current, ran.id),
            lambda: chat.chat_service.offer_again(chat.current, ran.id, with_network=True),
        ],
        start=1,
    ):
        open_card()
        assert (chat.settle().state, marks(chat)) == ("awaiting", "x" * count)
        chat.approve()
    chat.chat_service.offer_replay(chat.current)
    assert (chat.settle().state, marks(chat)) == ("awaiting", "xxxx")


def test_an_approval_is_bound_to_the_policy_that_was_shown(chat, model):
    model.say(fence(MARK))
    chat.send()
    call = chat.current.repo.offered()
    shown = chat.fingerprint(call)
    chat.chat_service.set_network(chat.current, True)
    with pytest.raises(Conflict, match="has changed"):
        chat.chat_service.approve(chat.current, call.id, shown)
    assert chat.current.repo.offered() == call


def test_a_later_call_cannot_jump_the_line_or_borrow_an_approval(chat, model):
    model.say(fence("print(1)") + "\n" + fence(MARK))
    chat.send()
    first, second = chat.calls
    with pytest.raises(Conflict, match="comes first"):
        chat.chat_service.approve(chat.current, second.id, chat.fingerprint(second))
    chat.approve()
    with pytest.raises(Conflict):
        chat.chat_service.approve(chat.current, second.id, chat.fingerprint(first))
    assert marks(chat) == ""


def test_cancel_tells_the_model_why(chat, model):
    model.say(fence(MARK), "Understood.")
    chat.send()
    assert chat.cancel("Do not write files.").state == "done"
    assert "cancelled" in model.told
    assert "Do not write files." in model.told
    assert (chat.calls[0].state, marks(chat)) == ("cancelled", "")


def test_an_edit_is_a_new_call_and_the_model_is_told(chat, model):
    model.say(fence(MARK), "Thanks.")
    chat.send()
    chat.approve(edited="x = 5\r\nprint(x + 1)\r\n")
    assert [(c.state, c.code) for c in chat.calls] == [("edited", MARK), ("finished", "x = 5\nprint(x + 1)")]
    assert "I edited your code" in model.told
    assert "print(x + 1)\n```\nOutput:\n6" in model.told
    assert marks(chat) == ""


def test_an_edit_with_hidden_characters_is_shown_before_it_runs(chat, model):
    model.say(fence("print(1)"))
    chat.send()
    chat.approve(edited=MARK + " # \u202e")
    assert (chat.current.repo.offered().form, marks(chat)) == ("edit", "")


def test_cut_off_code_runs_only_once_it_is_completed(chat, model):
    model.say(["```python\n" + MARK, LENGTH], "Done.")
    chat.send()
    for unchanged in (None, MARK):
        with pytest.raises(Refusal, match="cut off"):
            chat.approve(edited=unchanged)
    chat.approve(edited=MARK + "\nprint('whole')")
    assert marks(chat) == "x"


def test_writing_on_cancels_a_waiting_card(chat, model):
    model.say(fence(MARK), "Fine.")
    chat.send()
    chat.send("Never mind.")
    assert chat.calls[0].state == "cancelled"
    assert model.told == "I cancelled this code, so it was not run.\n\nNever mind."


def test_standing_approval_lasts_until_it_is_revoked(chat, model):
    model.say(fence("print(1)"), fence("print(2)"), "Done.", fence(MARK))
    chat.send()
    chat.approve(standing=True)
    assert [call.state for call in chat.calls] == ["finished", "finished"]
    options.revoke_standing_approval(chat.current)
    assert (chat.send().state, marks(chat)) == ("awaiting", "")


def test_standing_approval_ends_with_the_network_on_and_never_covers_an_install(chat, model):
    model.say(fence("print(1)"), fence("import no_such_module_here"), "Done.", fence(MARK))
    chat.send()
    chat.approve(standing=True)
    assert chat.current.repo.offered().package
    chat.cancel()
    chat.chat_service.set_network(chat.current, True)
    assert chat.send().state == "awaiting"
    with pytest.raises(Refusal, match="only in a sandbox"):
        chat.approve(standing=True)
    assert marks(chat) == ""


def test_nothing_is_approved_in_advance_without_a_sandbox(open_chat, model):
    model.say(fence("print(1)"), "Done.", fence(MARK))
    chat = open_chat()
    chat.send()
    chat.approve(standing=True)
    chat.close()
    chat = open_chat(sandbox="none")
    assert (chat.send().state, marks(chat)) == ("awaiting", "")
    assert "No sandbox" in chat.chat_service.gate.policy(chat.current.repo.info()).reach


def test_a_repeated_call_is_noticed_and_control_returns(chat, model):
    model.forever = fence("print(2**9)")
    chat.send()
    chat.approve(standing=True)
    assert [call.state for call in chat.calls] == ["finished", "skipped", "skipped"]
    assert model.prompt.count("same code as last time") == 1
    assert "keeps sending the same code" in chat.current.repo.turn().notice


def test_steps_are_capped(open_chat, model):
    chat = open_chat(max_steps=3)
    model.forever = lambda request: fence(f"print({len(request['messages'])})")
    chat.send()
    chat.approve(standing=True)
    assert [call.state for call in chat.calls] == ["finished"] * 3 + ["skipped"]
    assert "max_steps" in chat.current.repo.turn().notice


def test_calls_in_one_reply_are_capped(chat, model):
    model.say([fence(f"print({n})") for n in range(50)])
    chat.send()
    assert len(chat.calls) == 8
    assert "halted after 8 calls" in chat.last.notes[0].text


def test_code_that_never_ran_may_be_sent_again(chat, model):
    model.forever = fence(MARK)
    chat.send()
    assert chat.cancel("A slip; send it again.").state == "awaiting"


def test_editing_an_install_card_installs_nothing(chat, model):
    model.say(fence("import jsonn"), "Done.")
    chat.send()
    chat.approve()
    chat.approve(edited="import json")
    assert [(call.package, call.state) for call in chat.calls] == [
        ("", "failed"),
        ("jsonn", "edited"),
        ("", "finished"),
    ]
