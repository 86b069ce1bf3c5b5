import pytest

from mayirun.execution import spare_folders
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Limits
from tests.execution.harness import Chat, make_environment, processes_in, text
from tests.support.server import wait_for


@pytest.mark.local
def test_a_new_chat_gets_the_spare_once(new_chat, tmp_path):
    executor = new_chat().executor
    for _ in range(2):
        executor.prepare(tmp_path / "chats", tmp_path / "site")
    first, later = Chat(executor, tmp_path), Chat(executor, tmp_path)
    imported = "import os, sys; 'matplotlib.pyplot' in sys.modules, dir(), os.listdir()"
    assert text(first.run(imported)).startswith("(True, ['__builtins__'")
    assert later.value(imported).startswith("(False") and not list(first.folder.iterdir())
    assert len(list((tmp_path / "chats").iterdir())) == 3
    # The font list that the spare built saves later workers from building it.
    assert "fontlist" in later.value("os.listdir(os.environ['MPLCONFIGDIR'])")


def test_an_unused_spare_is_removed(tmp_path):
    executor = LocalExecutor(Limits(), python=make_environment(tmp_path / "bare"))
    parent = tmp_path / "chats"
    executor.prepare(parent, tmp_path / "site")
    (spare,) = (path for path in parent.iterdir() if path.is_dir())
    wait_for(lambda: executor.worker_id(spare))
    other = executor.new_folder(parent, tmp_path / "another-users-site")
    executor.prepare(parent, tmp_path / "another-users-site")
    assert not spare.exists() and not processes_in(spare)
    executor.close()
    assert list(parent.iterdir()) == [other]


def test_only_empty_spares_of_dead_servers_are_tidied(tmp_path):
    live, owned = spare_folders.SpareFolder(tmp_path), spare_folders.SpareFolder(tmp_path)
    owned.claim()
    for name in ("stale", "filled"):
        (tmp_path / name).mkdir()
        (tmp_path / f".spare-{name}").touch()
    (tmp_path / "filled/file").touch()
    spare_folders.remove_stale(tmp_path)
    assert {path for path in tmp_path.iterdir() if path.is_dir()} == {
        live.path,
        owned.path,
        tmp_path / "filled",
    }
    live.remove()


def test_libraries_that_were_installed_without_bytecode_get_it(new_chat, tmp_path):
    python = make_environment(tmp_path / "bare")
    package = next((tmp_path / "bare").glob("lib/*/site-packages")) / "pandas"
    package.mkdir()
    (package / "__init__.py").touch()
    assert new_chat(python=python).run("import pandas").state == "finished"
    wait_for(lambda: list(package.glob("__pycache__/*.pyc")))
