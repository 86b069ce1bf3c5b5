from mayirun.runtimes import spares
from mayirun.runtimes.jobs import Limits
from mayirun.runtimes.pool import Runtimes
from tests.runtimes.harness import Chat, make_environment, processes_in, text, wait_until


def test_a_new_chat_gets_the_spare_once(new_chat, tmp_path):
    runtimes = new_chat().runtimes
    for _ in range(2):
        runtimes.prepare(tmp_path / "chats", tmp_path / "site")
    lucky, later = Chat(runtimes, tmp_path), Chat(runtimes, tmp_path)
    imported = "import os, sys; 'matplotlib.pyplot' in sys.modules, dir(), os.listdir()"
    assert text(lucky.run(imported)).startswith("(True, ['__builtins__'")
    assert later.value(imported).startswith("(False") and not list(lucky.folder.iterdir())
    assert len(list((tmp_path / "chats").iterdir())) == 3
    # The font list that the spare built saves later workers from building it.
    assert "fontlist" in later.value("os.listdir(os.environ['MPLCONFIGDIR'])")


def test_an_unused_spare_is_removed(tmp_path):
    runtimes = Runtimes(Limits(), python=make_environment(tmp_path / "bare"))
    parent = tmp_path / "chats"
    runtimes.prepare(parent, tmp_path / "site")
    (spare,) = (path for path in parent.iterdir() if path.is_dir())
    wait_until(lambda: runtimes.worker_id(spare))
    other = runtimes.new_folder(parent, tmp_path / "another-users-site")
    runtimes.prepare(parent, tmp_path / "another-users-site")
    assert not spare.exists() and not processes_in(spare)
    runtimes.close()
    assert list(parent.iterdir()) == [other]


def test_only_empty_spares_of_dead_servers_are_tidied(tmp_path):
    live, owned = spares.SpareFolder(tmp_path), spares.SpareFolder(tmp_path)
    owned.hand_over()
    for name in ("stale", "filled"):
        (tmp_path / name).mkdir()
        (tmp_path / f".spare-{name}").touch()
    (tmp_path / "filled/file").touch()
    spares.tidy(tmp_path)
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
    wait_until(lambda: list(package.glob("__pycache__/*.pyc")))
