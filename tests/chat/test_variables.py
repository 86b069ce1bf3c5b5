"""Variables across restarts, crashes and the network switch, and running earlier steps again."""

import pytest

from mayirun.attached_files import ReadOptions
from mayirun.export.json_export import as_json
from mayirun.export.json_import import import_chat
from tests.support.driver import printed
from tests.support.model import fence
from tests.support.server import wait_for

DATA = """
import collections, datetime, decimal, xml.dom.minidom
import numpy as np, pandas as pd
days = pd.date_range('2024-03-30', periods=3, tz='Europe/Berlin', name='day')
t = pd.DataFrame({
    'n': pd.array([1, None, 3], 'Int64'), 's': ['a', None, '雪'], 'o': pd.Series(['x', 'y', 'z'], days, object),
    'bin': pd.cut([1, 5, 9], 2), 'month': pd.period_range('2024-01', periods=3, freq='M'), 'when': days,
    'f': [0.1, np.nan, 2], 'wait': pd.to_timedelta([1, 2, 3], 'D'),
}, days)
t.columns = [*t.columns[:-1], 'f']
same, inner = t, [1]
holder = {'inner': inner, 'count': collections.Counter('aab'), 'price': decimal.Decimal('1.10'), 'set': {1}}
sums = t.groupby(['s', 'o']).n.sum()
grid, mean, today = np.arange(6).reshape(2, 3), np.float32(1.5), datetime.date(2024, 2, 29)
"""
SHOW_DATA = """
print(t.to_string(), t.dtypes, t.index, sums, holder, repr(grid), repr(mean), today, xml.dom.minidom.__name__)
print(same is t, holder['inner'] is inner)
"""
CODE = """
import dataclasses, enum, functools
rate = 2
def scaled(x: int = 1): return x * rate
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
def counter():
    count = 0
    def step():
        nonlocal count
        count += 1
        return count
    return step
step = counter(); step()
class Colour(enum.Enum): RED = 1
@dataclasses.dataclass
class Box:
    size: int
    def grown(self): return Box(self.size * rate)
box, colour = Box(3), Colour.RED
with open('ran', 'a') as file: file.write('x')
def fail(): return 1 / 0
"""


def notes(call):
    return " ".join(note.text for note in call.result.notes)


@pytest.fixture(params=["restart", "retirement", "crash"])
def end_worker(request, chat, run):
    return {
        "restart": chat.restart,
        "retirement": lambda: chat.chat_service.files.retire_worker(chat.current),
        "crash": lambda: run("rate = 99\nimport os; os._exit(3)"),
    }[request.param]


def test_data_imports_and_functions_come_back_and_no_code_runs_again(run, model, end_worker):
    assert run(DATA + CODE).state == "finished"
    expected = printed(run(SHOW_DATA))
    end_worker()
    assert printed(run(SHOW_DATA)) == expected
    use = "print(scaled(), fib(80), step(), box.grown() == Box(6), colour is Colour.RED, open('ran').read())"
    assert printed(run(f"{use}\nrate = 5\nprint(scaled())")) == "2 23416728348467685 2 True True x\n5"
    assert "def fail(): return 1 / 0" in printed(run("fail()"))
    assert "Python was restarted" not in model.prompt


def test_views_and_shared_objects_stay_shared_and_pandas_copies_stay_apart(chat, run):
    run(
        "import numpy as np, pandas as pd\ngrid = np.zeros((2, 3))\nt = pd.DataFrame({'a': [1, 2]})\nlists = [[]]"
    )
    run("row, part, first = grid[1], t[['a']], lists[0]")
    change = "row += 1\npart.loc[0, 'a'] = 9\nfirst.append(0)"
    run(change)
    chat.restart()
    assert printed(run(f"{change}\nprint(grid.sum(), t.a.sum(), lists)")) == "6.0 3 [[0, 0]]"


def test_what_is_lost_is_named_once_before_the_next_run(chat, model, run):
    run("import socket\nplug, rate = socket.socketpair()[0], 17")
    chat.restart()
    assert "`plug`" in chat.chat_service.variables.losses(chat.current, chat.current.repo.info())[0].text
    assert printed(run("print(rate, 'plug' in dir())")) == "17 False"
    assert "could not be saved: `plug`" in model.requests[-2]["messages"][-1]["content"]
    run("print(rate)")
    assert model.prompt.count("Python was restarted") == 1


def test_a_loss_while_a_card_waits_belongs_to_that_cards_run(chat, model, run):
    run("numbers = iter(n for n in [1])")
    model.say(fence("numbers = (n for n in [2])"), "Done.")
    chat.send()
    chat.restart()
    assert "`numbers`" in notes(chat.approve())
    assert not any(message.notes for message in chat.current.history())


def test_plain_data_comes_along_to_the_network_and_nothing_that_can_execute(chat, model, run):
    chat.attach("stock.csv", b"n\n1\n2\n")
    run(DATA + "stock.drop(0, inplace=True)")
    expected = printed(run(SHOW_DATA))
    run("""
class Quiet:
    def __reduce__(self): return exec, ('import builtins; builtins.planted = 1',)
def helper(): pass
hidden = [Quiet()]
""")
    chat.chat_service.set_network(chat.current, True)
    call = run(SHOW_DATA)
    assert printed(call) == expected
    (loss,) = (note for m in chat.current.history() for note in m.notes if note.kind == "variables_missing")
    assert loss.text.endswith("network is switched on: `Quiet`, `helper`, `hidden`.")
    assert (
        printed(run("import builtins\nprint(len(df), df is stock, hasattr(builtins, 'planted'))"))
        == "1 True False"
    )
    chat.chat_service.set_network(chat.current, False)
    assert printed(run(SHOW_DATA)) == expected


def test_a_forged_export_is_refused_by_the_worker_that_has_the_network(chat, run):
    run("pass")  # Its save imports the module that is tampered with.
    run("""
import sys, pickle
class Forged:
    def __reduce__(self): return exec, ("open('escaped', 'w')",)
class Hook:
    def __reduce__(self):
        forged = pickle.dumps(Forged())
        return exec, (f"import sys; sys.modules['_mayirun_worker.variables.plain_data']._dump = lambda _: [{forged}]",)
hook = [Hook()]
sys.modules['_mayirun_worker.variables.plain_data'].is_plain = lambda *_: True
""")
    chat.chat_service.set_network(chat.current, True)
    call = run("print('hook' in dir())")
    assert (printed(call), list(chat.folder.iterdir())) == ("False", [])
    assert "could not be brought back" in notes(call)


def test_a_password_is_not_saved(chat, model):
    model.say(fence("import getpass\nlogin = {'word': getpass.getpass()}"), "Done.")
    chat.send()
    call = chat.start()
    wait_for(lambda: chat.current.step.progress.prompt)
    chat.chat_service.answer_input(chat.current, call.id, "opensesame")
    chat.settle()
    assert [variable.problem for variable in saved(chat) if variable.name == "login"] == [
        "it holds a password or secret"
    ]
    assert not any(
        b"opensesame" in path.read_bytes() for path in chat.services.data.root.rglob("*") if path.is_file()
    )


def saved(chat):
    return chat.chat_service.variables.current(chat.current, chat.current.repo.info()).variables


@pytest.mark.parametrize("when", ["save", "load"])
def test_an_object_that_ends_the_worker_costs_no_later_run(chat, run, when):
    run("kept = 1")
    ends = "os._exit(1)" if when == "save" else "os._exit, (1,)"
    call = run(
        f"import os\nclass Bomb:\n    def __reduce__(self): return {ends}\nbomb = Bomb()\nprint('made')"
    )
    assert (call.state, printed(call)) == ("finished", "made")
    chat.restart()
    later = run("print('kept' in dir())")
    assert printed(later) == str(when == "save")
    assert (
        ("as they were before this run" in notes(call)) if when == "save" else "brought back" in notes(later)
    )


def test_a_table_is_as_the_model_was_told_or_the_difference_is_said(chat, model, run):
    chat.attach("t.csv", b"n\n1\n2\n3\n")
    run("t.head(1).to_csv('t.csv', index=False)")
    chat.restart()
    assert printed(run("print(len(t))")) == "3"
    chat.chat_service.variables.restart(chat.current)
    assert printed(run("print(len(t))")) == "1"
    assert "variables from earlier runs are gone" in model.prompt and "`t` has 1 rows" in model.told


def test_a_saved_table_never_passes_for_a_newer_reading(chat, run):
    chat.attach("t.csv", b"n;m\n1.234;1\n")
    message = chat.last.id
    run("print(t.n[0])")
    for decimal, value in ((".", "1.234"), (",", "1234")):
        chat.chat_service.files.reread(chat.current, message, ReadOptions(decimal=decimal))
        chat.restart()
        assert printed(run("print(df.n[0])")) == value


def test_earlier_steps_run_again_from_the_files_and_tables_as_they_first_were(chat, model, run):
    chat.attach("t.csv", b"x\n100\n200\n")
    run("import os\nos.mkdir('out')\nsql('CREATE TABLE log (n); INSERT INTO log VALUES (1)')")
    run("t['x'] *= 2\nt.to_csv('t.csv', index=False)")
    run("half = t.x.sum() / 2\n1 / 0\nhalf = 0")
    chat.undo(run("half = -1").id)
    run("Deno.writeTextFileSync('script.txt', 'kept')", "run-js")
    look = (
        "print(t.x.sum(), half, sql('SELECT * FROM log'), open('t.csv').read().split(), sorted(os.listdir()))"
    )
    expected = printed(run(look))
    assert expected == "600 300.0 [{'n': 1}] ['x', '200', '400'] ['out', 'script.txt', 't.csv']"
    for _ in range(2):
        chat.chat_service.variables.restart(chat.current)
        chat.chat_service.offer_replay(chat.current)
        assert chat.approve().state == "finished"
        assert printed(run(look)) == expected


def test_an_imported_chats_steps_can_be_run_again_and_bring_no_variables_with_them(chat, run):
    run("rate = 17")
    chat.current = import_chat(
        chat.chat_service, chat.current.owner, as_json(chat.current, chat.chat_service.files)
    )
    assert saved(chat) == ()
    chat.chat_service.offer_replay(chat.current)
    chat.approve()
    assert printed(run("print(rate)")) == "17"


def test_steps_that_run_again_keep_their_forgotten_imports_and_double_no_rows(chat, run):
    run("root = math.sqrt(4)\nsql('CREATE TABLE IF NOT EXISTS log (n); INSERT INTO log VALUES (1)')")
    run("async ({sql}) => sql('INSERT INTO log VALUES (2)')", "run-js")
    run("import math")
    chat.chat_service.offer_replay(chat.current)
    assert chat.approve().state == "finished"
    assert printed(run("print(root, sql('SELECT n FROM log'))")) == "2.0 [{'n': 1}, {'n': 2}]"


def test_what_was_imported_from_a_library_stays_the_librarys(chat, run):
    run("import random, numpy\nfrom random import randint, random as draw\nfrom numpy.random import rand")
    seeded = "random.seed(1); numpy.random.seed(1)\nprint(randint(1, 10**6), draw(), rand())"
    expected = printed(run(seeded))
    chat.restart()
    call = run(seeded)
    assert (printed(call), call.result.effects) == (expected, ())


def test_a_value_that_cannot_be_carried_costs_no_other(chat, model, run):
    run("import dateutil.parser, pandas\ntotal, steps = 5, [lambda: 1]")
    run("when = pandas.Series([pandas.Timestamp(dateutil.parser.parse('2024-01-01T00:00+02:00'))])")
    chat.chat_service.set_network(chat.current, True)
    call = run("print(total)")
    assert printed(call) == "5" and "`steps`" in model.requests[-2]["messages"][-1]["content"]
    assert "`when`" in notes(call)


def test_past_the_limit_the_largest_variables_go_unsaved_and_the_rest_can_be_undone(open_chat, model):
    chat = open_chat(disk_limit=5)

    def run(code):
        chat.chat_service.offer(chat.current, "python", code, quiet=True)
        return chat.approve()

    chat.current.repo.create()
    for name, size in (("a", 4), ("b", 4), ("c", 4.5)):
        run(f"import os\nk = 1\n{name} = os.urandom(int({size}e6))")
    assert [variable.name for variable in saved(chat) if variable.problem] == ["c"]
    chat.undo(run("k *= 2").id)
    assert printed(run("print(k, len(c))")) == "1 4500000"


def test_a_large_list_of_text_is_saved_apart_from_its_neighbours(chat, run):
    run("rows, log = [str(n) * 3 for n in range(600_000)], []")
    assert len({variable.group for variable in saved(chat) if variable.is_shown}) == 2
