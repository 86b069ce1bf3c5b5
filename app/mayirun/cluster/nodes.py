"""The cluster as the server knows it. Ray says which nodes are alive, and picks among those that proved fit."""

import logging
import threading
import time
from collections import defaultdict
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import astuple, replace
from typing import Any, Literal

from mayirun import metrics
from mayirun.cluster.node import version
from mayirun.cluster.orders import NodeReport, NodeSettings
from mayirun.cluster.ray_connection import RayConnection, Unreachable
from mayirun.errors import Refusal
from mayirun.execution.interface import NodeStatus, Usage
from mayirun.messages import new_id

log = logging.getLogger(__name__)

WATCH_SECONDS = 1.0
RECONNECT_SECONDS = 5
RETRY_SECONDS = 30  # before a refused node is checked again
ANSWER_SECONDS = 90
CONNECTING = "mayirun is connecting to it."
NO_NODES = "It has no node with a CPU but this machine. Add one with `ray start --address`."


class Node:
    def __init__(self, ray: RayConnection, node_id: str, address: str) -> None:
        self._ray, self.id, self.address = ray, node_id, address
        self._actor = f"{node_id}/{new_id()}"
        self.state: Literal["checking", "ready", "refused", "lost"] = "checking"
        self.detail, self.checked = "", 0.0
        self.modules: set[str] = set()
        self.report = NodeReport()
        self._lock = threading.Lock()
        self._tick: Future[Any] | None = None

    def call(self, method: str, *arguments: Any) -> "Future[Any]":
        return self._ray.request("call", self._actor, method, *arguments)

    def check(self, settings: NodeSettings) -> None:
        try:
            self._ray.request("create", self._actor, self.id).result(ANSWER_SECONDS)
            if (theirs := self.call("version").result(ANSWER_SECONDS)) != version():
                raise Refusal(f"It has {theirs}, and the server has {version()}. Install the same there.")
            sandbox, self.modules = self.call("open", settings).result(ANSWER_SECONDS)
            self.take(self.call("report").result(ANSWER_SECONDS))
        except Refusal as refusal:
            self._settle("refused", str(refusal))
        except (Unreachable, TimeoutError) as error:
            cause = str(error) or "no answer"
            self._settle(
                "refused", f"mayirun did not start there ({cause}). Install it beside that node's Ray."
            )
        else:
            self._settle("ready", sandbox)

    def take(self, report: NodeReport) -> None:
        with self._lock:
            self.report = max(self.report, report, key=lambda each: each.number)

    def refresh(self) -> None:
        if not self._tick or self._tick.done():
            if self._tick and (error := self._tick.exception()):
                self.lose(str(error))
                return
            self._tick = self.call("tick")
            # On the thread that reads all answers, which must never send.
            self._tick.add_done_callback(lambda done: None if done.exception() else self.take(done.result()))

    def lose(self, cause: str = "") -> None:
        """For good. If Ray still lists the machine, it is checked again as a new node."""
        with self._lock:
            was, self.state = self.state, "lost"
        if was == "ready" and cause:
            log.warning("The node at %s is lost: %s", self.address, cause)
            metrics.errors.labels("node").inc()
        self._ray.request("kill", self._actor)

    def _settle(self, state: Literal["ready", "refused"], detail: str) -> None:
        with self._lock:
            if self.state == "lost":
                return
            self.state, self.detail, self.checked = state, detail, time.monotonic()
        if state == "refused":
            log.warning("The node at %s gets no work. %s", self.address, detail)
            self._ray.request("kill", self._actor)


class Nodes:
    def __init__(self, address: str, settings: NodeSettings) -> None:
        self._address, self._settings = address, settings
        self._nodes: dict[str, Node] = {}  # Replaced, never changed in place.
        self._trouble = CONNECTING
        self._closed = threading.Event()
        self._ray = RayConnection()
        threading.Thread(target=self._keep_connected, name="cluster-watcher", daemon=True).start()

    def ready(self) -> list[Node]:
        return [node for node in self._nodes.values() if node.state == "ready"]

    @property
    def is_settled(self) -> bool:
        """Whether nothing is being tried that may soon give a node."""
        return self._trouble != CONNECTING and all(node.state != "checking" for node in self._nodes.values())

    @property
    def problem(self) -> str:
        if self._trouble or self.ready():
            return self._trouble
        return "No node is ready." if self._nodes else NO_NODES

    def place(self) -> Node | None:
        """Among those with room for another worker, if any has."""
        ready = {node.id: node for node in self.ready()}
        roomy = [n.id for n in ready.values() if n.report.usage.workers < n.report.usage.max_workers]
        for candidates in filter(None, dict.fromkeys([tuple(roomy), tuple(ready)])):
            with suppress(Unreachable, TimeoutError):
                if chosen := self._ray.request("place", candidates).result(RECONNECT_SECONDS):
                    return ready[chosen]
        return None

    def statuses(self) -> tuple[NodeStatus, ...]:
        return tuple(self._statuses().values())

    def statuses_of_all_servers(self) -> tuple[NodeStatus, ...]:
        """With the work of every mayirun that uses the cluster, which takes a moment."""
        usages: dict[str, list[Usage]] = defaultdict(list)
        with suppress(Unreachable, TimeoutError):
            for actor, report in self._ray.request("reports").result(ANSWER_SECONDS):
                usages[actor.partition("/")[0]].append(report.usage)

        def total(node_id: str, own: Usage) -> Usage:
            sums = map(sum, zip(*map(astuple, usages[node_id] or [own]), strict=True))
            return replace(Usage(*sums), max_workers=own.max_workers)

        return tuple(replace(each, usage=total(key, each.usage)) for key, each in self._statuses().items())

    def close(self) -> None:
        self._closed.set()
        wait([node.call("close") for node in self.ready()], RECONNECT_SECONDS)
        self._forget(set(self._nodes))
        self._ray.close()

    def _statuses(self) -> dict[str, NodeStatus]:
        return {
            node.id: NodeStatus(node.address, state, node.detail, node.report.usage)
            for node in sorted(self._nodes.values(), key=lambda node: node.address)
            if (state := node.state) != "lost"
        }

    def _keep_connected(self) -> None:
        while True:
            try:
                self._ray.request("connect", self._address).result(ANSWER_SECONDS)
                self._watch()
                return
            except Refusal as refusal:
                trouble = str(refusal)
            except (Unreachable, TimeoutError) as error:
                trouble = (
                    f"Ray at {self._address} has failed ({str(error) or 'no answer'}). This machine must be its "
                    f"head, or have joined it with `ray start --address={self._address} --num-cpus=0`."
                )
            if self._closed.is_set():
                return
            if trouble != self._trouble:
                log.warning("The cluster cannot be used. %s", trouble)
            self._trouble = trouble
            self._forget(set(self._nodes), trouble)
            self._ray.close()
            if self._closed.wait(RECONNECT_SECONDS):
                return
            self._ray = RayConnection()

    def _watch(self) -> None:
        while not self._closed.is_set():
            alive: dict[str, str] = self._ray.request("nodes").result(ANSWER_SECONDS)
            self._forget(self._nodes.keys() - alive.keys(), "Ray no longer lists it.")
            for node_id, address in alive.items():
                node = self._nodes.get(node_id)
                is_due = node and node.state == "refused" and time.monotonic() - node.checked > RETRY_SECONDS
                if not node or node.state == "lost" or is_due:
                    self._nodes = self._nodes | {node_id: (node := Node(self._ray, node_id, address))}
                    threading.Thread(target=node.check, args=(self._settings,), daemon=True).start()
                elif node.state == "ready":
                    node.refresh()
            self._trouble = ""
            self._closed.wait(WATCH_SECONDS)

    def _forget(self, ids: set[str], cause: str = "") -> None:
        nodes = self._nodes
        self._nodes = {key: node for key, node in nodes.items() if key not in ids}
        for key in ids & nodes.keys():
            nodes[key].lose(cause)
