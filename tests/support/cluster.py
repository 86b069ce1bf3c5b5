"""A real Ray cluster, started by deploy/ray-node.sh inside a network namespace that has no way out.

`python -m tests.support.cluster COMMAND...` runs a command beside a head and one node, with TEST_CLUSTER set.
"""

import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.server import wait_for

ROOT = Path(__file__).parents[2]
RECIPE = ROOT / "deploy/ray-node.sh"
HEAD = "192.168.78.1"
ADDRESS = f"{HEAD}:6379"
CUT = "table inet cut { " + " ".join(
    f'chain {hook} {{ type filter hook {hook} priority 0; policy drop; {side}ifname "lo" accept; }};'
    for hook, side in (("input", "i"), ("output", "o"))
) + " }"  # fmt: skip


def shell(*lines):
    for line in lines:
        subprocess.run(shlex.split(line), check=True)


class Machine:
    """Ray in a process namespace of its own, so that it can be ended all at once."""

    def __init__(self, cluster, address, script, namespaces, environment):
        self.address, self.log = address, cluster.folder / f"{address}.log"
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                ["unshare", *namespaces, "sh", "-ec", f"echo made; read go; {script}"],
                env=os.environ | environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        wait_for(lambda: "made" in self.log.read_text())
        process = psutil.Process(self._process.pid)
        self.pid = process.children()[0].pid if "--fork" in namespaces else process.pid

    def start(self):
        self._process.stdin.write(b"\n")
        self._process.stdin.close()

    def await_start(self):
        wait_for(
            lambda: "Ray runtime started" in self.log.read_text() or self._process.poll() is not None, 90
        )
        assert self._process.poll() is None, self.log.read_text()
        return self

    def path(self, path):
        """As that machine has it."""
        return Path(f"/proc/{self.pid}/root{path}")

    def cut_off(self):
        subprocess.run(["nsenter", f"--target={self.pid}", "--net", "nft", CUT], check=True)

    def reconnect(self):
        shell(f"nsenter --target={self.pid} --net nft delete table inet cut")

    def drain(self):
        psutil.Process(self.pid).terminate()

    def kill(self):
        if self._process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
        self._process.wait(30)


class Cluster:
    def __init__(self, stack, **environment):
        assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
        # A short path, since Ray's sockets lie in it.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        self.token, self.cache, self._stack, self._count = (
            secrets.token_hex(32),
            self.folder / "cache",
            stack,
            1,
        )
        self.cache.mkdir()
        (self.folder / "token").write_text(self.token)
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_AUTH_TOKEN_PATH": str(self.folder / "token"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONUNBUFFERED": "1",
            **environment,
        }
        shell("ip link set lo up", "ip link add lan type bridge")
        stack.callback(shell, "ip link delete lan")
        shell(f"ip address add {HEAD}/24 dev lan", "ip link set lan address 02:00:00:00:00:01 up")
        self.start_head()

    def start_head(self):
        self.head = self._machine(HEAD, f"exec {RECIPE} head {HEAD} --temp-dir={self.folder}/tmp", [], {})
        self.head.start()
        self.head.await_start()

    def add_node(self, hidden=(), **environment):
        """With a network and a disk of its own, on which the `hidden` folders are empty."""
        self._count += 1
        address, link = f"192.168.78.{self._count}", f"node{self._count}"
        private = [*hidden, self.cache, self.folder / "tmp", "/dev/shm"]
        script = "".join(f"mount -t tmpfs none {shlex.quote(str(path))}; " for path in private)
        script += f"ip link set lo up; ip address add {address}/24 dev lan; ip link set lan up; "
        namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        node = self._machine(address, f"{script} exec {RECIPE} {HEAD} {address}", namespaces, environment)
        shell(
            f"ip link add {link} type veth peer name lan netns {node.pid}",
            f"ip link set {link} master lan up",
        )
        node.start()
        return node

    def add_node_here(self):
        """It shares the tests' network and disk, so that they can lay bait for the sandbox and see its processes."""
        shell("ip address add 192.168.78.254/24 dev lan")
        ports = "--min-worker-port=20000 --max-worker-port=29999"
        node = self._machine("192.168.78.254", f"exec {RECIPE} {HEAD} 192.168.78.254 {ports}", [], {})
        node.start()
        return node

    def _machine(self, address, script, namespaces, environment):
        own = self.environment | {"MAYIRUN_CACHE_DIR": str(self.cache)} | environment
        machine = Machine(self, address, script, namespaces, own)
        self._stack.callback(machine.kill)
        return machine


@contextmanager
def started(**environment):
    with ExitStack() as stack:
        yield Cluster(stack, **environment)


if __name__ == "__main__":
    with started(PYTHONPATH=str(ROOT), RAY_health_check_failure_threshold="100") as cluster:
        cluster.add_node_here().await_start()
        given = os.environ | cluster.environment | {"TEST_CLUSTER": ADDRESS}
        status = subprocess.run(sys.argv[1:], env=given).returncode
    sys.exit(status)
