"""Stopping, freezing and retiring: no code acts between runs, and no process is left behind."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from mayirun.execution import pool, supervisor, worker_task
from mayirun.execution.run_control import RunControl
from tests.execution.harness import MODES, STUCK, Chat, notes, processes_in, text
from tests.support.executors import CLUSTER
from tests.support.server import wait_for

# Starts a grandchild in a session of its own that ignores polite signals, and waits until it is there.
DAEMON = """
import os, signal, time
heard, told = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2:
        signal.signal(number, signal.SIG_IGN)
    os.write(told, b"!")
    time.sleep(600)
    os._exit(0)
os.wait(), os.read(heard, 1)
"""


@pytest.mark.parametrize("sandbox", MODES)
def test_stop_keeps_variables_and_ends_what_the_run_started(new_chat, sandbox):
    chat = new_chat(sandbox)
    chat.run("import subprocess; earlier = subprocess.Popen(['sleep', '600'])")
    before = processes_in(chat.folder)
    outcome = chat.stop_at_first_output(DAEMON + "os.system('echo begun; sleep 600'); open('after', 'w')")
    assert (outcome.state, outcome.notes) == ("stopped", ())
    assert processes_in(chat.folder) == before and not (chat.folder / "after").exists()
    assert chat.value("earlier.poll() is None") == "True"


@pytest.mark.parametrize("sandbox", MODES)
def test_code_that_will_not_stop_is_killed(new_chat, monkeypatch, sandbox):
    monkeypatch.setattr(worker_task, "GRACE", 0.1)
    chat = new_chat(sandbox)
    stubborn = "signal.signal(signal.SIGUSR2, signal.SIG_IGN)\n"
    outcome = chat.stop_at_first_output(DAEMON + stubborn + STUCK)
    assert outcome.state == "stopped" and "killed" in notes(outcome) and "variables" in notes(outcome)
    assert outcome.worker and chat.worker == "" and not processes_in(chat.folder)
    assert chat.run("1").worker not in ("", outcome.worker)


@pytest.mark.parametrize(
    "code",
    [
        "while True: print('x' * 99)",
        "while True: display('x' * 99_999)",
        "import asyncio\nprint(1)\nawait asyncio.sleep(600)",
        "try: print(1); time.sleep(600)\nexcept KeyboardInterrupt: time.sleep(600)",
    ],
)
def test_busy_code_stops_and_keeps_the_variables(chat, code):
    chat.run("import time; kept = 2")
    assert chat.stop_at_first_output(code).state == "stopped"
    assert text(chat.run("kept")) == "2"


def test_stop_ends_the_runs_threads(chat):
    code = """
        import concurrent.futures, threading, time
        ticks = []
        def tick():
            while True:
                ticks.append(time.sleep(0.001))
        threading.Thread(target=tick).start()
        pool = concurrent.futures.ThreadPoolExecutor(1)
        tasks = [pool.submit(tick) for _ in range(5)]
        print("begun")
        time.sleep(600)
    """
    assert chat.stop_at_first_output(code).state == "stopped"
    assert chat.value("seen = len(ticks); time.sleep(0.05); len(ticks) - seen") == "0"


def test_a_stop_before_the_run_runs_nothing(chat):
    control = RunControl()
    control.stop()
    assert chat.run("open('mark', 'w')", control=control).state == "stopped"
    assert not (chat.folder / "mark").exists()


@pytest.mark.parametrize("sandbox", MODES)
def test_nothing_acts_between_runs(new_chat, sandbox):
    chat = new_chat(sandbox)
    outcome = chat.run(
        """
        import os, threading, time
        def tick(name):
            while True:
                with open(name, "a") as file:
                    file.write(".")
                time.sleep(0.001)
        def wait_for_ticks(size):
            while not all(os.path.exists(name) and os.path.getsize(name) > size for name in "tp"):
                time.sleep(0.001)
        if os.fork() == 0:
            os.setsid()
            tick("p")
        threading.Thread(target=tick, args="t", daemon=True).start()
        wait_for_ticks(0)
        """
    )
    assert outcome.state == "finished" and "paused between runs" in notes(outcome)
    sizes = [(chat.folder / name).stat().st_size for name in "tp"]
    time.sleep(0.15)
    assert [(chat.folder / name).stat().st_size for name in "tp"] == sizes
    assert chat.run(f"wait_for_ticks({max(sizes)})").state == "finished"


def test_a_worker_that_is_woken_between_runs_is_retired(new_chat, monkeypatch):
    monkeypatch.setattr(pool, "SWEEP_EVERY", 0.05)
    chat = new_chat()
    chat.run("1")
    for process in processes_in(chat.folder):
        with suppress(psutil.NoSuchProcess):  # Waking one is enough to end them all.
            process.resume()
    wait_for(lambda: not processes_in(chat.folder) and chat.worker == "")


@pytest.mark.parametrize("sandbox", MODES)
@pytest.mark.parametrize(
    "job",
    [("python", DAEMON + STUCK), ("python", DAEMON), ("javascript", "log(1); for (;;);")],
    ids=["stuck", "frozen", "javascript"],
)
def test_nothing_outlives_a_killed_server(tmp_path, sandbox, job):
    (temporary := tmp_path / "tmp").mkdir()
    settings = json.dumps({"data": str(tmp_path), "sandbox": sandbox, "jobs": [(*job, False)]})
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("server.py"), settings],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary)},
    ) as server:
        try:
            folder = Path(json.loads(server.stdout.readline())["folder"])
            awaited = b'{"outcome' if job[1] == DAEMON else b'{"progress'
            next(line for line in server.stdout if line.startswith(awaited))
            assert processes_in(folder) and (CLUSTER or list(temporary.iterdir()))
        finally:
            server.kill()
    wait_for(lambda: not processes_in(folder) and not list(temporary.iterdir()))


@pytest.mark.parametrize("sandbox", MODES)
def test_nothing_outlives_a_killed_supervisor(new_chat, monkeypatch, sandbox):
    monkeypatch.setattr(pool, "SWEEP_EVERY", 0.05)
    chat = new_chat(sandbox)
    chat.run(DAEMON)
    ancestors = processes_in(chat.folder)[0].parents()
    next(parent for parent in ancestors if supervisor.__file__ in parent.cmdline()).send_signal(
        signal.SIGKILL
    )
    wait_for(lambda: not processes_in(chat.folder) and chat.worker == "")


def test_descendants_are_found_with_or_without_the_kernels_lists():
    with subprocess.Popen(["sh", "-c", "cat <&0 & cat; wait"], stdin=subprocess.PIPE) as shell:
        wait_for(lambda: psutil.Process(shell.pid).children())
        wait_for(
            lambda: supervisor.descendants(shell.pid) == supervisor._descendants_by_scan(shell.pid) != set()
        )


def test_a_scratch_folder_is_removed_whatever_it_holds(new_chat, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/canary").touch()
    chat = new_chat()
    outcome = chat.run(
        f"""
        import os
        print(os.environ["TMPDIR"], end="")
        os.chdir(os.environ["TMPDIR"])
        os.symlink({str(tmp_path / "outside")!r}, "link")
        for _ in range(1100):
            os.mkdir("deep")
            os.chdir("deep")
        os.mkdir("locked", 0)
        """
    )
    assert "nested too deeply" in notes(outcome)
    chat.executor.retire(chat.folder)
    assert not Path(text(outcome, "stdout")).parent.exists() and (tmp_path / "outside/canary").exists()


def test_idle_workers_retire(new_chat):
    chat = new_chat(worker_idle=0.1)
    assert chat.run("import time; time.sleep(0.3)").state == "finished"
    wait_for(lambda: not processes_in(chat.folder) and chat.worker == "")


def test_the_least_recently_used_worker_makes_room(new_chat, tmp_path):
    first = new_chat(max_workers=2)
    second, third = Chat(first.executor, tmp_path), Chat(first.executor, tmp_path)
    for chat in (first, second, first, third):
        chat.run("1")
    assert [bool(chat.worker) for chat in (first, second, third)] == [True, False, True]
    assert not processes_in(second.folder)


def test_a_busy_worker_is_not_evicted(new_chat, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "WAIT_TIMEOUT", 0.1)
    busy, control = new_chat(max_workers=1), RunControl()
    other = Chat(busy.executor, tmp_path)
    waiting = busy.run_in_background("input()", control=control)
    assert "`max_workers`" in notes(other.run("1"))
    control.answer("fine")
    assert text(waiting.result(), "value") == "'fine'" and other.value("1") == "1"


def test_retire_and_close_end_running_code(new_chat):
    chat = new_chat()
    running = chat.run_in_background(DAEMON + STUCK)
    chat.executor.retire(chat.folder)
    assert not processes_in(chat.folder) and running.result().state == "failed"

    running = chat.run_in_background("log(1); for (;;);", language="javascript")
    chat.executor.close()
    assert not processes_in(chat.folder) and running.result().state == "stopped"
    assert "shutting down" in notes(chat.run("1"))


def test_retiring_between_two_runs_loses_no_file(new_chat):
    chat, control = new_chat(), RunControl()
    (chat.folder / "kept").touch()
    first = chat.run_in_background("log(1); for (;;);", language="javascript", control=control)
    with ThreadPoolExecutor() as threads:
        threads.submit(chat.executor.retire, chat.folder)
        time.sleep(0.1)
        second = threads.submit(chat.value, "import os; os.listdir()")
        time.sleep(0.1)
        control.stop()
    assert (first.result().state, second.result()) == ("stopped", "['kept']")
    assert (chat.folder / "kept").exists()
