"""The Python worker's life: take a request, do it, say `done`.

An interrupt is raised only inside the work itself, so the loop survives any number of them. A fork that
comes back here exits, so only one process ever speaks for the worker.
"""

from __future__ import annotations

import importlib
import os
import signal
import site
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import forking, relations, threads, tracebacks
from .channel import Channel, HostError
from .display import DisplayPublisher, configure_pandas
from .import_hooks import after_import
from .mcp_tools import make_get_tool
from .plots import render
from .shell import Shell
from .sql import make_sql
from .streams import Streams

if TYPE_CHECKING:
    from .variables import Variables

Result = dict[str, Any]

TEXT_PIECE = 500_000  # characters; in any script, they fit one message


class RequestLoop:
    def __init__(self, sites: list[str]) -> None:
        self._folder = os.getcwd()  # noqa: PTH109
        self._site_versions = dict.fromkeys(sites, 0)
        self._interruptible = self._interrupted = False
        self._transfer = Path.home().with_name("transfer")
        self._kept: Variables | None = None
        self._loaded: set[str] = set()  # The names that loading tables has bound since the last save.
        self._channel = Channel()
        self._streams = Streams(self._channel)
        self._publisher = DisplayPublisher(self._channel, self._streams)
        self._shell = Shell(self._publisher, self._folder)
        request = self._channel.request
        vars(sys.modules["builtins"]).update(
            __request__=request, sql=make_sql(request), getTool=make_get_tool(request)
        )
        vars(sys.modules["builtins"])["as_attached"] = self._shell.attachments.as_attached
        after_import("pandas", configure_pandas)
        relations.install(self._folder)
        forking.install()
        threads.install()
        self._reset()

    def serve(self) -> None:
        self._channel.send({"type": "ready"})
        while True:
            request = self._channel.receive()
            if request["type"] == "reply":  # Its call was interrupted.
                continue
            self._reset()
            self._channel.run = request["run"]
            relations.limit_memory(request["memory_limit"])
            result = {"run": self._run, "load": self._load}.get(request["type"], self._keep)(request)
            self._streams.flush()
            try:
                self._channel.finish(result)
            except (HostError, TypeError, ValueError) as error:
                self._channel.run = request["run"]
                self._channel.finish({"ok": False, "error": f"The result could not be sent: {error}"})

    def _reset(self) -> None:
        if self._interrupted:  # The app killed that run's processes, and nothing will wait for them.
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
        self._interrupted = False
        signal.signal(signal.SIGUSR2, self._on_interrupt)
        self._streams.reset()
        with suppress(OSError):
            os.chdir(self._folder)
            for folder, known in self._site_versions.items():
                if (version := Path(folder).stat().st_mtime_ns) != known:
                    self._site_versions[folder] = version
                    site.addsitedir(folder)  # At the end of the path, so it hides none of the environment.
                    importlib.invalidate_caches()

    def _on_interrupt(self, *_: object) -> None:
        self._interrupted = True
        if self._interruptible:
            self._channel.interrupt()

    def _load(self, request: dict[str, Any]) -> Result:
        attachments = self._shell.attachments

        def progress(share: float) -> None:
            self._channel.request("progress", {"share": share})

        def work() -> Result:
            memory = 0 if request["as_relation"] else request["memory_limit"] * 2**20
            file, variable = request["file"], request["variable"]
            loaded = attachments.load(
                file, variable, request["options"], request["reading"], memory, progress
            )
            if loaded.get("tables") and Path(self._folder, file).is_symlink():
                self._note_project_tables(request, loaded["tables"])
            text = self._shell.values()[variable] if loaded.get("document") else ""
            for start in range(0, len(text), TEXT_PIECE):
                self._channel.request("text", {"text": text[start : start + TEXT_PIECE]})
            return loaded

        result = self._catch_errors(work)
        self._loaded |= {"df", *attachments.variables(), *attachments.state()}
        attachments.bind_df(request["files"])
        return result

    def _note_project_tables(self, request: dict[str, Any], tables: list[dict[str, Any]]) -> None:
        from .variables import pickling, project_tables

        project_tables.forget([file for file in request["files"] if file != request["file"]])
        values = self._shell.values()
        if frames := {
            each["variable"]: values[each["variable"]] for each in tables if not each.get("is_relation")
        }:
            source = project_tables.source_of(
                self._folder, request["file"], request["variable"], request["options"]
            )
            pickling.note_project_tables(source, frames)

    def _keep(self, request: dict[str, Any]) -> Result:
        """Saves or restores variables."""
        shell = self._shell

        def work() -> Result:
            variables = self._variables()
            if request["type"] == "save":
                from .variables import project_tables

                project_tables.forget(request["files"])
                shell.attachments.keep_only(request["files"])
                if not request["code"]:
                    shell.attachments.bind_df(request["files"])
                loaded, self._loaded = self._loaded, set()
                rereadable = shell.attachments.relation_names()
                return variables.save(shell.values(), request["code"], loaded, request["seconds"], rereadable)
            if request["type"] == "export_plain":
                return variables.export_plain(shell.values())
            if request["type"] == "import_plain":
                return variables.import_plain(request["plain"], request["variables"])
            with self._folder_on_path(request["local_imports"]):
                return variables.restore(shell.values(), request["variables"])

        return {**self._catch_errors(work), "readings": shell.attachments.readings()}

    def _variables(self) -> Variables:
        if not self._kept:
            from .variables import Variables, blobs

            blobs.connect(self._channel.request, self._transfer)
            self._kept = Variables(self._streams.secrets, self._shell.replace_values)
        return self._kept

    @contextmanager
    def _folder_on_path(self, allowed: bool) -> Iterator[None]:
        """Last on the path, and only now, so that a file in the folder cannot pose as a library."""
        if allowed:
            sys.path.append(self._folder)
        sys.path_importer_cache.pop(self._folder, None)
        sys.dont_write_bytecode = True  # It would land among the chat's files.
        try:
            yield
        finally:
            with suppress(ValueError):
                sys.path.remove(self._folder)

    @contextmanager
    def _in_environment(self, secrets: dict[str, str]) -> Iterator[None]:
        self._streams.secrets += [value for value in secrets.values() if value not in self._streams.secrets]
        replaced = {name: os.environ[name] for name in secrets if name in os.environ}
        os.environ.update(secrets)
        try:
            yield
        finally:
            for name in secrets:
                os.environ.pop(name, None)
            os.environ.update(replaced)

    def _run(self, request: dict[str, Any]) -> Result:
        shell, earlier = self._shell, set(threading.enumerate())
        self._publisher.grid_seconds = request["grid_seconds"]
        shell.attachments.keep_only(request["files"])
        shell.attachments.bind_df(request["files"])
        with self._folder_on_path(request["local_imports"]), self._in_environment(request["secrets"]):
            result = self._catch_errors(lambda: self._execute(request, earlier))
            if not self._interrupted:
                plot_result = self._catch_errors(shell.plots.show_open)
                result = plot_result if result["ok"] else result
        started = set(threading.enumerate()) - earlier
        if self._interrupted:
            threads.end(started)
        result["threads"] = any(
            t.is_alive() and (self._interrupted or not threads.is_pool_thread(t)) for t in started
        )
        return {
            **result,
            "saved": shell.plots.end_run(),
            "notes": list(dict.fromkeys(shell.notes)),
            "hint": shell.hint,
            "nan_hint": shell.nan_hint,
        }

    def _execute(self, request: dict[str, Any], earlier: set[threading.Thread]) -> None:
        try:
            value = self._shell.execute(request["code"], request["local_imports"], request["check_imports"])
        except Exception as error:
            self._shell.update_hint(error)
            raise
        if self._channel.forked:
            return
        # As at the end of a script.
        for thread in set(threading.enumerate()) - earlier:
            if not thread.daemon and not threads.is_pool_thread(thread):
                thread.join()
        self._shell.show_result(value)
        self._shell.update_hint(None)

    def _catch_errors(self, work: Callable[[], Result | None]) -> Result:
        result: Result
        try:
            try:
                self._interruptible = True
                result = work() or {"ok": True}
            finally:
                self._interruptible = False
        except BaseException as error:
            self._interruptible = False
            if isinstance(error, SystemExit) and error.code in (None, 0):
                result = {"ok": True}
            else:
                result = self._describe(error)
        if self._channel.forked:
            with suppress(Exception):
                self._streams.flush()
                os.write(2, f"{result['error']}\n".encode(errors="replace"))
            os._exit(0 if result["ok"] else 1)
        return result

    def _describe(self, error: BaseException) -> Result:
        try:
            return tracebacks.describe(error, self._folder)
        except Exception:  # An exception's own methods can raise, and memory may be short.
            lacked = "memory" if isinstance(error, MemoryError) else ""
            return {"ok": False, "error": type(error).__name__, "lacked": lacked}


def _preload() -> None:
    """Do now what makes a first table or chart slow. An environment may lack any of these."""
    for name in (
        "numpy",
        "pandas",
        "pandas.io.formats.html",
        f"{__package__}.readers",
        f"{__package__}.tables",
        f"{__package__}.variables",
    ):
        with suppress(Exception):
            importlib.import_module(name)
    with suppress(Exception):
        pyplot = importlib.import_module("matplotlib.pyplot")
        figure, axes = pyplot.subplots()
        axes.set_title("0")
        with suppress(KeyError):
            sys.modules["pandas"].DataFrame({"a": [1, 2]}).plot(ax=axes)
        render(figure)
        pyplot.close(figure)


def main(sites: list[str], *, preload: bool) -> None:
    sys.argv = [""]
    loop = RequestLoop(sites)
    if preload:
        _preload()
    loop.serve()
