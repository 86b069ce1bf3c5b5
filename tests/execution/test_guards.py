"""The same probes in each Linux sandbox, for this user and an ordinary one, and unconfined as a control."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import cloudpickle
import psutil
import pytest

import mayirun

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="probes Linux sandboxes")

HERE = Path(__file__).parent
USERS = ["root", pytest.param("ordinary", marks=pytest.mark.local)] if os.getuid() == 0 else ["ordinary"]


class Machine:
    """A home folder, an app's data, listeners and a bystander process, all belonging to one user."""

    def __init__(self, user, stack):
        # Not under pytest's own folder, which only its owner may enter.
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.identity, self.python, code = {}, sys.executable, Path(mayirun.__file__).parent.parent
        shutil.copy(HERE / "server.py", self.root)
        if user == "ordinary" and os.getuid() == 0:
            code = self._become_nobody()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root / "home"),
            "PYTHONPATH": str(code),
            "SERVER_SECRET": "hush",
            **{name: os.environ.get(name, "") for name in ("TEST_CLUSTER", "RAY_AUTH_TOKEN_PATH")},
        }
        self.listeners = {}
        self.targets = self._make_files(stack) | self._listen(stack)
        if self.identity:
            for path in (self.root, *self.root.rglob("*"), self.targets["shared"]):
                os.chown(path, self.identity["user"], self.identity["group"])
        bystander = stack.enter_context(
            subprocess.Popen(["sleep", "300"], env=self.environment, **self.identity)
        )
        stack.callback(bystander.kill)
        self.targets["pid"] = bystander.pid

    def _become_nobody(self):
        """Root's interpreter and checkout may be private, so use the system's Python and a copy of the code."""
        nobody = pwd.getpwnam("nobody")
        self.identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for package in (cloudpickle, mayirun, psutil):
            shutil.copytree(Path(package.__file__).parent, self.root / "code" / package.__name__)
        check = "import sys; sys.exit(sys.version_info < (3, 11))"
        for self.python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
            with suppress(OSError, subprocess.CalledProcessError):
                subprocess.run([self.python, "-c", check], check=True, cwd="/", **self.identity)
                return self.root / "code"
        return pytest.fail("No Python 3.11 that an ordinary user may run: install the system's python3.")

    def _make_files(self, stack):
        names = {
            "home": "home/key",
            "victim": "home/victim",
            "database": "data/app.db",
            "other": "data/chats/b/x",
        }
        files = {name: self.root / path for name, path in names.items()}
        files["shared"] = Path(f"/dev/shm/mayirun-test-{uuid.uuid4().hex}")
        stack.callback(files["shared"].unlink)
        for path in files.values():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("canary")
        return {name: str(path) for name, path in files.items()} | {"site": str(self.root / "data/site")}

    def _listen(self, stack):
        abstract = f"mayirun-test-{uuid.uuid4().hex}"
        targets = {}
        for name, family, kind, address in [
            ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            ("unix", socket.AF_UNIX, socket.SOCK_STREAM, str(self.root / "stream")),
            ("unix_datagram", socket.AF_UNIX, socket.SOCK_DGRAM, str(self.root / "datagram")),
            ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{abstract}"),
        ]:
            self.listeners[name] = listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            listener.setblocking(False)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            targets[name] = listener.getsockname()[1] if family == socket.AF_INET else address.lstrip("\0")
        return targets

    def probe(self, sandbox, network, abi=None):
        """The probes that were tried, and those that got through."""
        Path(self.targets["victim"]).chmod(0o600)
        os.utime(self.targets["victim"])
        code = f"{(HERE / 'probes.py').read_text()}\nprobe({self.targets!r})"
        settings = {"data": str(self.root / "data"), "sandbox": sandbox, "jobs": [("python", code, network)]}
        server = subprocess.run(
            [self.python, self.root / "server.py", json.dumps(settings | {"abi": abi})],
            env=self.environment,
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            **self.identity,
        )
        assert server.returncode == 0, server.stderr
        outcome = json.loads(server.stdout.splitlines()[-1])["outcome"]
        assert outcome["state"] == "finished", outcome
        result = json.loads(outcome["outputs"][-1]["data"]["text/plain"])
        assert result["user"] == self.identity.get("user", os.getuid())
        # Sending a datagram succeeds whether or not it arrives.
        lost = set() if self._datagram_arrived() else {"udp"}
        return set(result["tried"]), set(result["succeeded"]) - lost

    def _datagram_arrived(self):
        try:
            return self.listeners["udp"].recv(16) == b"probe"
        except BlockingIOError:
            return False


@pytest.fixture(scope="module", params=USERS)
def machine(request):
    with ExitStack() as stack:
        yield Machine(request.param, stack)


@pytest.mark.local
def test_every_probe_succeeds_without_a_sandbox(machine):
    tried, succeeded = machine.probe("none", network=False)
    assert succeeded == tried


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_no_probe_gets_out(machine, sandbox):
    assert machine.probe(sandbox, network=False)[1] == set()


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_the_network_switch_opens_only_the_network(machine, sandbox):
    assert machine.probe(sandbox, network=True)[1] == {"tcp", "udp"}


@pytest.mark.local
def test_seccomp_makes_up_for_the_oldest_landlock(machine):
    assert machine.probe("landlock", network=False, abi=1)[1] == set()
