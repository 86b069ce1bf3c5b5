"""Decides how each kind of worker is started: its command, environment, access and hard limits."""

import os
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution import supervisor
from mayirun.execution.interpreters import (
    WORKER_CODE,
    PythonInstallation,
    find_cloudpickle,
    find_deno,
    inspect_python,
)
from mayirun.execution.jobs import Limits, OwnerPaths, RunEnvironment
from mayirun.execution.limits import MB
from mayirun.execution.sandboxes.access import allow, with_folders
from mayirun.execution.sandboxes.choice import NAMES, Confine, Sandbox, choose, unconfined
from mayirun.execution.supervised_process import REPLY_FIFO, Process, make_scratch
from mayirun.execution.worker_connection import WorkerConnection

CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "DENO_CERT")
DENO_FLAGS = (
    "--quiet",
    "--no-prompt",
    "--no-remote",
    "--no-npm",
    "--no-config",
    "--no-lock",
    "--no-code-cache",
)
MATH_THREADS = 4
# The memory limit is on what is used, and is watched. What is reserved has only a backstop, this many MB beyond
# twice that limit: pyarrow and Deno reserve gigabytes that they never touch.
RESERVED_MEMORY = 4096
THREAD_HEADROOM = 1024
PROBE_FILES = 16  # More than trying a sandbox makes.


class WorkerStarter:
    """Thread-safe. The interpreter and the sandbox are each examined once, when first needed."""

    def __init__(
        self,
        limits: Limits,
        sandbox: str,
        python: Path | None,
        private: tuple[Path, ...],
        owner: OwnerPaths | None,
    ) -> None:
        if sandbox not in NAMES:
            raise Refusal(
                f"There is no sandbox called {sandbox!r}. Set `sandbox` to one of {', '.join(NAMES)}."
            )
        self._limits, self._sandbox_name, self._python_path, self._private = limits, sandbox, python, private
        self._owner = owner
        self._lock = threading.RLock()
        self._python: PythonInstallation | None = None
        self._sandbox: Sandbox | None = None
        self._font_lists: dict[str, bytes] = {}

    def python(self) -> PythonInstallation:
        with self._lock:
            self._python = self._python or inspect_python(self._python_path or Path(sys.executable))
            return self._python

    def sites(self, own: Path) -> list[Path]:
        """The folders of installed packages that a person's runs have, in the order of their path."""
        return list(dict.fromkeys([own, self._owner.site if self._owner else own]))

    def modules(self, site: Path) -> set[str]:
        """The packages that those runs could import, going by the names of their folders."""
        found: set[str] = set()
        for folder in (*self.python().packages, *self.sites(site)):
            with suppress(OSError):
                found.update(os.listdir(folder))  # noqa: PTH208
        return found

    def sandbox(self) -> Sandbox:
        with self._lock:
            if not self._sandbox:
                # Without disk space to try them, every sandbox would seem broken, and code would run with none.
                if self._sandbox_name != "none" and (problem := _scratch_problem()):
                    return Sandbox("none", problem, None)
                try:
                    python = self.python()
                except Refusal:  # JavaScript can still run.
                    python = inspect_python(Path(sys.executable))
                self._sandbox = choose(self._sandbox_name, python)
            return self._sandbox

    def confine(self) -> Confine:
        sandbox = self.sandbox()
        if not sandbox.confine:
            raise Refusal(sandbox.detail)
        return sandbox.confine

    def start_python(self, run_env: RunEnvironment, *, preload: bool = False) -> WorkerConnection:
        return self._start_python(run_env, self.confine(), preload=preload)

    def start_compiler(self, empty: Path) -> WorkerConnection:
        """A worker that only imports the usual libraries, unconfined, so that Python can save their bytecode.

        Libraries are read-only in a sandbox, where every worker would otherwise compile pandas afresh.
        """
        return self._start_python(RunEnvironment(empty, empty), unconfined, preload=True)

    def remember_fonts(self, unused: WorkerConnection) -> None:
        """Keep matplotlib's slow-to-build font list for later workers. Only from one that has run no code."""
        with suppress(OSError):
            lists = (unused.process.scratch / "home/matplotlib").glob("fontlist-*.json")
            self._font_lists = {path.name: path.read_bytes() for path in lists}

    def start_javascript(self, run_env: RunEnvironment) -> WorkerConnection:
        deno, confine, scratch = find_deno(), self.confine(), make_scratch()
        heap = 2 * self._limits.memory_limit  # Beyond the limit that is watched.
        written = _deno_paths(Path(), scratch)
        read = _deno_paths(Path(), scratch, *self._read_in_place(run_env), *_project_files(run_env))
        arguments = [str(deno), "run", *DENO_FLAGS, f"--v8-flags=--max-old-space-size={heap}"]
        arguments += [f"--allow-read={read}", f"--allow-write={written}", "--allow-env"]
        arguments += ["--allow-net"] if run_env.network else []
        arguments += [str(WORKER_CODE / "js/worker.js"), str(scratch / REPLY_FIFO)]
        environment = {
            "DENO_DIR": f"{os.devnull}/none",  # Deno then keeps its caches in memory, and starts sooner.
            "DENO_NO_UPDATE_CHECK": "1",
            "DENO_NO_PACKAGE_JSON": "1",
            "DENO_TLS_CA_STORE": "mozilla,system" if run_env.network else "mozilla",
        }
        return self._start(run_env, confine, scratch, arguments, [deno], environment, named_reply=True)

    def _start_python(self, run_env: RunEnvironment, confine: Confine, *, preload: bool) -> WorkerConnection:
        python = self.python()
        for site in (sites := [site.resolve() for site in self.sites(run_env.site)]):
            site.mkdir(parents=True, exist_ok=True)
        scratch = make_scratch()
        (settings := scratch / "home/matplotlib").mkdir()
        for name, content in self._font_lists.items():
            (settings / name).write_bytes(content)
        threads = str(min(os.cpu_count() or 1, MATH_THREADS))
        environment = {
            "PATH": f"{python.executable.parent}:/usr/local/bin:/usr/bin:/bin",
            "PYTHONUNBUFFERED": "1",
            "PYTHONUTF8": "1",
            **({} if run_env.network else {"PIP_NO_INDEX": "1"}),  # Or pip would keep trying to reach one.
            "MPLBACKEND": "Agg",
            "MPLCONFIGDIR": str(settings),
            "OPENBLAS_NUM_THREADS": threads,
            "OMP_NUM_THREADS": threads,
            **({"PYTHONUSERBASE": python.user_base} if python.user_base else {"PYTHONNOUSERSITE": "1"}),
        }
        cloudpickle = find_cloudpickle()
        arguments = [str(python.executable), str(WORKER_CODE / "__main__.py"), str(cloudpickle)]
        arguments += [*map(str, sites), *(["--preload"] if preload else [])]
        libraries = [*python.libraries, *sites, cloudpickle]
        return self._start(run_env, confine, scratch, arguments, libraries, environment)

    def _start(
        self,
        run_env: RunEnvironment,
        confine: Confine,
        scratch: Path,
        arguments: list[str],
        libraries: list[Path],
        own_environment: dict[str, str],
        *,
        named_reply: bool = False,
    ) -> WorkerConnection:
        names = CERTIFICATE_VARIABLES if run_env.network else ()
        certificates = {name: os.environ[name] for name in names if os.environ.get(name)}
        readable = [*libraries, WORKER_CODE, *_project_files(run_env)]
        readable += filter(Path.is_file, map(Path, certificates.values()))
        try:
            run_env.folder.mkdir(parents=True, exist_ok=True)
            access = allow(run_env.folder, scratch, readable, self._hidden(run_env), network=run_env.network)
            access = with_folders(access, self._read_in_place(run_env), self._private)
            command = confine(tuple(arguments), access)
        except BaseException:
            supervisor.remove_scratch(str(scratch))
            raise
        process = Process(
            command,
            folder=access.folder,
            scratch=scratch,
            environment=_environment(scratch) | certificates | own_environment,
            rlimits=self._rlimits(),
            named_reply=named_reply,
        )
        return WorkerConnection(process, run_env)

    def _read_in_place(self, run_env: RunEnvironment) -> tuple[Path, ...]:
        return self._owner.readable if self._owner and run_env.folder.parent == self._owner.folders else ()

    def _hidden(self, run_env: RunEnvironment) -> list[Path]:
        """What must stay out of sight even if it lies inside a folder of libraries."""
        folder, site = run_env.folder.resolve(), run_env.site.resolve()
        hidden = [*self._private, folder.parent, Path(os.path.commonpath([folder, site]))]
        with suppress(OSError, RuntimeError):
            hidden.append(Path.home())
        with suppress(OSError):
            if any(Path(sign).exists() for sign in (".git", ".env", "pyproject.toml")):
                hidden.append(Path.cwd())
        return hidden

    def _rlimits(self) -> dict[str, int]:
        """Backstops for what could go wrong between two checks of `LimitChecker`."""
        limits = {"RLIMIT_CORE": 0, "RLIMIT_FSIZE": self._limits.disk_limit * MB}
        if sys.platform == "linux":
            limits["RLIMIT_DATA"] = (2 * self._limits.memory_limit + RESERVED_MEMORY) * MB
            # This one counts the threads of all the user's programs; the machine's total bounds those.
            with suppress(OSError):
                threads = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
                limits["RLIMIT_NPROC"] = threads + self._limits.process_limit + THREAD_HEADROOM
        return limits


def _project_files(run_env: RunEnvironment) -> list[Path]:
    return [run_env.project_files.resolve()] if run_env.project_files else []


def _deno_paths(*paths: Path) -> str:
    """Deno cannot be given one that has a comma, so it gets the folder above. The sandbox is still exact."""
    return ",".join(next(str(up) for up in (path, *path.parents) if "," not in str(up)) for path in paths)


def _scratch_problem() -> str:
    try:
        with tempfile.TemporaryDirectory(prefix="mayirun-") as probe:
            for number in range(PROBE_FILES):
                Path(probe, str(number)).write_bytes(bytes(4096))
    except OSError as error:
        return (
            f"No code can run, since the temporary folder cannot be written ({error.strerror}). "
            "Free some space, or set TMPDIR."
        )
    return ""


def _environment(scratch: Path) -> dict[str, str]:
    """Built from nothing, since the server's environment holds keys."""
    return {
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "USER": "sandbox",
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "NO_COLOR": "1",
        "TERM": "dumb",
        **({"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}),
    }
