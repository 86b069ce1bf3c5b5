"""Installs come from a folder of wheels made here; no index is contacted."""

import socket
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from mayirun.execution import installer
from mayirun.execution.run_control import RunControl
from tests.execution.harness import make_environment, notes
from tests.support.wheels import make_wheel


def install(chat, package, control=None):
    return chat.executor.install(
        package, chat.run_env, chat.root / "record", control or RunControl(), lambda _: None
    )


def test_a_live_worker_sees_the_package_and_keeps_its_numpy(new_chat, wheels, monkeypatch):
    make_wheel(wheels, "kiln", "1.0", ["clay", "numpy"])
    make_wheel(wheels, "clay", "2.0")
    make_wheel(wheels, "numpy", "99.0")
    chat = new_chat()
    assert chat.run("kept = 4; import kiln").missing_package == "kiln"
    mark = chat.root / "mark"
    for planted in (chat.folder / "pip.py", chat.folder / "sitecustomize.py", chat.site / "sitecustomize.py"):
        planted.write_text(f"open({str(mark)!r}, 'w')")
    monkeypatch.chdir(chat.folder)
    monkeypatch.setenv("PYTHONPATH", str(chat.folder))

    outcome = install(chat, "kiln")
    assert (outcome.state, notes(outcome)) == ("finished", "Installed kiln==1.0, clay==2.0."), outcome
    assert chat.value("import kiln, clay; kept, clay.version") == "(4, '2.0')"
    assert not list(chat.site.glob("numpy*")) and not mark.exists() and not list(chat.root.glob("mayirun-*"))
    assert "already" in notes(install(chat, "Kiln"))


def test_an_environment_without_pip_can_install(new_chat, wheels, tmp_path):
    make_wheel(wheels, "kiln", "1.0")
    chat = new_chat(python=make_environment(tmp_path / "bare"))
    assert install(chat, "kiln").state == "finished"
    assert chat.value("import kiln; kiln.version") == "'1.0'"


def test_a_package_that_needs_another_numpy_is_refused(new_chat, wheels):
    make_wheel(wheels, "kiln", "1.0", ["numpy>=99"])
    make_wheel(wheels, "numpy", "99.0")
    chat = new_chat()
    outcome = install(chat, "kiln")
    assert outcome.state == "failed" and "--python" in notes(outcome) and not list(chat.site.iterdir())


def test_a_source_package_is_never_built(new_chat, wheels, tmp_path):
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'mark')!r}, 'w')")
    with tarfile.open(wheels / "kiln-1.0.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "setup.py", "kiln-1.0/setup.py")
    outcome = install(new_chat(), "kiln")
    assert outcome.state == "failed" and "wheel" in notes(outcome) and not (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    "name", ["", "-e.", "a -r", "./a", "a.whl", "a.tar.gz", "a==1", "a\n", "a@file:x", "é"]
)
def test_only_a_bare_name_is_taken(chat, wheels, name):
    outcome = install(chat, name)
    assert outcome.state == "failed" and "not a package name" in notes(outcome)


def test_a_stopped_install_leaves_nothing(new_chat, wheels):
    make_wheel(wheels, "kiln", "1.0")
    chat, control = new_chat(), RunControl()
    control.stop()
    assert install(chat, "kiln", control).state == "stopped"
    assert not list(chat.site.iterdir()) and not list(chat.root.glob("mayirun-*"))


def test_stopping_a_download_ends_pip_and_leaves_nothing(new_chat, wheels, monkeypatch):
    make_wheel(wheels, "kiln", "1.0")
    chat, control = new_chat(), RunControl()
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as executor:
        silent.settimeout(60)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PIP_FIND_LINKS", f"http://127.0.0.1:{silent.getsockname()[1]}/")
        installing = executor.submit(install, chat, "kiln", control)
        with silent.accept()[0] as connection:
            control.stop()
            assert installing.result(60).state == "stopped"
            connection.setblocking(False)  # Raises if pip is still there to hold it open.
            with suppress(ConnectionResetError):
                while connection.recv(4096):
                    pass
    assert not list(chat.site.iterdir()) and not list(chat.root.glob("mayirun-*"))
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    assert install(chat, "kiln").state == "finished"


def test_a_move_that_fails_is_undone(tmp_path):
    staged, site = tmp_path / "staged", tmp_path / "site"
    for path in (
        staged / "a.py",
        staged / "shared/b.py",
        staged / "z.dist-info/METADATA",
        site / "shared/c.py",
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (site / "z.dist-info").touch()  # A file where a folder must go.
    before = sorted(site.rglob("*"))
    with pytest.raises(OSError, match="METADATA"):
        installer.move_in(staged, site)
    assert sorted(site.rglob("*")) == before
