"""Any sequence of runs, Undo, Redo, branches and restarts leaves what its surviving steps leave when run afresh."""

import random

import pytest

from tests.support.model import fence

START = """
import os
items, total, held = [], 0, {}
sql('CREATE TABLE log (n)')
def add(n):
    global total
    total = total * 2 + n
"""
STEPS = (
    "items.append({n})",
    "add({n})",
    "held['k{n}'] = items",
    "items = items[1:] + [total]",
    "v{m} = [len(items), {n}]",
    "globals().pop('v{m}', None)",
    "t.loc[0, 'x'] += {n}",
    "t = t.assign(c{m}=total)",
    "with open('f{m}', 'a') as file: file.write(str(total))",
    "os.path.exists('f{m}') and os.remove('f{m}')",
    "sql('INSERT INTO log VALUES (?)', [total + {n}])",
    "sql('DELETE FROM log WHERE n % 2 = {m}')",
    "items.append({n}); sql('UPDATE log SET n = n + 1'); 1 / 0",
)
SHOW = """
print(items, total, held, [value is items for value in held.values()], t.to_dict(), df.to_dict(), df is t)
print(globals().get('v0'), globals().get('v1'), sql('SELECT rowid, n FROM log'))
print({name: open(name).read() for name in sorted(os.listdir())})
"""


class History:
    """Keeps its own account of each branch: a list of the messages at which its surviving steps changed."""

    def __init__(self, chat, model):
        self.chat, self.model, self.other_branches = chat, model, []
        self.events, self.undos = [], []
        chat.attach("t.csv", b"x\n1\n2\n")
        self.run(START)

    @property
    def steps(self):
        return self.events[-1][1] if self.events else []

    def run(self, code, instead_of=None):
        self.model.say(fence(code), "Done.")
        if instead_of:
            self.chat.chat_service.regenerate(self.chat.current, instead_of)
            self.chat.settle()
        else:
            self.chat.send()
        call = self.chat.approve()
        self.events.append((call.message, [*self.steps, call], None))
        return call

    def undo(self, pick):
        if len(self.steps) > 1:
            before, at = self.steps, pick.randrange(1, len(self.steps))
            assert self.chat.undo(before[at].id) == []
            self.events.append((self.chat.last.id, before[:at], before))

    def redo(self, pick):
        if before := self.events[-1][2]:
            assert self.chat.redo(pick.choice(before[len(self.steps) :]).id) == []
            self.events.append((self.chat.last.id, before, None))

    def regenerate(self, pick, code):
        if len(self.steps) > 1:
            message = pick.choice(self.steps[1:]).message
            self.other_branches.append((self.chat.last.id, self.events))
            self.events = [event for event in self.events if event[0] < message]
            self.run(code, instead_of=message)

    def switch(self, pick):
        if self.other_branches:
            self.other_branches.append((self.chat.last.id, self.events))
            tip, self.events = self.other_branches.pop(pick.randrange(len(self.other_branches) - 1))
            self.chat.chat_service.switch(self.chat.current, tip)

    def shown(self):
        call = self.run(SHOW)
        assert call.state == "finished"
        return call.result.outputs


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_the_state_is_that_of_the_surviving_steps(open_chat, model, tmp_path, sandbox, seed):
    chat, pick = open_chat(sandbox=sandbox), random.Random(f"{sandbox} {seed}")
    if not chat.services.executor.sandbox.confined:
        pytest.skip(f"{sandbox} does not work here")
    history = History(chat, model)

    def code():
        return "\n".join(
            pick.choice(STEPS).format(n=pick.randrange(9), m=pick.randrange(2)) for _ in range(3)
        )

    actions = {
        lambda: history.run(code()): 8,
        lambda: history.undo(pick): 3,
        lambda: (history.undo(pick), history.redo(pick)): 2,
        lambda: history.redo(pick): 2,
        lambda: history.regenerate(pick, code()): 2,
        lambda: history.switch(pick): 3,
        chat.restart: 1,
    }
    for action in pick.choices(list(actions), list(actions.values()), k=40):
        action()
    afresh = History(open_chat(sandbox=sandbox, data_dir=tmp_path / "afresh"), model)
    for call in history.steps[1:]:
        afresh.run(call.code)
    assert history.shown() == afresh.shown()
