"""`mayirun doctor`: each check tries the real thing."""

import os
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import click

from mayirun.backends.embedded.supply import Supply, require_engine
from mayirun.backends.protocol import Backend
from mayirun.chat.models import Models, Profile
from mayirun.errors import Refusal
from mayirun.messages import Language
from mayirun.runtimes.control import Control
from mayirun.runtimes.jobs import Job, Place
from mayirun.runtimes.pool import Runtimes
from mayirun.settings import Settings
from mayirun.source import choose, open_source
from mayirun.store.data_dir import DataDir
from mayirun.wiring import make_runtimes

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
    with closing(make_runtimes(settings)) as runtimes:
        checks: dict[str, Callable[[], str]] = {
            "Data folder": lambda: _data_folder(settings),
            "Model": lambda: _model(settings),
            "Sandbox": lambda: _sandbox(runtimes),
            "Python": lambda: _runtime(runtimes, "python"),
            "JavaScript": lambda: _runtime(runtimes, "javascript"),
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
    if not isinstance(chosen, Supply):
        return _model_at(chosen, settings)
    require_engine()
    if not (stored := chosen.stored()):
        _, offer = chosen.offer()
        return (
            f"none yet, so mayirun will offer to download {offer.name} ({offer.terms}) "
            f"into {chosen.cache.root} for its built-in engine. {offer.note}"
        ).rstrip()
    with open_source(settings, os.environ) as source:
        source.await_ready(lambda: False, lambda _: None)
        profile = Models(source, settings).profile("")
    return _described(profile, f"in the built-in engine, from {stored.path}")


def _model_at(backend: Backend, settings: Settings) -> str:
    models = Models(backend, settings)
    available = models.available()
    profile = models.profile("")
    if not {profile.model, f"{profile.model}:latest"} & set(available):
        raise Refusal(
            f"{backend.address} does not list {profile.model}; use --model with one of: {', '.join(available[:10])}."
        )
    return _described(profile, f"at {backend.address}")


def _described(profile: Profile, where: str) -> str:
    return f"{profile.model} {where}, {profile.style} calls, a window of {profile.window:,} tokens"


def _sandbox(runtimes: Runtimes) -> str:
    sandbox = runtimes.sandbox
    if not sandbox.confined:
        raise Refusal(f"none, so approved code can do whatever your account can. {sandbox.detail}")
    return f"{sandbox.name}. {sandbox.detail}" if sandbox.detail else sandbox.name


def _runtime(runtimes: Runtimes, language: Language) -> str:
    """Runs one of the fixed lines above; nothing that a model wrote."""
    if problem := runtimes.problem(language):
        raise Refusal(problem)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        place = Place(runtimes.new_folder(root / "folders", root / "site"), root / "site")
        outcome = runtimes.run(
            Job(language, PROBES[language], place, root / "record"), Control(), lambda _: None
        )
        runtimes.retire(place.folder)
    said = " ".join([*(output.text.strip() for output in outcome.outputs), *outcome.notes])
    if outcome.state != "finished":
        raise Refusal(f"A test run did not finish. {said}")
    return said
