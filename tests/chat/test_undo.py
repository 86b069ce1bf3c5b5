"""What a card says that its run did, and taking that back."""

import pytest

from mayirun.chat.undo import can_undo
from mayirun.errors import Conflict, Refusal
from mayirun.messages import Tool
from mayirun.userdata import table_images
from mayirun.workspace.restore import Restorer
from tests.support.driver import printed
from tests.support.model import fence
from tests.support.server import wait_for
from tests.support.wheels import make_wheel

TRIAL = b"id,dose\n" + b"".join(b"%d,%d\n" % (n, n % 7) for n in range(300))
KEEP = "sql('CREATE TABLE keep (n)')\nfor n in range(41): sql('INSERT INTO keep VALUES (?)', [n])"


def effects(call):
    return [(effect.text, effect.kind) for effect in call.result.effects]


def dump(chat):
    user_data = chat.chat_service.user_data
    reader = user_data.reader(chat.current.owner)
    try:
        made = reader.query("SELECT type, name, sql FROM sqlite_master ORDER BY name").rows
        tables = [name for kind, name, _ in made if kind == "table"]
        return made, [reader.query(f'SELECT * FROM "{name}"').rows for name in tables]
    finally:
        reader.close()


def test_a_destructive_run_is_described_undone_and_redone_whole(chat, model, run):
    chat.attach("trial.csv", TRIAL)
    chat.attach("notes.md", b"mine")
    run(KEEP)
    call = run(
        "import os\ntrial.drop(trial.index[10:], inplace=True)\nsql('DELETE FROM keep')\nos.remove('notes.md')"
    )
    assert effects(call) == [
        ("`df` went from 300 to 10 rows", "loss"),
        ("`trial` went from 300 to 10 rows", "loss"),
        ("table `keep`: 41 rows deleted", "loss"),
    ]
    assert all(fact in model.told for fact in ("from 300 to 10 rows", "41 rows deleted", "deleted notes.md"))

    look = "import os\nprint(len(trial), df is trial, len(sql('SELECT * FROM keep')), os.path.exists('notes.md'))"
    for _ in range(2):
        assert chat.undo(call.id) == []
        assert printed(run(look)) == "300 True 41 True"
        assert chat.redo(call.id) == []
        assert printed(run(look)) == "10 True 0 False"
    assert "Redo brought back" in model.prompt


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("t['a'] *= 2", ("`t` changed in the column `a`", "change")),
        ("t.loc[0, 'b'] = 'z'", ("`t` changed in the column `b`", "change")),
        (
            "t = t.drop(columns='b').assign(c=1)",
            ("`t` lost the column `b`, and gained the column `c`", "loss"),
        ),
        ("t = None", ("`t` was replaced: DataFrame of 2 rows × 2 columns became NoneType", "loss")),
        ("del items", ("`items` (3 items) was deleted", "loss")),
        ("grow()", ("`items` went from 3 to 4 items", "change")),
        ("rate *= 2", ("`rate` went from 17 to 34", "change")),
        ("globals()['ra' + 'te'] = 1", ("`rate` went from 17 to 1", "change")),
        ("total = sum(items)", ("New: `total`", "new")),
    ],
)
def test_changes_to_variables_are_put_into_words(run, code, said):
    run("import pandas\nt = pandas.DataFrame({'a': [1, 2], 'b': list('xy')})\nitems, rate = [1, 2, 3], 17")
    run("def grow(): items.append(0)")
    assert effects(run(code)) == [said]


def test_a_run_that_only_reads_says_nothing(chat, run):
    chat.attach("trial.csv", TRIAL)
    assert not run("print(df.describe())").result.has_effects
    run(
        f"{KEEP}\ngroups = df.groupby('dose')\nseen = {{'a', 'b'}}\nfig, ax = plt.subplots()\ndef f(): return len(seen)"
    )
    look = "import math\nprint(groups.mean(), df.T.shape, f(), ax.get_title(), sql('SELECT * FROM keep'), math.pi)"
    assert effects(run(look)) == []
    chat.restart()
    call = run(look + "\nsql('UPDATE keep SET n = n')")
    assert (call.state, call.result.has_effects, call.result.notes) == ("finished", False, ())


def test_ten_runs_go_back_one_by_one_and_forward_as_they_were_undone(chat, run):
    run("seen = []")
    calls = [run(f"seen.append({n})") for n in range(10)]
    for call in reversed(calls[5:]):
        chat.undo(call.id)
    chat.undo(calls[0].id)
    chat.redo(calls[0].id)
    assert printed(run("print(seen)")) == "[0, 1, 2, 3, 4]"
    chat.redo(calls[7].id)
    assert printed(run("print(seen)")) == "[0, 1, 2, 3, 4, 5, 6, 7]"
    with pytest.raises(Conflict, match="nothing left to redo"):
        chat.redo(calls[7].id)


def test_redo_asks_before_it_takes_back_later_work(chat, run):
    first = run("x = 1")
    chat.undo(first.id)
    second = run("y = 2")
    warnings = chat.redo(first.id)
    assert warnings == ["1 later run will be undone."]
    assert chat.redo(first.id, accepted=warnings) == []
    assert printed(run("print(x, 'y' in dir())")) == "1 False"
    assert chat.current.repo.call(second.id).result.undone


SCHEMA = """
CREATE TABLE parent (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, twice AS (id * 2));
CREATE TABLE child (parent REFERENCES parent ON DELETE CASCADE, data);
CREATE TABLE "Odd Name" (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE log (what);
CREATE INDEX by_parent ON child (parent);
CREATE TRIGGER logged AFTER INSERT ON parent BEGIN INSERT INTO log VALUES (new.name); END;
CREATE VIEW names AS SELECT name FROM parent;
INSERT INTO parent (name) VALUES ('a'), ('b'), ('c');
DELETE FROM parent WHERE name = 'c';
INSERT INTO child VALUES (1, x'00ff'), (1, 9007199254740993), (2, 1e999), (2, 0.1), (2, NULL), (2, '雪');
INSERT INTO "Odd Name" VALUES ('k', 1), ('j', 2);
"""


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("PRAGMA foreign_keys = ON; DELETE FROM parent WHERE id = 1", "table `child`: 2 rows deleted"),
        ("INSERT INTO parent (name) VALUES ('d')", "table `log`: 1 row added"),
        ('UPDATE "Odd Name" SET value = 5 WHERE value = 2', "table `odd name`: 1 row changed"),
        ("ALTER TABLE parent RENAME TO elder", "table `parent`: dropped, with 2 rows"),
        ("ALTER TABLE child DROP COLUMN data", "table `child`: columns changed"),
        ("DROP INDEX by_parent; DROP VIEW names", "view `names`: dropped"),
        ("CREATE TABLE copy AS SELECT * FROM child", "table `copy`: created, with 6 rows"),
    ],
)
def test_the_database_goes_back_exactly(chat, run, query, said):
    assert run(f"sql({SCHEMA!r})").state == "finished"
    before = dump(chat)
    call = run(f"sql({query!r})")
    after = dump(chat)
    assert said in dict(effects(call))
    assert (chat.undo(call.id), dump(chat)) == ([], before)
    assert (chat.redo(call.id), dump(chat)) == ([], after)


def test_another_chats_later_write_is_named_first_and_kept(chat, run):
    run("sql('CREATE TABLE a (n); CREATE TABLE b (n)')")
    call, own = run("sql('INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)')"), chat.current.id
    chat.switch("chat000000000002")
    run("sql('INSERT INTO a VALUES (2)')")
    chat.switch(own)
    warnings = chat.undo(call.id)
    assert warnings == ["The table `a` stays as it is, since it has been changed elsewhere."]
    assert dump(chat)[1] == [[[1], [2]], [[1]]]
    chat.undo(call.id, accepted=warnings)
    assert dump(chat)[1] == [[[1], [2]], []]
    assert warnings[0] in chat.last.notes[0].text


def test_a_table_that_another_chat_wrote_to_during_the_run_is_not_put_back(chat, model, run):
    run("sql('CREATE TABLE a (n)')")
    model.say(fence("sql('INSERT INTO a VALUES (1)')\ninput()"))
    chat.send()
    call, own = chat.start(), chat.current
    wait_for(lambda: own.step.progress.prompt is not None)
    chat.switch("chat000000000002")
    run("sql('INSERT INTO a VALUES (2)')")
    chat.switch(own.id)
    model.say("Done.")
    chat.chat_service.answer_input(own, call.id, "")
    chat.settle()
    warnings = chat.undo(call.id)
    assert warnings == ["The table `a` stays as it is: another chat wrote to it at the same time."]
    chat.undo(call.id, accepted=warnings)
    assert dump(chat)[1] == [[[1], [2]]]


def test_a_table_past_the_limit_is_named(chat, run, monkeypatch):
    monkeypatch.setattr(table_images, "MAX_ROWS", 40)
    call = run(KEEP)
    assert (
        call.state == "finished"
        and "`keep` stays as it is: it has more than 40 rows" in chat.undo(call.id)[0]
    )


def test_tools_go_back_unless_they_were_edited_since(chat, run):
    def code(name):
        return getattr(library.tools(owner).get(name), "code", None)

    library, owner = chat.chat_service.user_data.library, chat.current.owner
    library.save(owner, [Tool(name, "", "() => 1") for name in ("old", "gone")])
    steps = "".join(
        f"await getTool('createTool')('{name}', '', () => 2);" for name in ("old", "new", "edited")
    )
    call = run(f"async ({{getTool}}) => {{ {steps} await getTool('deleteTool')('gone'); }}", "run-js")
    assert effects(call)[:2] == [("tool `gone`: deleted", "loss"), ("tool `old`: replaced", "change")]
    library.save(owner, [Tool("edited", "", "() => 3")])
    warnings = chat.undo(call.id)
    assert "`edited` stays" in warnings[0]
    chat.undo(call.id, accepted=warnings)
    assert list(map(code, ("old", "gone", "new", "edited"))) == ["() => 1", "() => 1", None, "() => 3"]


def test_what_was_sent_and_what_could_not_be_saved_are_named_first(chat, run):
    chat.chat_service.set_network(chat.current, True)
    run("numbers = (n for n in range(9))")
    call = run("first = next(numbers)")
    warnings = chat.undo(call.id)
    assert warnings == [
        "What the run sent over the network cannot be taken back.",
        "`numbers` could not be saved, and cannot be put back.",
    ]
    chat.undo(call.id, accepted=warnings)
    assert printed(run("print(next(numbers), 'first' in dir())")) == "1 False"


def test_a_file_left_open_cannot_write_after_its_run_is_undone(chat, run):
    chat.attach("log.md", b"one")
    call = run("file = open('log.md', 'a')\nfile.write('two')")
    chat.undo(call.id)
    assert printed(run("print(open('log.md').read())")) == "one"


def test_an_undo_that_was_cut_off_is_finished_at_the_next_start(chat, run, monkeypatch):
    run(f"{KEEP}\nimport os\nfor n in range(30): open(f'f{{n}}', 'w').close()")
    call = run("for name in os.listdir(): os.remove(name)\nsql('DELETE FROM keep')\nn = 0")
    create = Restorer._create

    def crash(self, folder, name, item):
        create(self, folder, name, item)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Restorer, "_create", crash)
        chat.undo(call.id)
    assert len(list(chat.folder.iterdir())) == 1
    chat.restart()
    assert "It has finished that now" in chat.last.notes[0].text
    assert printed(run("print(len(os.listdir()), len(sql('SELECT * FROM keep')), n)")) == "30 41 29"


def test_an_undo_that_is_refused_changes_nothing(chat, run):
    chat.attach("a.md", b"precious")
    first = run("import os\nos.remove('a.md')\nx = 1")
    run(f"{KEEP}\nx = 2")
    blobs = chat.services.data.records(chat.current.owner, chat.current.id) / "snapshots/blobs"
    next(path for path in blobs.iterdir() if path.read_bytes() == b"precious").write_bytes(b"spoilt")
    with pytest.raises(Refusal, match="damaged"):
        chat.undo(first.id)
    assert not any(call.result.undone for call in chat.calls)
    assert printed(run("print(x, len(sql('SELECT * FROM keep')))")) == "2 41"


def test_past_the_limit_the_oldest_go_first_and_no_run_fails(open_chat, model):
    chat, calls = open_chat(disk_limit=1), []
    for code in [
        "import os",
        *["data = os.urandom(600_000)"] * 6,
        "huge = os.urandom(3_000_000)",
        "print(len(huge))",
    ]:
        model.say(fence(code), "Done.")
        chat.send()
        calls.append(chat.approve())
    snapshots = chat.chat_service.files.snapshots(chat.current)
    assert {call.state for call in calls} == {"finished"} and snapshots.size() <= 2 << 20
    assert [can_undo(call.result, snapshots) for call in (calls[2], calls[6])] == [False, True]
    with pytest.raises(Refusal, match="disk_limit"):
        chat.undo(calls[2].id)


def test_undo_restores_the_folder_keeps_later_uploads_and_tells_the_model(chat, model, run):
    chat.attach("a.md", b"one\n")
    chat.attach("b.md", b"two\n")
    call = run("import os\nos.remove('a.md')\nprint('more', file=open('b.md', 'a'), flush=True)")
    assert [(change.kind, change.path) for change in call.result.changes] == [
        ("deleted", "a.md"),
        ("changed", "b.md"),
    ]
    assert "+more" in call.result.changes[1].diff
    assert "deleted a.md" in model.told
    later = run("open('c.md', 'w').close()")
    chat.attach("d.md", b"mine\n")
    run("os.remove('d.md')")

    chat.undo(call.id)
    assert {p.name: p.read_text() for p in chat.folder.iterdir()} == {
        "a.md": "one\n",
        "b.md": "two\n",
        "d.md": "mine\n",
    }
    assert chat.current.repo.call(later.id).result.undone
    with pytest.raises(Conflict):
        chat.undo(call.id)
    assert printed(run("print(open('a.md').read())")) == "one"
    assert "Undo took back 3 runs (deleted d.md; created c.md; deleted a.md; changed b.md)" in model.prompt


def test_undo_keeps_a_file_that_was_attached_again_under_the_same_name(chat, model, run):
    chat.attach("a.md", b"first\n")
    call = run("import os; os.remove('a.md')")
    chat.attach("a.md", b"second\n")
    chat.undo(call.id)
    assert sorted(path.read_text() for path in chat.folder.iterdir()) == ["first\n", "second\n"]


def test_one_card_offers_all_that_is_missing_and_a_failed_attempt_is_rolled_back(chat, model, run, wheels):
    for name in ("kiln", "clay", "glaze"):
        make_wheel(wheels, name, "1.0")
    run("x = 100\nsql('CREATE TABLE log (n)')")
    change = "x *= 1.1\nsql('INSERT INTO log VALUES (1)')\nprint('x', file=open('log', 'a'), flush=True)"
    first = run(f"{change}\nimport kiln\nfrom clay import version\ndef late(): import glaze\nlate()")
    assert (first.result.has_effects, chat.current.repo.offered().package) == (False, "kiln clay")
    assert chat.approve().result.has_effects and chat.current.repo.offered().package == "glaze"
    assert chat.approve().state == "finished" and "rolled back" in model.told
    assert printed(run("print(round(x), len(sql('SELECT * FROM log')), open('log').read())")) == "110 1 x"


def test_an_import_that_the_code_guards_or_provides_is_not_held_against_it(run):
    guarded = "try:\n    import kiln\nexcept ImportError:\n    pass"
    assert (
        printed(run(f"{guarded}\nprint('n = 4', file=open('mine.py', 'w'), flush=True)\nimport mine\nmine.n"))
        == "4"
    )


def regenerate(chat, model, message, code):
    model.say(fence(code), "Done.")
    chat.chat_service.regenerate(chat.current, message)
    chat.settle()


def test_a_new_branch_is_told_what_had_to_stay(chat, model, run):
    run("import sqlite3\ndb = sqlite3.connect(':memory:')\ndef make(): db.execute('CREATE TABLE t (n)')")
    assert run("x = 1  # not db").result.lasting == ()
    regenerate(chat, model, run("make()").message, "print(1)")
    assert "`db` could not be saved, and cannot be put back" in model.prompt


def test_a_branch_from_before_an_undo_says_that_the_run_is_back(chat, model, run):
    call = run("x = 1")
    answer = chat.last.id
    chat.undo(call.id)
    regenerate(chat, model, answer, "print(x)")
    assert "in effect on this one" in model.prompt and printed(chat.approve()) == "1"


def test_undo_takes_back_a_later_restart_but_not_an_earlier_one(chat, run):
    run("x = 1")
    second = run("x = 2")
    chat.chat_service.variables.restart(chat.current)
    chat.undo(run("y = 3").id)
    assert printed(run("print('x' in dir())")) == "False"
    chat.undo(second.id)
    assert printed(run("print(x)")) == "1"


def test_a_list_in_a_tables_cell_and_one_that_cannot_be_saved_are_watched_too(chat, run):
    run("import pandas, re\nt = pandas.DataFrame({'tags': [['a']]})\nfirst = t.tags[0]")
    run("hits = list(re.finditer('', 'ab'))")
    call = run("first.append('z')")
    assert "`t` changed in the column `tags`" in dict(effects(call))
    chat.undo(call.id)
    assert printed(run("print(t.tags[0])")) == "['a']"
    assert effects(run("del hits[1:]")) == [("`hits` went from 3 to 1 item", "loss")]


def test_a_package_that_the_code_names_is_offered_in_place_of_its_modules(chat, run):
    run("!pip install py-kiln\nimport kilnlib")
    assert chat.current.repo.offered().package == "py-kiln"
