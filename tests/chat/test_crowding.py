from mayirun.execution import pool
from tests.execution.harness import notes
from tests.support.model import fence
from tests.support.server import wait_for


def test_a_run_that_only_waits_for_input_gives_way(open_chat, model, monkeypatch):
    monkeypatch.setattr(pool, "UNANSWERED", 0.1)
    chat = open_chat(max_workers=1)
    model.say(fence("input('Well? ')"), fence("print(6 * 7)"))
    model.forever = "Done."
    chat.send()
    idle, call = chat.current, chat.start()
    wait_for(lambda: idle.step.progress.prompt)
    chat.switch("chat000000000002")
    chat.send()
    assert chat.approve().result.outputs[0].text == "42\n"
    assert "another run needed its place" in wait_for(lambda: notes(idle.repo.call(call.id).result))
