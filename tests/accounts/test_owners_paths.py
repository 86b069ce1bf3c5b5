"""`--read`, and the packages that the owner installs."""

import socket
import subprocess
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from mayirun.execution.failure_causes import ANALYSIS, package_for
from mayirun.store.owner import OWNER
from tests.execution.harness import CONFINED, make_environment
from tests.support import documents
from tests.support.driver import printed
from tests.support.model import fence
from tests.support.people import Owner
from tests.support.server import COMMAND, environment
from tests.support.wheels import make_wheel

TRIES = """import os, socket
def attempt(action):
    try: return action()
    except OSError: return "refused"
print("saw", attempt(lambda: open("{0}/sales.txt").read()), attempt(lambda: open("{0}/sales.txt", "r+")),
    attempt(lambda: open("{0}/data/mayirun.db")), attempt(lambda: open("{0}/link/mayirun.db")),
    attempt(lambda: socket.socket(socket.AF_UNIX).connect("{0}/s")))"""


@pytest.mark.parametrize("sandbox", CONFINED)
def test_only_the_owners_runs_read_the_folder_and_never_the_apps_data_in_it(start, model, tmp_path, sandbox):
    (tmp_path / "sales.txt").write_text("42")
    (tmp_path / "link").symlink_to(tmp_path / "data")
    owner = Owner(start(read=tmp_path, sandbox=sandbox))
    with closing(socket.socket(socket.AF_UNIX)) as listener:
        listener.bind(str(tmp_path / "s"))
        listener.listen()
        for person, first in ((owner, "42"), (owner.guest("Ada"), "refused")):
            model.say(fence(TRIES.format(tmp_path)), "Done.")
            person.send()
            person.sees("May I run")
            assert ("It can also read" in person.page()) == (person is owner)
            assert ("can also read" in model.requests[-1]["messages"][0]["content"]) == (person is owner)
            person.approve()
            person.sees(f"saw {first} refused refused refused refused")
            person.sees("Done.")


def test_javascript_reads_the_folder_too(open_chat, tmp_path):
    (folder := tmp_path / "a, b").mkdir()
    (folder / "sales.txt").write_text("42")
    chat = open_chat(read=(folder,))
    code = f"console.log(Deno.readTextFileSync('{folder}/sales.txt'))"
    chat.current.repo.create()
    chat.chat_service.offer(chat.current, "javascript", code, quiet=True)
    assert printed(chat.approve()) == "42"


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("nowhere", "does not exist"),
        ("data", "own data"),
        ("/", "narrower"),
        (tempfile.gettempdir(), "narrower"),
    ],
)
def test_a_folder_that_cannot_be_offered_is_refused_at_the_start(model, tmp_path, path, words):
    (tmp_path / "data").mkdir()
    (tmp_path / "fine").mkdir()
    command = [*COMMAND, "ask", "Hi", "--read", tmp_path / "fine", "--read", tmp_path / path]
    settings = environment(data_dir=tmp_path / "data", upstream=model.url)
    ended = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=60)
    assert ended.returncode and words in ended.stderr and "Traceback" not in ended.stderr


def test_what_the_owner_installs_serves_guests(start, model, wheels):
    make_wheel(wheels, "acorn", "1.0")
    owner = Owner(start())
    model.say(fence("import acorn; print('has', acorn.version)"), "Done.")
    owner.send()
    owner.approve()
    owner.sees("May I install")
    owner.approve()
    owner.sees("Done.")
    model.say(fence("import acorn; print('has', acorn.version)"), "Done.")
    ada = owner.guest("Ada")
    ada.send()
    ada.approve()
    ada.sees("has 1.0")


def test_one_card_offers_all_of_the_extra_that_is_missing(open_chat, wheels, tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extra = {line.partition(">")[0] for line in project["optional-dependencies"]["analysis"]}
    chat = open_chat(python=make_environment(tmp_path / "bare"))
    chat.attach("minutes.docx", documents.word_file())
    (chat.services.data.site(OWNER) / "sympy").mkdir(parents=True)
    chat.chat_service.offer(
        chat.current, "python", "import seaborn, acorn; print(seaborn.version)", quiet=True
    )
    chat.approve()
    assert set(chat.current.repo.offered().package.split()) == {"acorn", *extra} - {"sympy"}
    chat.cancel()

    chat.chat_service.offer_reader(chat.current, max(chat.current.repo.files()))
    for module in ANALYSIS.split():
        make_wheel(wheels, package_for(module).replace("-", "_"), "1.0", files={f"{module}/__init__.py": ""})
    assert chat.approve().state == "finished"
    assert [file.missing_module for file in chat.current.repo.files().values()] != ["docx"]
