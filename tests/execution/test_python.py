import ast
import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from mayirun.errors import Refusal, TooLarge
from mayirun.execution import worker_task
from mayirun.execution.interpreters import WORKER_CODE
from mayirun.execution.run_control import RunControl
from mayirun.messages import Output
from tests.execution.harness import make_environment, notes, text


def answering(*answers):
    waiting = iter(answers)
    return lambda progress, control: progress.prompt is not None and control.answer(next(waiting))


def test_variables_persist_and_the_last_expression_is_shown(chat):
    first = chat.run("rate = 17")
    second = chat.run("rate * 3")
    assert (first.outputs, second.outputs) == ((), (Output.plain("value", "51"),))
    assert first.worker == second.worker == chat.worker != ""
    assert (second.notes, second.log_size, chat.record.exists()) == ((), 0, False)


def test_a_traceback_has_only_the_codes_own_lines(chat):
    chat.run("import json\ndef parse(text):\n    return json.loads(text)")
    outcome = chat.run("print('before')\nparse('{')")
    error = text(outcome, "error")
    assert outcome.state == "failed" and text(outcome, "stdout") == "before\n"
    assert "line 2\n    parse('{')" in error and "line 3, in parse\n    return json.loads(text)" in error
    assert "JSONDecodeError" in error and "decoder.py" not in error and "guest" not in error


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = 1\nx +* 2", "line 2"),
        ("def f(): f()\nf()", "RecursionError"),
        ("def f(): g()\ndef g(): f()\nf()", "more calls"),
        ("raise ValueError('x' * 10**6)", "characters omitted"),
        ("raise ValueError('\\x1b[31mred\\x1b[0m \\ud800')", "ValueError: red \ufffd"),
        ("try: 1 / 0\nexcept Exception: {}['k']", "ZeroDivisionError"),
        ("class E(Exception):\n    def __str__(self): raise SystemExit\nraise E", "E"),
        ("class R:\n    def __repr__(self): raise KeyError(5)\nR()", "KeyError: 5"),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("x = '\0'", "null bytes"),
        ("%timeit 1", "plain Python"),
    ],
)
def test_errors_are_short_and_keep_the_worker(chat, code, expected):
    worker = chat.run("").worker
    outcome = chat.run(code)
    assert outcome.state == "failed" and expected in text(outcome, "error")
    assert len(text(outcome)) < 3000 and chat.worker == worker


@pytest.mark.parametrize("code", ["import sys; sys.exit(0)", "exit()", "import sys; sys.exit()"])
def test_a_clean_exit_is_finished(chat, code):
    chat.run("kept = 5")
    assert chat.run(code).state == "finished"
    assert chat.value("kept") == "5"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import asyncio\nawait asyncio.sleep(0, 7)", "7"),
        ("import asyncio\nasyncio.run(asyncio.sleep(0, 8))", "8"),
        ("import pickle\nclass P: x = 9\npickle.loads(pickle.dumps(P())).x", "9"),
        ("if __name__ == '__main__':\n    print('main')", "main\n"),
        ("def f(x: int): pass\nf.__annotations__", "{'x': <class 'int'>}"),
        ("%matplotlib inline\n!echo shell\n!pip install -q numpy\n(7\n% 4)", "shell\n3"),
        (
            "open('own.py', 'w').write('x = 4')\nimport own, os\nown.x, os.path.exists('__pycache__')",
            "(4, False)",
        ),
        ("import threading\nthreading.Timer(0.05, print, ['late']).start()", "late\n"),
        ("import numpy\nnumpy.float64(2.5)", "2.5"),
    ],
)
def test_what_models_write_runs(chat, code, expected):
    assert text(chat.run(code)) == expected


def test_output_keeps_its_order_whatever_wrote_it(chat):
    outcome = chat.run(
        """
        import ctypes, os, subprocess, sys
        print("a")
        os.write(1, b"b\\n")
        subprocess.run(["echo", "c"])
        ctypes.CDLL(None).puts(b"d")
        display(1)
        for _ in range(20):
            print("e")
            print("f", file=sys.stderr)
        print("g", end="")
        2
        """
    )
    assert [(output.kind, output.text) for output in outcome.outputs] == [
        ("stdout", "a\nb\nc\nd\n"),
        ("display", "1"),
        *[("stdout", "e\n"), ("stderr", "f\n")] * 20,
        ("stdout", "g"),
        ("value", "2"),
    ]


def test_any_bytes_may_be_printed(new_chat, monkeypatch):
    monkeypatch.setenv("LANG", "C")
    chat = new_chat()
    assert text(chat.run('print("żółć 雪 🌲")')) == "żółć 雪 🌲\n"
    assert text(chat.run(r'import os; _ = os.write(1, b"a\xfe\xfdz")')) == "a\ufffd\ufffdz"
    halves = "import time\nfor half in b'\\xf0\\x9f', b'\\x8c\\xb2': os.write(1, half); time.sleep(0.05)"
    assert text(chat.run(halves)) == "🌲"
    assert text(chat.run(r"print('a\ud800')")) == "a?\n"


def test_a_flood_gives_head_tail_and_a_full_log(chat):
    outcome = chat.run("for i in range(250_000): print('row', i)")
    head, gap, tail = outcome.outputs
    log = (chat.record / "log.txt").read_text()
    assert head.text.startswith("row 0\n") and tail.text.endswith("row 249999\n")
    assert gap == Output.plain(
        "omitted", f"[{len(log) - len(head.text) - len(tail.text):,} characters omitted]"
    )
    assert "row 200000\n" in log and outcome.log_size == len(log)
    assert max(len(text(progress)) for progress in chat.reports) < 16_500
    assert len(chat.reports) <= outcome.seconds / 0.05 + 2


def test_the_latest_output_is_reported_while_the_code_is_silent(chat):
    def stop_at_second_line(progress, control):
        if "second" in text(progress):
            control.stop()

    code = "import time; print('first'); time.sleep(0.01); print('second'); time.sleep(600)"
    assert chat.run(code, on_report=stop_at_second_line).state == "stopped"


@pytest.mark.parametrize(
    "code",
    [
        "import sys; sys.stdout.close()",
        "import os; os.close(1); os.close(2)",
        "import sys; sys.stdout = None",
    ],
)
def test_broken_streams_are_whole_again_in_the_next_run(chat, code):
    assert chat.run(code).state == "finished"
    assert text(chat.run("print('back')")) == "back\n"


def test_input_is_asked_and_recorded(chat):
    outcome = chat.run('n = input("Crates? "); print(int(n) * 6)', on_report=answering("7"))
    assert outcome.outputs == (Output.plain("input", "Crates? 7"), Output.plain("stdout", "42\n"))
    assert [prompt for prompt, _ in itertools.groupby(p.prompt for p in chat.reports)] == ["Crates? ", None]


def test_a_password_is_not_recorded(chat):
    outcome = chat.run("import getpass; len(getpass.getpass())", on_report=answering("sesame"))
    assert text(outcome) == "Password: (hidden)6" and chat.reports[0].secret


def test_standard_input_is_the_person_and_never_the_channel(chat):
    code = "import os, sys; sys.stdin.readline(), list(sys.stdin), os.read(0, 9), os.system('cat')"
    assert chat.value(code, on_report=answering("a", "b", "")) == r"('a\n', ['b\n'], b'', 0)"
    assert chat.value("import io, sys; sys.stdin = io.StringIO('x\\n'); input()") == "'x'"


def test_an_unanswered_input_can_be_stopped(chat):
    control = RunControl()
    assert not control.answer("too early")
    outcome = chat.stop_at_first_output("kept = 3; input('Crates? ')", control=control)
    assert outcome.state == "stopped" and "waiting for input (Crates?)" in notes(outcome)
    assert not control.answer("too late")
    assert chat.value("kept") == "3"
    with pytest.raises(TooLarge):
        control.answer("x" * 200_000)


def test_waiting_for_input_has_its_own_limit(new_chat, monkeypatch):
    monkeypatch.setattr(worker_task, "INPUT_TIMEOUT", 0.8)
    outcome = new_chat(run_timeout=0.5).run("input()")
    assert outcome.state == "timed_out" and "minutes for input" in notes(outcome)
    assert "run_timeout" not in notes(outcome)


@pytest.mark.parametrize(
    ("code", "package"),
    [
        ("import cv2", "opencv-python-headless"),
        ("from skimage.filters import sobel", "scikit-image"),
        ("import Bio", "biopython"),
        ("import unheard_of.part", "unheard_of"),
        ("!pip install unheard-of==2", "unheard-of"),
        (
            "import os, subprocess, sys; assert os.environ['PIP_NO_INDEX']\n"
            "subprocess.check_call([sys.executable, '-m', 'pip', 'install', '-q', 'numpy', 'unheard-of'])",
            "unheard-of",
        ),
        ("import pandas; pandas.DataFrame().to_xarray()", "xarray"),
        ("import winreg", ""),
        ("import urllib2", ""),
        ("import numpy.nothing", ""),
        ("from json import nothing", ""),
        ("__import__('--index-url')", ""),
        ("import żółć", ""),
        ("try: import cv2\nexcept ImportError: pass", ""),
    ],
)
def test_a_missing_package_is_named(chat, code, package):
    assert chat.run(code).missing_package == package


def test_an_openmp_that_aborts_for_lack_of_shared_memory_is_explained(chat):
    code = "import os; os.write(2, b'OMP: Error #179: Function Can not open SHM2 failed'); os.abort()"
    assert "upgrade that library" in str(notes(chat.run(code)))


def test_requests_are_answered_by_the_job(chat):
    def serve(name, arguments):
        if name == "refuse":
            raise Refusal("No such table.")
        return {"sum": sum(arguments["numbers"]), "padding": "é" * arguments.get("padding", 0)}

    assert chat.value("__request__('add', {'numbers': [1, 2], 'padding': 10**5})['sum']", serve=serve) == "3"
    for code, expected in [
        ("__request__('refuse', {})", "HostError: No such table."),
        ("__request__('add', {})", "log has the details"),
        ("__request__('add', {'numbers': [], 'padding': 2 * 10**6})", "larger than 8 MB"),
    ]:
        assert expected in text(chat.run(code, serve=serve), "error")
    assert "not available" in text(chat.run("__request__('add', {})"), "error")
    threads = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            sums = list(pool.map(lambda n: __request__("add", {"numbers": [n]})["sum"], range(100)))
        sums == list(range(100))
    """
    assert chat.value(threads, serve=serve) == "True"


def test_an_environment_without_libraries_runs_code(new_chat, tmp_path):
    make_environment(tmp_path / "bare")
    chat = new_chat(python=tmp_path / "bare")
    assert chat.value("import sys; sys.prefix") == repr(str(tmp_path / "bare"))
    assert chat.run("import pandas").missing_package == "pandas"


@pytest.mark.parametrize("path", ["/no/such/python", "/bin/sh", __file__])
@pytest.mark.local
def test_a_bad_interpreter_is_named_and_javascript_still_runs(new_chat, path):
    chat = new_chat(python=Path(path))
    outcome = chat.run("1")
    assert outcome.state == "failed" and notes(outcome) == chat.executor.problem("python")
    assert "--python" in notes(outcome) and chat.executor.problem("javascript") == ""


def test_the_guest_is_python_3_9_and_stands_alone():
    for path in WORKER_CODE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "mayirun" not in ast.unparse(node), path


def test_the_server_side_loads_no_heavy_library():
    check = (
        "import sys, mayirun.execution.executor; sys.exit(any(m in sys.modules for m in ('numpy', 'pandas')))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("earlier", ["asyncio.run(asyncio.sleep(0))", "asyncio.get_event_loop().close()"])
def test_each_run_finds_an_open_event_loop(chat, earlier):
    chat.value("import asyncio")
    chat.value(earlier)
    assert chat.value("asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, 7))") == "7"
