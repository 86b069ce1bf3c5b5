import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.model import fence
from tests.support.server import COMMAND, TOKEN, environment, free_port, wait_for

ROOT = Path(__file__).parents[2]


def refusal(done):
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr.splitlines()[-1]


def test_ask_puts_only_the_answer_on_stdout_and_works_beside_a_server(server, mayirun, model, tmp_path):
    (tmp_path / "costs.csv").write_text("item;price\ntea;3,5\ncake;4,25\n")
    model.say("Adding up.\n" + fence("print(costs.price.sum())"), "It is 7.75.")
    done = mayirun("ask", "Total?", "--file", str(tmp_path / "costs.csv"), "--yes")
    assert (done.returncode, done.stdout) == (0, "It is 7.75.\n")
    for part in ("Adding up.", "print(costs.price.sum())", "\n7.75\n"):
        assert done.stderr.count(part) == 1
    with server.client() as owner:
        assert "Total?" not in owner.get("/").text


@pytest.mark.parametrize(("typed", "told"), [("y\n7\n", "42"), ("n\n", "cancelled"), ("\n", "cancelled")])
def test_ask_waits_for_a_yes(mayirun, model, typed, told):
    model.say(fence("print(int(input('Crates?')) * 6)  # \x1b[2K\u202e"), "Done.")
    done = mayirun("ask", "Go", typed=typed)
    assert "# <U+001B>[2K<U+202E>" in done.stderr
    assert (done.stdout, told in model.told) == ("Done.\n", True)


def test_ask_runs_nothing_unattended(mayirun, model, tmp_path):
    model.forever = fence(f"open({str(tmp_path / 'mark')!r}, 'w')")
    assert "pass --yes" in refusal(mayirun("ask", "Go"))
    assert "only sandboxed runs" in refusal(mayirun("ask", "Go", "--yes", sandbox="none"))
    assert not (tmp_path / "mark").exists()


def test_a_named_upstream_that_is_down_is_an_error(mayirun):
    assert "is not answering" in refusal(mayirun("--upstream", f"127.0.0.1:{free_port()}", "ask", "Hi"))


def test_doctor_checks_everything_and_names_fixes(mayirun):
    healthy = mayirun("doctor")
    assert healthy.returncode == 0, healthy.stdout
    assert all(words in healthy.stdout for words in ("tiny:latest", "fence calls", "Sandbox", "Deno 2"))
    ill = mayirun("doctor", "--model", "absent", "--python", "/nowhere/python", sandbox="none")
    assert ill.returncode == 1
    assert [line.split()[1] for line in ill.stdout.splitlines() if line.startswith("FIX")] == [
        "Model:",
        "Sandbox:",
        "Python:",
    ]


def test_link_signs_in_to_the_running_server(start, mayirun):
    server = start(token="")
    link = mayirun("link").stdout.strip()
    assert link.startswith(server.url)
    assert httpx.get(link, trust_env=False).status_code == 303
    assert link.partition("=")[2] not in server.log.read_text()
    for private in ("token", "mayirun.db", "users"):
        assert (server.data / private).stat().st_mode & 0o077 == 0


def test_link_does_not_make_up_a_token(server, mayirun):
    assert "MAYIRUN_TOKEN" in refusal(mayirun("link"))
    assert mayirun("link", token=TOKEN).stdout.strip() == server.link


def test_the_browser_is_opened_on_the_sign_in_link(tmp_path, model):
    opened, port = tmp_path / "opened", free_port()
    browser = f"{sys.executable} -c \"import sys; open(sys.argv[1], 'w').write(sys.argv[2])\" {opened} %s"
    env = environment(data_dir=tmp_path / "data", upstream=model.url, token=TOKEN) | {"BROWSER": browser}
    with subprocess.Popen([*COMMAND, "serve", "--port", str(port)], env=env) as process:
        try:
            assert (
                wait_for(lambda: opened.exists() and opened.read_text())
                == f"http://127.0.0.1:{port}/?token={TOKEN}"
            )
        finally:
            process.terminate()
    assert process.returncode == 0


def test_what_stops_a_start_is_one_sentence(server, mayirun, tmp_path):
    assert "Another mayirun is using" in refusal(mayirun("--port", "0"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"Port {port} is in use" in refusal(mayirun("--port", port, data_dir=tmp_path / "other"))
    # Not even root can write in these.
    for unwritable in (server.log, server.log / "data", "/proc/mayirun"):
        assert "choose another --data-dir" in refusal(mayirun(data_dir=unwritable))
    assert "MAYIRUN_RUN_TIMEOUT" in refusal(mayirun(run_timeout="soon"))


def test_the_server_loads_no_heavy_library_and_leaves_no_process_when_killed(server, model):
    with server.client() as owner:
        assert owner.post("/c/chat000000000001/files?name=a.csv", content=b"a\n1\n").status_code == 204
    process = psutil.Process(server.process.pid)
    children = process.children(recursive=True)
    assert children
    if sys.platform == "linux":
        assert [m.path for m in process.memory_maps() if "numpy" in m.path or "pandas" in m.path] == []
    server.stop(kill=True)
    assert wait_for(lambda: all(_is_gone(child) for child in children))


def _is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_windows_is_pointed_to_wsl():
    code = "import click, sys; sys.platform = 'win32'; import mayirun.cli"
    assert "inside WSL" in refusal(
        subprocess.run([sys.executable, "-c", code], text=True, capture_output=True)
    )
