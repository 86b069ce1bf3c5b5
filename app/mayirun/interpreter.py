"""Sandboxed Python as a tool for agent libraries. What runs code is imported at the first use."""

import os
import re
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Self

from mayirun.errors import Refusal

if TYPE_CHECKING:
    from mayirun.execution.executor import LocalExecutor
    from mayirun.execution.jobs import Outcome, RunEnvironment

MAX_TIMEOUT = 86_400
NOT_APPROVED = "The user did not approve this code, so it was not run."
NO_INPUT = "Nobody can give input here. Put the values in the code."
NOT_SHOWN = "[A chart or image cannot be shown here. To keep it, save it to a file.]"
_SHOWN = re.compile(r"\A\[[\w ]+ was shown to the user\.\]\s")
STATE_LOST = "Python has restarted, so the variables of earlier calls are gone. Files are kept."


def code_interpreter(code: str) -> str:
    """Run a complete Python program and return what it printed, as StdOut and StdErr.

    Use it to calculate or to process data. Include every import, and print the results that you need.
    Each call starts afresh: no variables or files are kept. There is no network and no input, and time is limited.

    Args:
        code: The whole Python program.
    """
    with CodeInterpreter() as interpreter:
        return interpreter.run(code)


class CodeInterpreter:
    """A sandboxed Python that keeps its variables and files from one `run` to the next, until `close`.

    `approve` is given each program, which runs only if it returns True. `folder` is the one place that code can
    read and write; by default a temporary one. `timeout` is in seconds. `sandbox="none"` runs code unconfined.
    Where the last two are left out, MAYIRUN_RUN_TIMEOUT and MAYIRUN_SANDBOX count.
    """

    def __init__(
        self,
        *,
        approve: Callable[[str], bool] | None = None,
        folder: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        sandbox: str | None = None,
    ) -> None:
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout <= MAX_TIMEOUT):
            raise Refusal(f"`timeout` must be a number of seconds, above 0 and at most {MAX_TIMEOUT:,}.")
        self._approve = approve
        self._lock = threading.Lock()
        self._worker = ""
        with ExitStack() as cleanup:
            self._executor, self._run_env = _start_executor(cleanup, folder, timeout, sandbox)
            # Also when the object is collected or Python exits, for a caller who never closes it.
            self._close = weakref.finalize(self, cleanup.pop_all().close)

    def run(self, code: str) -> str:
        """Run Python code and return what it printed, as StdOut and StdErr.

        Use it to calculate or to process data, and print the results that you need. Variables and files are
        kept between calls. There is no network and no input, and time is limited.

        Args:
            code: The Python code.
        """
        if not isinstance(code, str):
            raise TypeError(f"code must be a string, not {type(code).__name__}.")
        with self._lock:
            if not self._close.alive:
                raise Refusal("This CodeInterpreter is closed; make a new one.")
            # Not mere truth: an async callback returns a coroutine, and a prompt may return "no".
            if self._approve and (answer := self._approve(code)) is not True:
                if answer:
                    raise TypeError(f"approve must return True or False, not {type(answer).__name__}.")
                return _format_result("", "", [NOT_APPROVED])
            return self._run(code)

    def close(self) -> None:
        """End the Python process, and delete the folder if it is a temporary one."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, code: str) -> str:
        from mayirun.execution.jobs import Job, Progress
        from mayirun.execution.run_control import RunControl

        control, notes = RunControl(), []

        def stop_on_input(progress: Progress) -> None:
            if progress.prompt is not None:
                notes.append(NO_INPUT)
                control.stop()

        job = Job("python", code, self._run_env, record=self._run_env.site.with_name("record"), grids=False)
        outcome = self._executor.run(job, control, stop_on_input)
        if self._worker not in ("", outcome.worker) and outcome.worker:
            notes.append(STATE_LOST)
        if outcome.worker:  # If this run ended the worker, its own notes say so.
            self._worker = self._executor.worker_id(self._run_env.folder)
        return _format_result(
            *_streams(outcome), list(dict.fromkeys([*(note.text for note in outcome.notes), *notes]))
        )


def _start_executor(
    cleanup: ExitStack, folder: str | os.PathLike[str] | None, timeout: float | None, sandbox: str | None
) -> "tuple[LocalExecutor, RunEnvironment]":
    import tempfile
    from dataclasses import fields

    from mayirun import settings
    from mayirun.execution.executor import LocalExecutor
    from mayirun.execution.jobs import Limits, RunEnvironment

    temporary = Path(
        cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mayirun-", ignore_cleanup_errors=True))
    )
    names = [limit.name for limit in fields(Limits)]
    # A program's sandbox must not depend on the app's config.toml, so the data folder is an empty one.
    variables = {f"MAYIRUN_{name.upper()}" for name in (*names, "sandbox")}
    environ = {name: value for name, value in os.environ.items() if name in variables}
    loaded = settings.load({"data_dir": temporary, "run_timeout": timeout, "max_workers": 1}, environ)
    limits = Limits(**{name: getattr(loaded, name) for name in names})
    sandbox = sandbox or loaded.sandbox
    executor = cleanup.enter_context(closing(LocalExecutor(limits, sandbox=sandbox)))
    if sandbox != "none" and not executor.sandbox.confined:
        raise Refusal(
            f"No sandbox works here, so no code is run. {executor.sandbox.detail} "
            'To run code unconfined, pass sandbox="none" or set MAYIRUN_SANDBOX=none.'
        )
    run_env = RunEnvironment(
        Path(folder).expanduser().resolve() if folder else temporary.resolve() / "files",
        temporary.resolve() / "site",
    )
    try:
        run_env.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(
            f"{run_env.folder} cannot be the `folder` ({error.strerror}); choose another."
        ) from None
    return executor, run_env


def _streams(outcome: "Outcome") -> tuple[str, str]:
    stdout: list[str] = []
    stderr: list[str] = []
    for output in outcome.outputs:
        if output.kind == "value":  # The chat echoes the last line's value, but a program does not print it.
            continue
        text = NOT_SHOWN if output.image or (output.file and not output.html) else _SHOWN.sub("", output.text)
        text += "" if output.kind in ("stdout", "stderr") else "\n"
        (stderr if output.kind in ("stderr", "error") else stdout).append(text)
    return "".join(stdout), "".join(stderr)


def _format_result(stdout: str, stderr: str, notes: list[str]) -> str:
    if notes and stderr and not stderr.endswith("\n"):
        stderr += "\n"
    return f"StdOut:\n{stdout}\nStdErr:\n{stderr}" + "".join(f"{note}\n" for note in notes)
