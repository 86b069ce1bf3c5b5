"""`mayirun mcp`: the sandbox for one host, on stdio, in a data folder that is thrown away."""

import os
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import anyio
from mcp.server.stdio import stdio_server

from mayirun.cli.terminal import scratch_folder
from mayirun.errors import Refusal
from mayirun.execution.interpreters import named_libraries
from mayirun.mcp_server.protocol import make_server
from mayirun.mcp_server.session import HostRequest, HostSession
from mayirun.mcp_server.working_folder import WorkingFolder
from mayirun.settings import Settings
from mayirun.store.data_dir import DataDir
from mayirun.store.owner import OWNER
from mayirun.wiring import wire


def serve_stdio(settings: Settings, folder: Path | None) -> None:
    if folder:
        _check_folder(folder := folder.resolve(), settings.data_dir.resolve())
    with ExitStack() as stack:
        scratch, real = DataDir(stack.enter_context(scratch_folder())), DataDir(settings.data_dir)
        scratch.home(OWNER).mkdir(parents=True)
        if real.site(OWNER).is_dir():
            scratch.site(OWNER).symlink_to(real.site(OWNER).resolve())
        services = stack.enter_context(wire(replace(settings, data_dir=scratch.root), os.environ, real.root))
        services.mcp_servers.close()  # A host's call approves code in the sandbox, and nothing beyond it.
        if settings.sandbox != "none" and not (sandbox := services.executor.sandbox).confined:
            raise Refusal(
                f"No sandbox works here. {sandbox.detail} To run code unconfined, set MAYIRUN_SANDBOX=none."
            )
        service = services.chat_service
        chat = service.registry.open(OWNER)
        working = WorkingFolder(service.files, chat, folder) if folder else None
        session = HostSession(service, chat, "MCP", approves=True, folder=working)
        threading.Thread(target=session.read_folder, name="tables", daemon=True).start()
        services.executor.survey()  # A cluster's libraries are known once its nodes are.
        server = make_server(
            lambda _: session,
            lambda _: HostRequest(),
            ", ".join(named_libraries(service.files.modules(OWNER))),
        )

        def end(*_: object) -> None:
            """The package reads stdin on a thread that nothing can interrupt, and that Python would wait for."""
            stack.close()
            sys.stderr.flush()
            os._exit(0)

        async def serve() -> None:
            async with stdio_server() as (received, sent):
                await server.run(received, sent, server.create_initialization_options())

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, end)
        anyio.run(serve)


def _check_folder(folder: Path, data: Path) -> None:
    if data.is_relative_to(folder) or folder.is_relative_to(data):
        raise Refusal(
            f"--folder cannot name {folder}, since code could then reach mayirun's own data; name another."
        )
    if Path(tempfile.gettempdir()).resolve().is_relative_to(folder):
        raise Refusal(
            f"--folder cannot name {folder}, which holds other runs' files; name a narrower folder."
        )
