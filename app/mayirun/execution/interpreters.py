"""Finds the programs that run code, and the libraries that they must be able to read."""

import json
import os
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from mayirun.errors import Refusal

WORKER_CODE = Path(__file__).resolve().parents[1] / "worker"
OLDEST_PYTHON = (3, 9)

# Simple enough for a Python that is too old to answer with its version.
_PROBE = """
import json, os, site, sys, sysconfig
paths = sysconfig.get_paths()
print("\\n" + json.dumps({
    "version": sys.version_info[:2],
    "executable": sys.executable,
    "prefixes": [sys.prefix, getattr(sys, "base_prefix", sys.prefix)],
    "standard": [paths["stdlib"], os.path.dirname(os.__file__)],
    "path": sys.path,
    "user_base": site.USER_BASE if site.ENABLE_USER_SITE else "",
}))
"""
# A prefix can be a project, `~/.local` or `/usr`, so it is never taken whole.
_PREFIX_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg", "Python", "Python3", "Resources")
_CONDA_PARTS = ("share", "ssl", "fonts", "etc/fonts")
# Those that a model is told of, by the names that it must import. It takes numpy and its like for granted.
_LIBRARIES = (
    "pandas matplotlib seaborn plotly altair scipy statsmodels sklearn sympy duckdb "
    "openpyxl docx pptx reportlab pypdf"
)


@dataclass(frozen=True)
class PythonInstallation:
    executable: Path
    libraries: tuple[Path, ...]
    packages: tuple[Path, ...]  # Its site-packages folders.
    user_base: str

    def lacks_bytecode(self) -> bool:
        """Whether libraries that workers import are uncompiled, as uv leaves them, and could be compiled."""
        folders = [site / name for site in self.packages for name in ("pandas", "matplotlib")]
        return any(os.access(f, os.W_OK) and not (f / "__pycache__").exists() for f in folders)


def named_libraries(modules: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in _LIBRARIES.split() if name in modules)


def inspect_python(given: Path) -> PythonInstallation:
    fix = "Give `--python` the path of a Python interpreter, such as .venv/bin/python."
    given = given.expanduser()
    if (given / "bin/python").exists():
        given /= "bin/python"
    # Not resolved: a virtual environment is recognised by where its link lies.
    program = given.absolute() if given.exists() else shutil.which(given)
    if not program:
        raise Refusal(f"There is no Python at {given}. {fix}")
    try:
        answer = subprocess.run(
            [program, "-E", "-c", _PROBE], cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
        found = json.loads(answer.stdout.splitlines()[-1])
        version = tuple(found["version"])
    except OSError as error:
        raise Refusal(f"{given} cannot be started ({error.strerror}). {fix}") from None
    except (subprocess.TimeoutExpired, ValueError, LookupError, TypeError):
        raise Refusal(f"{given} does not answer as Python does. {fix}") from None
    if version < OLDEST_PYTHON:
        raise Refusal(f"{given} is Python {version[0]}.{version[1]}. Give `--python` version 3.9 or later.")
    # Other entries of the path come from editable installs, which are projects rather than libraries.
    packages = [
        Path(entry) for entry in found["path"] if Path(entry).name in ("site-packages", "dist-packages")
    ]
    libraries = [Path(found["executable"]), *map(Path, found["standard"]), *packages]
    for prefix in map(Path, found["prefixes"]):
        parts = _PREFIX_PARTS + (_CONDA_PARTS if (prefix / "conda-meta").is_dir() else ())
        libraries += [prefix / part for part in parts]
    return PythonInstallation(
        Path(found["executable"]), tuple(libraries), tuple(packages), found["user_base"]
    )


def find_cloudpickle() -> Path:
    """Only workers import it."""
    spec = find_spec("cloudpickle")
    assert spec and spec.origin
    return Path(spec.origin).resolve().parent


def find_deno() -> Path:
    try:
        from deno import find_deno_bin

        return Path(find_deno_bin())
    except (ImportError, FileNotFoundError):
        if installed := shutil.which("deno"):
            return Path(installed).resolve()
        raise Refusal(
            "JavaScript needs Deno, which is not installed. Run `pip install 'deno>=2.9'` in mayirun's "
            "environment; where that has no build, as on Alpine, install the system's deno package."
        ) from None
