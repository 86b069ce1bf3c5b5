"""`mayirun doctor`: each check tries the real thing."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial

import click

from mayirun.errors import Refusal
from mayirun.execution.interface import Executor, NodeStatus
from mayirun.execution.trial_runs import try_code
from mayirun.messages import Language
from mayirun.models.builtin.llama_server import LlamaServer
from mayirun.models.profiles import ModelProfiles
from mayirun.models.protocol import CancelHandle
from mayirun.models.servers import ModelServers
from mayirun.settings import Settings
from mayirun.store.data_dir import DataDir
from mayirun.wiring import make_executor

PROBES: dict[Language, str] = {
    "python": (
        "import importlib.util, sys\n"
        "lacking = [m for m in ('pandas', 'matplotlib', 'openpyxl') if not importlib.util.find_spec(m)]\n"
        "fix = '; for tables and charts, install ' + ', '.join(lacking) if lacking else ''\n"
        "print(sys.version.split()[0] + fix)"
    ),
    "javascript": "console.log('Deno ' + Deno.version.deno)",
}


def report(settings: Settings) -> bool:
    with closing(make_executor(settings)) as executor, ExitStack() as stack:
        servers = cache(lambda: stack.enter_context(closing(ModelServers(settings, os.environ))))
        checks: dict[str, Callable[[], str]] = {
            "Data folder": lambda: _data_folder(settings),
            "Model": lambda: _model(servers(), settings),
            "Engine": lambda: _engine(servers()),
            "Other servers": lambda: _other_servers(servers()),
            **(_cluster_checks(executor, settings.cluster) if settings.cluster else {}),
            "Sandbox": lambda: _sandbox(executor),
            "Python": lambda: _runtime(executor, "python"),
            "JavaScript": lambda: _runtime(executor, "javascript"),
        }
        healthy, said = True, set()
        for name, check in checks.items():
            try:
                mark, finding = click.style("ok ", fg="green"), check()
            except Refusal as refusal:
                mark, finding, healthy = click.style("FIX", fg="red"), str(refusal), False
            if finding and finding not in said:
                said.add(finding)
                click.echo(f"{mark} {name}: {finding}")
        return healthy


def _data_folder(settings: Settings) -> str:
    DataDir(settings.data_dir).create()
    return str(settings.data_dir)


def _model(servers: ModelServers, settings: Settings) -> str:
    if isinstance(engine := servers.first.backend, LlamaServer) and servers.needs_setup(""):
        engine.finder.programs.require_any()
        if not engine.finder.stored():
            _, offer = engine.finder.offer()
            return (
                f"none yet, so mayirun will offer to download {offer.name} ({offer.terms}) "
                f"into {engine.finder.cache} for its built-in engine. {offer.note}"
            ).rstrip()
        servers.await_ready(lambda: False, lambda _: None)
    server, model = servers.find("")
    available = server.backend.models()
    profile = ModelProfiles(servers.folder, settings).profile(server, model, CancelHandle())
    if not {profile.model, f"{profile.model}:latest"} & set(available):
        raise Refusal(
            f"{server.backend.address} does not list {profile.model}; "
            f"use --model with one of: {', '.join(available[:10])}."
        )
    stored = server.backend.finder.stored() if isinstance(server.backend, LlamaServer) else None
    where = f"in the built-in engine, from {stored.path}" if stored else f"at {server.backend.address}"
    return f"{profile.model} {where}, {profile.style} calls, a window of {profile.window:,} tokens"


def _engine(servers: ModelServers) -> str:
    engine = servers.first.backend
    return engine.program_in_use if isinstance(engine, LlamaServer) else ""


def _other_servers(servers: ModelServers) -> str:
    return "; ".join(
        f"{server.backend.address} lists {len(server.backend.models())}" for server in servers.all[1:]
    )


def _cluster_checks(executor: Executor, address: str) -> dict[str, Callable[[], str]]:
    status = executor.survey()

    def cluster() -> str:
        if status.problem:
            raise Refusal(status.problem)
        return f"Ray at {address}, with its token"

    def check(node: NodeStatus) -> str:
        if node.state != "ready":
            raise Refusal(f"{node.address} gets no work. {node.detail}")
        return f"{node.address}, {node.detail} sandbox, {node.usage.summary}"

    nodes = {f"Node {number}": partial(check, node) for number, node in enumerate(status.nodes, 1)}
    return {"Cluster": cluster, **nodes}


def _sandbox(executor: Executor) -> str:
    sandbox = executor.sandbox
    if not sandbox.confined:
        raise Refusal(f"none, so approved code can do whatever your account can. {sandbox.detail}")
    return f"{sandbox.name}. {sandbox.detail}" if sandbox.detail else sandbox.name


def _runtime(executor: Executor, language: Language) -> str:
    """Runs one of the fixed lines above; nothing that a model wrote."""
    if problem := executor.problem(language):
        raise Refusal(problem)
    outcome = try_code(executor, language, PROBES[language])
    said = " ".join(
        [*(output.text.strip() for output in outcome.outputs), *(note.text for note in outcome.notes)]
    )
    if outcome.state != "finished":
        raise Refusal(f"A test run did not finish. {said}")
    return said
