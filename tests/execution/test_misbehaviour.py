"""Workers that break the protocol or die. The run fails with a reason, and the next one works."""

import pytest

from mayirun.execution import worker_task
from tests.execution.harness import MODES, notes, processes_in, text

PRELUDE = """
import json, os, time
channel = __request__.__self__
def raw(data):
    while data:
        data = data[os.write(channel._outgoing, data):]
def forge(**fields):
    raw(json.dumps({"run": channel.run, "id": 0, **fields}).encode() + b"\\n")
"""


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (r"raw(b'\xff\xfe garbage\n')", "not JSON"),
        (r"raw(b'[1]\n')", "not a message"),
        (r"raw(b'{\"run\": NaN}\n')", "not JSON"),
        (r"raw(b'{\"run\": ' + b'9' * 10**6 + b'}\n')", "not JSON"),
        (r"raw(b'\"' + b'\\\"' * 10**6 + b'\n')", "not JSON"),
        ("while True: raw(b'x' * 10**6)", "more than 8 MB"),
        (r"raw(b'[' * 10**5 + b']' * 10**5 + b'\n')", "nested too deeply"),
        ("forge(type='done', junk=[[]] * 10**6)", "too many values"),
        ("forge(type='done', ok=True, run=0)", "no current run"),
        ("forge(type='ready')", "unknown type"),
        ("forge(type='display', data={'text/plain': 5})", "valid `text/plain`"),
        ("forge(type='request', name='x', arguments=[])", "valid `arguments`"),
        ("while True: forge(type='request', name='big', arguments={})", "without reading the replies"),
        ("os.closerange(3, 99)", "closed its channel"),
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("os._exit(7)", "status 7"),
    ],
)
def test_a_broken_worker_is_ended_with_a_reason(chat, code, reason):
    outcome = chat.run(f"{PRELUDE}print('before')\n{code}\ntime.sleep(600)", serve=lambda *_: "x" * 5 * 10**6)
    assert outcome.state == "failed" and reason in notes(outcome) and "variables" in notes(outcome)
    assert text(outcome) == "before\n" and chat.worker == ""


@pytest.mark.parametrize("sandbox", MODES)
def test_a_crash_is_noticed_although_a_child_holds_the_pipes(new_chat, sandbox):
    chat = new_chat(sandbox)
    outcome = chat.run(
        "import ctypes, os\nif ctypes.CDLL(None).fork(): os.abort()\nctypes.CDLL(None).sleep(600)"
    )
    assert "SIGABRT" in notes(outcome) and not processes_in(chat.folder)
    assert chat.value("1") == "1"


def test_forged_fields_of_done_are_ignored(chat):
    fields = "ok=False, error=[1], missing='-r x', lacked={}, saved=['../x', '/etc/x', 5, 'a.png']"
    outcome = chat.run(f"{PRELUDE}forge(type='done', {fields}); time.sleep(600)")
    assert (outcome.outputs, outcome.missing_package, outcome.shown_files) == ((), "", ("a.png",))
    chat.executor.retire(chat.folder)


def test_a_forged_done_buys_no_unwatched_time(new_chat, monkeypatch):
    monkeypatch.setattr(worker_task, "GRACE", 0.1)
    chat = new_chat(run_timeout=0.5)
    chat.run(f"{PRELUDE}forge(type='done', ok=True)\nwhile True: pass")
    assert {process.status() for process in processes_in(chat.folder)} == {"stopped"}
    assert chat.run("1").state == "timed_out"


def test_a_fork_that_returns_does_not_become_a_second_worker(chat):
    outcome = chat.run("import os\nif child := os.fork(): os.waitpid(child, 0)\nprint(bool(child))\n'value'")
    assert (outcome.state, text(outcome), outcome.notes) == ("finished", "False\nTrue\n'value'", ())
    outcome = chat.run("if child := os.fork(): status = os.waitpid(child, 0)[1]\nelse: input()\nstatus >> 8")
    assert text(outcome, "value") == "1" and "EOFError" in text(outcome, "stderr")


def test_lone_surrogates_never_leave_the_executor(chat):
    seen = []
    code = r"""
        class Odd:
            def __repr__(self): return "\udc80"
        __request__("\ud800", {"\ud800": ["\udfff"]}), input("\ud800")
        Odd()
    """
    outcome = chat.run(
        code,
        serve=lambda *request: seen.append(request),
        on_report=lambda _, control: control.answer("\ud800"),
    )
    assert text(outcome) == "\ufffd" * 3 and seen == [("\ufffd", {"\ufffd": ["\ufffd"]})]
