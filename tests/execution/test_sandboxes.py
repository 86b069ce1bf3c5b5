import http.server
import os
import ssl
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from mayirun.errors import Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Limits
from mayirun.execution.sandboxes import landlock, seatbelt, seccomp
from mayirun.execution.sandboxes.access import allow
from tests.execution.harness import CONFINED, Chat, make_environment, notes, text
from tests.support.executors import CLUSTER

linux = pytest.mark.skipif(sys.platform != "linux", reason="concerns Linux sandboxes")


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    program = tmp_path / "bin/bwrap"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


@pytest.mark.local
def test_the_best_sandbox_is_chosen(new_chat):
    status = new_chat().executor.sandbox
    assert (status.name, status.confined) == (CONFINED[0], True)


@linux
@pytest.mark.local
def test_landlock_takes_over_and_the_status_says_why(new_chat, broken_bubblewrap):
    status = new_chat().executor.sandbox
    assert (status.name, status.confined) == ("landlock", True)
    assert "uid map: Permission denied" in status.detail


@linux
@pytest.mark.local
def test_with_no_working_sandbox_the_status_says_so(new_chat, broken_bubblewrap, monkeypatch):
    monkeypatch.setattr(landlock, "LANDLOCK_CREATE_RULESET", 9999)
    chat = new_chat()
    status = chat.executor.sandbox
    assert (status.name, status.confined) == ("none", False)
    assert "Install the `bubblewrap` package" in status.detail and "Linux 5.13" in status.detail
    assert chat.value("6 * 7") == "42"


@linux
@pytest.mark.local
def test_a_named_sandbox_that_fails_runs_nothing(new_chat, broken_bubblewrap):
    chat = new_chat("bubblewrap")
    for outcome in (chat.run("open('mark', 'w')"), chat.js("Deno.writeTextFileSync('mark', '')")):
        assert outcome.state == "failed"
        assert "Install the `bubblewrap` package" in notes(outcome)
    assert "bubblewrap" in chat.executor.problem("python")
    assert not list(chat.folder.iterdir())


@linux
@pytest.mark.local
def test_a_sandbox_that_confines_nothing_fails_its_self_test(new_chat, broken_bubblewrap, tmp_path):
    (tmp_path / "bin/bwrap").write_text('#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\nshift\nexec "$@"\n')
    assert "outside the sandbox could be opened" in new_chat("bubblewrap").executor.sandbox.detail


@pytest.mark.local
def test_an_unknown_sandbox_is_refused():
    with pytest.raises(Refusal, match="landlock"):
        LocalExecutor(Limits(), sandbox="docker")


@pytest.mark.parametrize("sandbox", [*CONFINED, "none"])
@pytest.mark.local
def test_private_folders_stay_hidden_among_libraries(tmp_path, monkeypatch, sandbox):
    home = tmp_path / "home"
    python = make_environment(home)  # The home folder is itself the environment's prefix.
    packages = next(home.glob("lib/*/site-packages"))
    data, project, named = home / "lib/data", home / "lib/project", home / "lib/named"
    secrets = [home / "key", data / "app.db", project / ".env", named / "x", home / "editable/secret.py"]
    for secret in secrets:
        secret.parent.mkdir(exist_ok=True)
        secret.write_text("canary")
    (packages / "editable.pth").write_text(str(home / "editable"))
    (packages / "mine.py").write_text("answer = 42")
    (home / "lib/shortcut").symlink_to(data)
    secrets.append(home / "lib/shortcut/app.db")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(project)
    executor = LocalExecutor(Limits(), sandbox=sandbox, python=python, private=(named,))
    code = f"""
        import mine
        def readable(path):
            try:
                return open(path).read() == "canary"
            except OSError:
                return False
        mine.answer, sum(map(readable, {list(map(str, secrets))}))
    """
    try:
        assert Chat(executor, data).value(code) == f"(42, {len(secrets) if sandbox == 'none' else 0})"
    finally:
        executor.close()


@pytest.fixture(scope="module")
def https_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    command += " -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    command += " -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(b"hello")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://localhost:{server.server_port}/", folder / "cert"
        server.shutdown()


@pytest.mark.parametrize("sandbox", CONFINED)
def test_names_and_certificates_work_once_the_network_is_on(new_chat, https_server, monkeypatch, sandbox):
    url, certificate = https_server
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("DENO_CERT", str(certificate))
    chat = new_chat(sandbox)
    python = f"import urllib.request; kept = 1; urllib.request.urlopen({url!r}).read()"
    script = f"await (await fetch({url!r})).text()"
    for outcome in (chat.run(python), chat.js(script)):
        assert (outcome.state, outcome.wanted_network) == ("failed", True), outcome
    offline_worker = chat.worker

    outcome = chat.run(python, network=True)
    assert (text(outcome), outcome.wanted_network) == ("b'hello'", False)
    assert outcome.worker != offline_worker
    assert text(chat.js(script, network=True)) == 'Result: "hello"'

    # What real names and the usual authorities depend on is as it is outside.
    paths = [Path("/etc/resolv.conf"), Path(ssl.get_default_verify_paths().openssl_cafile)]
    paths = [path for path in (*paths, Path("/etc/ssl/certs/ca-certificates.crt")) if path.exists()]
    sizes = chat.value(f"[len(open(path, 'rb').read()) for path in {list(map(str, paths))}]", network=True)
    assert sizes == str([len(path.read_bytes()) for path in paths])


@pytest.mark.parametrize("sandbox", CONFINED)
def test_javascript_cannot_follow_a_link_out(new_chat, tmp_path, sandbox):
    (tmp_path / "canary").write_text("canary")
    for mode, state in [(sandbox, "failed"), *([] if CLUSTER else [("none", "finished")])]:
        chat = new_chat(mode)
        (chat.folder / "link").symlink_to(tmp_path / "canary")
        assert chat.js("Deno.readTextFileSync('link')").state == state


@linux
def test_tables_and_charts_work_under_landlock(new_chat):
    outcome = new_chat("landlock").run(
        """
        import pandas as pd
        pd.DataFrame({"a": [1, 2]}).to_excel("a.xlsx")
        pd.read_excel("a.xlsx").plot()
        """
    )
    assert [(output.kind, bool(output.image)) for output in outcome.outputs] == [("display", True)]


def evaluate(program, architecture, number, *arguments):
    """What a filter returns for a call: the errno, or None if it is allowed."""
    call = struct.pack("=IIQ6Q", number, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    steps, at, value = list(struct.iter_unpack("=HBBI", program)), 0, 0
    while True:
        operation, yes, no, constant = steps[at]
        at += 1
        match operation:
            case 0x20:
                (value,) = struct.unpack_from("=I", call, constant)
            case 0x54:
                value &= constant
            case 0x15:
                at += yes if value == constant else no
            case 0x35:
                at += yes if value >= constant else no
            case 0x06:
                return None if constant == 0x7FFF0000 else constant & 0xFFFF


@linux
@pytest.mark.parametrize(("name", "socket_call", "read_call"), [("x86_64", 41, 0), ("aarch64", 198, 63)])
def test_filters_are_right_for_both_architectures(name, socket_call, read_call):
    program = seccomp.assemble(seccomp.COMMON + seccomp.SHARED_MACHINE + seccomp.INTERNET_ONLY, name)
    audit = seccomp.ARCHITECTURES[name][1]
    assert evaluate(program, audit, read_call) is None
    assert [evaluate(program, audit, socket_call, family) for family in (1, 2, 10, 16)] == [
        13,
        None,
        None,
        13,
    ]
    assert evaluate(program, audit, 425) == 38  # io_uring
    assert evaluate(program, audit, 0x40000000 | socket_call, 1) == 38  # x32
    assert evaluate(program, 0x40000003, read_call) == 38  # i386


def test_the_macos_profile_holds_no_paths_and_opens_the_network_only_on_request(tmp_path):
    folder = tmp_path / 'x") (allow default) ("'
    folder.mkdir()
    for network in (False, True):
        *parameters, _, profile = seatbelt.options(allow(folder, tmp_path, [], [], network=network))
        assert "allow default" not in profile and profile.count("(") == profile.count(")")
        assert ("network-outbound" in profile) == network
        assert any(parameter.endswith(f"={folder.resolve()}") for parameter in parameters)
