"""Named secrets and typed passwords: who gets them, and where they never appear."""

import base64
import json
import zipfile

import pytest

from mayirun.backup.create import write_backup
from mayirun.chat.cells import run_cell
from mayirun.errors import Conflict, Refusal
from mayirun.export.json_export import as_json
from mayirun.export.markdown import as_markdown
from mayirun.export.notebook import as_notebook
from mayirun.store.owner import OWNER
from tests.support.driver import printed
from tests.support.model import fence
from tests.support.server import wait_for

VALUE = "sk_live/9 Zq"
READ = "import os; key = os.environ['API_KEY']\n"


@pytest.fixture
def secrets(chat):
    secrets = chat.chat_service.files.secrets
    secrets.save(OWNER, "API_KEY", VALUE)
    secrets.save(OWNER, "OTHER_KEY", "other-value")
    return secrets


def test_a_run_gets_only_what_its_card_names(chat, run, secrets):
    listed = "print([name for name in os.environ if name.endswith('_KEY')])"
    call = run(f"{READ}print(key[::-1])\n{listed}")
    assert printed(call) == f"{VALUE[::-1]}\n['API_KEY']" and call.policy.endswith("secret API_KEY")
    assert printed(run(listed)) == "[]"
    script = "console.log(Deno.env.get('API_KEY').length, Deno.env.get('OTHER' + '_KEY'))"
    assert printed(run(script, "run-js")) == f"{len(VALUE)} undefined"


def test_a_secret_always_needs_its_card(chat, model, secrets):
    model.say(fence("print(1)"), fence(READ), "Done.")
    chat.send()
    chat.approve(standing=True, edited=READ + "# edited")
    assert chat.current.repo.offered().form == "edit"
    chat.approve()
    assert chat.current.repo.offered().code == READ.strip()
    chat.cancel()
    policy = chat.chat_service.gate.policy(chat.current.repo.info())
    run_cell(chat.current, chat.chat_service, "python", READ, policy.fingerprint)
    assert chat.settle().state == "awaiting"


def test_an_approval_does_not_cover_a_secret_that_was_kept_after_the_card_was_shown(chat, model):
    model.say(fence(READ))
    chat.send()
    shown = chat.fingerprint(call := chat.current.repo.offered())
    chat.chat_service.files.secrets.save(OWNER, "API_KEY", VALUE)
    with pytest.raises(Conflict):
        chat.chat_service.approve(chat.current, call.id, shown)


def test_the_value_is_nowhere_but_in_what_code_wrote(chat, model, run, secrets, tmp_path):
    model.say("Noted.")
    chat.send(f"My API_KEY is {VALUE}.")
    assert 'os.environ["API_KEY"]' in model.told
    code = """import sys, time, urllib.parse
from IPython.display import HTML
for half in (key[:5], key[5:]): print(half, end="", flush=True); time.sleep(0.1)
print("x" * 20_000)
display(pd.DataFrame({"k": [key]}), HTML(f"<style></style>{key}"))
open("kept.txt", "w").write(key)
raise OSError("https://example.test/?key=" + urllib.parse.quote(key))"""
    call = run(READ + code)
    assert call.result.log_size and "?key=(hidden)" in printed(call) and "Zq" not in repr(call)
    record = chat.chat_service.files.record(chat.current, call.id)
    kept = [path.read_bytes() for path in record.iterdir()]
    assert len(kept) == 3
    files = chat.chat_service.files
    exports = [as_markdown(chat.current, files), as_notebook(chat.current, chat.chat_service)]
    exported = json.loads(as_json(chat.current, files))
    assert exported["left_out"] == ["kept.txt (it holds a secret)"] and not exported["files"]
    outputs = exported["messages"][-2]["calls"][0]["result"]["outputs"]
    exports += [base64.b64decode(output.pop("content")) for output in outputs if "content" in output]
    for text in (*kept, *exports, json.dumps([exported, model.requests]).encode()):
        assert b"9 Zq" not in text and b"9%20Zq" not in text
    variables = chat.chat_service.variables.current(chat.current, chat.current.repo.info())
    assert [(each.preview, bool(each.problem)) for each in variables.variables if each.name == "key"] == [
        ("", True)
    ]
    write_backup(chat.services.data, tmp_path / "all.zip")
    assert not [name for name in zipfile.ZipFile(tmp_path / "all.zip").namelist() if "secret" in name]


def test_it_is_masked_where_pandas_cuts_it_and_plotly_escapes_it(chat, run, secrets):
    code = """import plotly.express as px
print(pd.Series(["x" * 37 + key * 2]))
px.bar(y=[1], labels={"y": key})"""
    call = run(READ + code)
    figure = chat.chat_service.files.record(chat.current, call.id) / call.result.outputs[-1].file
    assert "sk_live" not in printed(call) + figure.read_text()


def test_a_typed_password_is_masked_in_its_run_and_in_later_ones(chat, model, run):
    code = "import getpass; word = getpass.getpass()\nraise OSError(f'https://example.test/?token={word}')"
    model.say(fence(code), "Done.")
    chat.send()
    call = chat.start()
    wait_for(lambda: chat.current.step.progress.secret)
    chat.chat_service.answer_input(chat.current, call.id, "hunter2!")
    chat.settle()
    assert "token=(hidden)" in printed(chat.calls[0]) and printed(run("print(word)")) == "(hidden)"
    assert "hunter2" not in json.dumps(model.requests)


@pytest.mark.parametrize(
    ("name", "value"), [("key", "long enough"), ("A B", "long enough"), ("KEY", " x "), ("KEY", "a\0bcd")]
)
def test_a_bad_secret_is_refused(secrets, name, value):
    with pytest.raises(Refusal):
        secrets.save(OWNER, name, value)
    assert list(secrets.values(OWNER)) == ["API_KEY", "OTHER_KEY"]
