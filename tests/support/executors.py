"""The executor under test: the local one, or under scripts/test-cluster the cluster's."""

import importlib
import os
import types
import weakref
from concurrent.futures import Future
from contextlib import suppress

import pytest

from mayirun.cluster import nodes, setup
from mayirun.cluster.ray_connection import RayConnection, Unreachable
from mayirun.execution.executor import LocalExecutor
from tests.support.server import wait_for

CLUSTER = os.environ.get("TEST_CLUSTER", "")

_patches = []  # (module, name, value), with no module for a variable of the environment
_nodes = weakref.WeakSet()
_on_this_node = pytest.MonkeyPatch()


def new_executor(limits, sandbox="auto", python=None, private=()):
    if not CLUSTER:
        return LocalExecutor(limits, sandbox=sandbox, python=python, private=private)
    executor = setup.connect(CLUSTER, limits, sandbox, python, private, None)
    wait_for(lambda: executor.nodes.is_settled, 90)
    assert executor.nodes.ready(), executor.status()
    return executor


class NodePatches(pytest.MonkeyPatch):
    """Also changes the nodes' environment, and their modules' constants."""

    def setenv(self, name, value, prepend=None):
        super().setenv(name, value, prepend)
        _send([*_patches, ("", name, os.environ[name])])

    def setattr(self, target, *arguments, **options):
        super().setattr(target, *arguments, **options)
        if isinstance(target, types.ModuleType) and isinstance(arguments[1], int | float):
            _send([*_patches, (target.__name__, *arguments)])

    def undo(self):
        super().undo()
        if _patches:
            _send([])


def _send(patches):
    _patches[:] = patches
    for node in list(_nodes):
        wait_for(lambda node=node: node.state != "checking", 90)
        if node.state == "ready":
            with suppress(Unreachable):
                node.call("__ray_call__", _apply, patches).result(60)


def _apply(_, patches):
    _on_this_node.undo()
    for module, name, value in patches:
        if module:
            _on_this_node.setattr(importlib.import_module(module), name, value)
        else:
            _on_this_node.setenv(name, value)


class _PatchedNode(nodes.Node):
    def call(self, method, *arguments):
        if method == "open":
            _nodes.add(self)
            if _patches:
                super().call("__ray_call__", _apply, _patches).result(60)
        return super().call(method, *arguments)


class _SharedConnection(RayConnection):
    """Connecting takes seconds, so a process's tests do it once. Each executor still has actors of its own."""

    connected = None

    def request(self, method, *arguments) -> Future:
        if method != "connect":
            return super().request(method, *arguments)
        self.connected = self.connected or super().request(method, *arguments)
        return self.connected

    def close(self):
        pass


def share_one_connection(patch):
    connection = _SharedConnection()
    patch.setattr(nodes, "RayConnection", lambda: connection)
    patch.setattr(nodes, "Node", _PatchedNode)
