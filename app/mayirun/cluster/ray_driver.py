"""The one process that imports Ray, as a child of the server.

Ray ends a program whose head or local node has gone, and the server must outlive both. Requests come over a socket as
(number, method, arguments), and answers go back as (number, `Reply`). The actors end with this process.
"""

import logging
import os
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import ray
from ray.exceptions import AuthenticationError, RayError, RayTaskError

from mayirun.cluster.node import NodeService
from mayirun.cluster.orders import NodeReport, Reply
from mayirun.cluster.ray_connection import Unreachable
from mayirun.errors import Refusal

NAMESPACE = "mayirun"
ACTOR_THREADS = 256  # Each job that is under way on a node keeps one, for a second at a time.
PATIENCE = 3  # seconds


class Driver:
    def __init__(self) -> None:
        self._actors: dict[str, Any] = {}
        self._service: Any = ray.remote(NodeService)
        # A lambda travels as code, so it needs nothing imported there.
        self._where: Any = ray.remote(lambda: ray.get_runtime_context().get_node_id())

    def connect(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        try:  # Ray would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), PATIENCE).close()
        except OSError:
            raise Refusal(f"Nothing answers at {address}. Start Ray's head, or correct --cluster.") from None
        try:
            ray.init(address, namespace=NAMESPACE, log_to_driver=False, logging_level=logging.ERROR)
        except AuthenticationError:
            raise Refusal(
                "Ray's token is missing or wrong, or the cluster has none. Name its file in RAY_AUTH_TOKEN_PATH, "
                "and start every node with RAY_AUTH_MODE=token."
            ) from None

    def nodes(self) -> dict[str, str]:
        """The addresses of those that offer a CPU, by id, but for the server's own."""
        own = ray.get_runtime_context().get_node_id()
        return {
            node["NodeID"]: node["NodeManagerAddress"]
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] != own
        }

    def create(self, name: str, node: str) -> None:
        """Ray neither restarts it nor repeats a call, so nothing runs twice."""
        self._actors[name] = self._service.options(
            name=name,
            label_selector={"ray.io/node-id": node},
            # Ray would kill the supervisors, which must be left to end their workers.
            runtime_env={"env_vars": {"RAY_kill_child_processes_on_worker_exit": "0"}},
            num_cpus=0,
            max_concurrency=ACTOR_THREADS,
            max_restarts=0,
            max_task_retries=0,
            enable_task_events=False,
        ).remote()

    def call(self, name: str, method: str, *arguments: Any) -> "Future[Any]":
        if not (actor := self._actors.get(name)):
            raise Unreachable("it has been given up")
        future: Future[Any] = getattr(actor, method).remote(*arguments).future()
        return future

    def kill(self, name: str) -> None:
        if actor := self._actors.pop(name, None):
            ray.kill(actor)

    def place(self, nodes: list[str]) -> str:
        """The one of them that Ray picks; empty if it picks none soon, as when they are draining."""
        asked = self._where.options(
            label_selector={"ray.io/node-id": f"in({','.join(nodes)})"},
            scheduling_strategy="SPREAD",
            num_cpus=0,
            enable_task_events=False,
        ).remote()
        with suppress(RayError):
            return str(ray.get(asked, timeout=PATIENCE))
        ray.cancel(asked)
        return ""

    def reports(self) -> list[tuple[str, NodeReport]]:
        """From every server's actors, each with its name."""
        found: list[tuple[str, Any]] = []
        for name in ray.util.list_named_actors():
            with suppress(RayError, ValueError):
                found.append((name, ray.get(ray.get_actor(name).report.remote(), timeout=PATIENCE)))
        return found


def _last_line(error: BaseException) -> str:
    return str(error).strip().rpartition("\n")[2][:300]


def main() -> None:
    server, driver, sending = Connection(int(sys.argv[1])), Driver(), threading.Lock()

    def answer(number: int, get: Callable[[], Any]) -> None:
        try:
            if isinstance(value := get(), Future):
                value.add_done_callback(lambda done: answer(number, done.result))
                return
            reply = Reply(value)
        except Exception as error:  # The edge of a process.
            cause = error.cause if isinstance(error, RayTaskError) else error
            is_ours = isinstance(cause, Refusal | Unreachable)
            reply = Reply(error=cause if is_ours else Unreachable(_last_line(cause)))  # type: ignore[arg-type]
        with sending, suppress(OSError):
            server.send((number, reply))

    with suppress(EOFError, OSError):
        while True:
            number, method, arguments = server.recv()
            work = partial(answer, number, partial(getattr(driver, method), *arguments))
            if method == "call":  # It does not wait.
                work()
            else:
                threading.Thread(target=work, daemon=True).start()
    os._exit(0)
