"""`mayirun doctor`: each check tries the real thing."""

import os
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import click

from mayirun.errors import Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Job, RunEnvironment
from mayirun.execution.run_control import RunControl
from mayirun.messages import Language
from mayirun.models.builtin.model_finder import ModelFinder, require_engine
from mayirun.models.profiles import ModelProfiles, Profile
from mayirun.models.protocol import Backend
from mayirun.models.servers import ModelServers, choose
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
    with closing(make_executor(settings)) as executor:
        checks: dict[str, Callable[[], str]] = {
            "Data folder": lambda: _data_folder(settings),
            "Model": lambda: _model(settings),
            "Sandbox": lambda: _sandbox(executor),
            "Python": lambda: _runtime(executor, "python"),
            "JavaScript": lambda: _runtime(executor, "javascript"),
        }
        healthy = True
        for name, check in checks.items():
            try:
                mark, finding = click.style("ok ", fg="green"), check()
            except Refusal as refusal:
                mark, finding, healthy = click.style("FIX", fg="red"), str(refusal), False
            click.echo(f"{mark} {name}: {finding}")
        return healthy


def _data_folder(settings: Settings) -> str:
    DataDir(settings.data_dir).create()
    return str(settings.data_dir)


def _model(settings: Settings) -> str:
    chosen = choose(settings, os.environ)
    if not isinstance(chosen, ModelFinder):
        return _model_at(chosen, settings)
    require_engine()
    if not (stored := chosen.stored()):
        _, offer = chosen.offer()
        return (
            f"none yet, so mayirun will offer to download {offer.name} ({offer.terms}) "
            f"into {chosen.cache} for its built-in engine. {offer.note}"
        ).rstrip()
    with closing(ModelServers(settings, os.environ)) as servers:
        servers.await_ready(lambda: False, lambda _: None)
        profile = ModelProfiles(servers, settings).profile("")
    return _described(profile, f"in the built-in engine, from {stored.path}")


def _model_at(backend: Backend, settings: Settings) -> str:
    models = ModelProfiles(backend, settings)
    available = models.available()
    profile = models.profile("")
    if not {profile.model, f"{profile.model}:latest"} & set(available):
        raise Refusal(
            f"{backend.address} does not list {profile.model}; use --model with one of: {', '.join(available[:10])}."
        )
    return _described(profile, f"at {backend.address}")


def _described(profile: Profile, where: str) -> str:
    return f"{profile.model} {where}, {profile.style} calls, a window of {profile.window:,} tokens"


def _sandbox(executor: LocalExecutor) -> str:
    sandbox = executor.sandbox
    if not sandbox.confined:
        raise Refusal(f"none, so approved code can do whatever your account can. {sandbox.detail}")
    return f"{sandbox.name}. {sandbox.detail}" if sandbox.detail else sandbox.name


def _runtime(executor: LocalExecutor, language: Language) -> str:
    """Runs one of the fixed lines above; nothing that a model wrote."""
    if problem := executor.problem(language):
        raise Refusal(problem)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        run_env = RunEnvironment(executor.new_folder(root / "folders", root / "site"), root / "site")
        outcome = executor.run(
            Job(language, PROBES[language], run_env, root / "record"), RunControl(), lambda _: None
        )
        executor.retire(run_env.folder)
    said = " ".join(
        [*(output.text.strip() for output in outcome.outputs), *(note.text for note in outcome.notes)]
    )
    if outcome.state != "finished":
        raise Refusal(f"A test run did not finish. {said}")
    return said
