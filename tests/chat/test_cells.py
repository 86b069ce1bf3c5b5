"""The person's own code: Run is their approval, and it passes the gate like any other."""

import pytest

from mayirun.chat.cells import run_cell
from mayirun.chat.code_summary import telling_line
from mayirun.errors import Conflict, Refusal, TooLarge
from mayirun.store.owner import OWNER
from tests.support.driver import printed
from tests.support.model import fence


def shown_policy(chat):
    return chat.chat_service.gate.policy(chat.current.repo.create()).fingerprint


def press_run(chat, code, language="python", policy=None):
    run_cell(chat.current, chat.chat_service, language, code, policy or shown_policy(chat))
    chat.settle()
    return chat.calls[-1]


@pytest.mark.parametrize(
    ("language", "code"), [("python", "print(6 * 7)"), ("javascript", "console.log(42)")]
)
def test_run_is_the_approval_and_no_model_is_asked(chat, model, language, code):
    call = press_run(chat, code, language)
    assert (call.state, printed(call), model.requests) == ("finished", "42", [])
    (entry,) = chat.services.approvals.newest(OWNER, 5)
    assert (entry.code, entry.approver, entry.standing) == (code, "Owner", False)


def test_the_model_sees_the_code_and_its_result_with_the_next_message(chat, model):
    press_run(chat, "import math\nprint(math.factorial(9))")
    assert chat.current.repo.info().title == "print(math.factorial(9))"
    model.say("It is 9!.")
    chat.send("What is that?")
    assert all(words in model.prompt for words in ("math.factorial(9)", "362880", "What is that?"))
    press_run(chat, "print(2)")
    assert (len(model.requests), chat.current.repo.info().title) == (1, "print(math.factorial(9))")


def test_hidden_characters_need_a_card(chat, model):
    assert press_run(chat, "print('a\u202eb')").state == "waiting"
    assert (chat.approve().state, model.requests) == ("finished", [])


def test_a_saved_tool_needs_a_card(chat):
    press_run(chat, "async ({getTool}) => getTool('createTool')('twice', 'd', (x) => 2 * x)", "javascript")
    assert press_run(chat, "async ({getTool}) => getTool('twice')(4)", "javascript").state == "waiting"


def test_a_policy_that_changed_since_it_was_shown_needs_a_card(chat):
    before = shown_policy(chat)
    chat.chat_service.set_network(chat.current, True)
    assert press_run(chat, "print(1)", policy=before).state == "waiting"


def test_while_another_card_waits_both_do(chat, model):
    model.say(fence("print('theirs')"))
    chat.send()
    for _ in range(2):
        press_run(chat, "print('mine')")
    assert [call.state for call in chat.calls] == ["waiting", "waiting"]
    assert printed(chat.approve()) == "mine"
    assert chat.current.repo.offered().code == "print('theirs')"


@pytest.mark.parametrize(
    ("language", "code", "error", "words"),
    [
        ("python", " \n", Refusal, "Type some code"),
        ("ruby", "1", Refusal, "Choose Python or JavaScript"),
        ("python", "1" * 100_001, TooLarge, "run it in parts"),
    ],
    ids=["empty", "language", "long"],
)
def test_a_refusal_leaves_no_chat_behind(chat, language, code, error, words):
    with pytest.raises(error, match=words):
        run_cell(chat.current, chat.chat_service, language, code, "")
    assert chat.current.repo.find_info() is None


def test_what_the_gate_refuses_leaves_no_card_behind(chat):
    chat.current.files_busy = 1
    with pytest.raises(Conflict, match="try again in a moment"):
        press_run(chat, "print(1)")
    assert chat.calls == []


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("import os\nfrom a.b import c\n\n# Look\n%matplotlib inline\n  imports = 1\nx", "imports = 1"),
        ("/* One\n * two */\n// three\nconst a = 1;", "const a = 1;"),
        ("import os\nimport re", "import os"),
        ("x" * 61, "x" * 59 + "…"),
        ("", ""),
    ],
)
def test_the_telling_line(code, line):
    assert telling_line(code) == line
