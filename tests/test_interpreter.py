"""`code_interpreter` and `CodeInterpreter`, with real sandboxed processes."""

import gc
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mayirun import CodeInterpreter, code_interpreter
from mayirun.errors import Refusal
from mayirun.execution.sandboxes import choice


def printed(stdout):
    return f"StdOut:\n{stdout}\nStdErr:\n"


def test_both_streams_come_back_as_text():
    code = (
        "import os, sys, click\nprint('żółć 雪')\nos.write(1, b'a\\xfez')\nprint('careful', file=sys.stderr)"
    )
    assert code_interpreter(code) == "StdOut:\nżółć 雪\na\ufffdz\nStdErr:\ncareful\n"


def test_only_what_was_printed_comes_back():
    assert code_interpreter("x = 6 * 7") == printed("")
    assert code_interpreter("import sys\nsys.stdout.write('hello')") == printed("hello")


def test_each_call_starts_afresh():
    folder = code_interpreter("import os\nrate = 17\nopen('a', 'w').close()\nprint(os.getcwd())").split("\n")[
        1
    ]
    stdout, stderr = code_interpreter("import os\nprint(os.listdir())\nprint(rate)").split("StdErr:")
    assert stdout == "StdOut:\n[]\n\n" and "NameError" in stderr
    assert not Path(folder).exists()


def test_the_callers_files_network_and_environment_are_out_of_reach(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("5182")
    monkeypatch.setenv("SHED_CODE", "5182")
    with socket.create_server(("127.0.0.1", 0)) as listener, CodeInterpreter() as interpreter:
        assert "Error" in interpreter.run(f"print(open({str(secret)!r}).read())")
        assert "Error" in interpreter.run(
            f"import socket; socket.create_connection({listener.getsockname()})"
        )
        assert interpreter.run("import os; print(os.getenv('SHED_CODE'))") == printed("None\n")


def test_the_time_limit(monkeypatch):
    monkeypatch.setenv("MAYIRUN_RUN_TIMEOUT", "0.5")
    result = code_interpreter("print('begun')\nwhile True: pass")
    assert result.startswith(printed("begun\n")) and "time limit of 0.5 s" in result


def test_input_floods_and_charts_are_explained():
    with CodeInterpreter() as interpreter:
        assert "Nobody can give input" in interpreter.run("input('Crates? ')")
        flood = interpreter.run("for i in range(20_000): print(i)")
        assert len(flood) < 20_000 and "characters omitted" in flood and "19999" in flood
        assert "save it to a file" in interpreter.run(
            "import matplotlib.pyplot as plt; plt.plot([1]); plt.show()"
        )


def test_the_class_keeps_variables_and_files_whichever_thread_calls(tmp_path):
    with CodeInterpreter(folder=tmp_path / "work") as interpreter:
        with ThreadPoolExecutor() as pool:
            pool.submit(interpreter.run, "rate = 17").result()
        assert interpreter.run("print(rate * 3, file=open('out.txt', 'w'), flush=True)") == printed("")
        assert "variables" in interpreter.run("import os; os._exit(3)")
        assert interpreter.run("print(open('out.txt').read(), end='')") == printed("51\n")
    assert (tmp_path / "work/out.txt").read_text() == "51\n"
    with pytest.raises(Refusal, match="is closed"):
        interpreter.run("1")


def test_only_true_approves(tmp_path):
    answers, seen = [False, None, "no", True], []
    code = "open('mark', 'w').close()"
    with CodeInterpreter(
        folder=tmp_path, approve=lambda code: seen.append(code) or answers.pop(0)
    ) as interpreter:
        assert "did not approve" in interpreter.run(code)
        assert "did not approve" in interpreter.run(code)
        with pytest.raises(TypeError, match="True or False"):
            interpreter.run(code)
        assert not (tmp_path / "mark").exists()
        interpreter.run(code)
    assert (tmp_path / "mark").exists() and seen == [code] * 4


def test_without_a_sandbox_it_refuses_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr(choice, "_PROBE", "raise SystemExit('not here')")
    with pytest.raises(Refusal, match=r'No sandbox works here.*sandbox="none"'):
        code_interpreter("print(1)")
    with CodeInterpreter(sandbox="none") as interpreter:
        assert interpreter.run("print(1)") == printed("1\n")
    monkeypatch.setenv("MAYIRUN_SANDBOX", "none")
    assert code_interpreter("print(1)") == printed("1\n")


def test_wrong_arguments_are_named(tmp_path):
    (tmp_path / "file").touch()
    for name, value in (("timeout", 0), ("timeout", "1"), ("sandbox", "jail"), ("folder", tmp_path / "file")):
        with pytest.raises(Refusal, match=f"`{name}`"):
            CodeInterpreter(**{name: value})


def test_one_that_is_never_closed_cleans_up():
    folder = Path(CodeInterpreter().run("import os; print(os.getcwd())").split("\n")[1])
    gc.collect()
    assert folder.is_absolute() and not folder.exists()


def test_importing_it_is_light():
    code = "from mayirun import code_interpreter; import sys, threading; print(threading.active_count(), *sys.modules)"
    threads, *loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert threads == "1"
    assert not {"flask", "httpx", "click", "psutil", "mayirun.execution"} & set(loaded)
