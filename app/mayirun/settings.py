"""Every setting, declared once.

A flag wins over `MAYIRUN_NAME` in the environment, that over the Settings page, and that over the data
folder's config.toml.
"""

import difflib
import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import click
import platformdirs

from mayirun.errors import Refusal, TooLarge
from mayirun.json_file import JsonFile

T = TypeVar("T")
MB = 1024 * 1024
MAX_INSTRUCTIONS = 8_000  # characters
MAX_LIMIT = 100_000_000
_COUNT = click.IntRange(min=1)
_SECONDS = click.FloatRange(0, 30 * 86400, min_open=True)
_ADDRESS = re.compile(r"https?://([a-zA-Z0-9.-]+|\[[0-9a-fA-F]*:[0-9a-fA-F:]+\])(:\d+)?/?")
_PATH = click.Path(path_type=Path)
_FOLDER = click.Path(exists=True, path_type=Path)


def _setting(default: T, kind: Any, help: str, metavar: str | None = None) -> T:
    return field(default=default, metadata={"kind": kind, "help": help, "metavar": metavar})


@dataclass(repr=False)  # A repr would carry the secrets into logs.
class Settings:
    """Only `save` changes them, and only those that are on the Settings page."""

    data_dir: Path = _setting(Path(), _PATH, "Where chats, files and config.toml are kept.", "DIR")  # noqa: RUF009
    host: str = _setting("", click.STRING, "The address to listen on (127.0.0.1).", "HOST")
    port: int = _setting(8642, click.IntRange(0, 65535), "The port to listen on (8642, or PORT).", "PORT")
    lan: bool = _setting(False, click.BOOL, "Listen on every interface, unless --host is given.")
    no_browser: bool = _setting(False, click.BOOL, "Do not open a browser.")
    public_url: str = _setting("", click.STRING, "The address that people use, behind a reverse proxy.")
    allowed_hosts: str = _setting("", click.STRING, "More names to answer to, separated by commas.")
    trusted_proxy: str = _setting("", click.STRING, "Addresses whose X-Forwarded headers count, or *.")
    certfile: Path | None = _setting(None, _PATH, "Serve HTTPS with this certificate chain.", "FILE")  # noqa: RUF009
    keyfile: Path | None = _setting(None, _PATH, "The certificate's private key.", "FILE")  # noqa: RUF009
    token: str = _setting("", click.STRING, "The owner's sign-in token.")

    upstream: str = _setting(
        "",
        click.STRING,
        "A model server: OpenAI-compatible if it ends in /v1, else Ollama. May be repeated.",
        "URL",
    )
    upstream_key: str = _setting("", click.STRING, "A bearer key for the first model server.")
    model: str = _setting(
        "", click.STRING, "The model for new chats: a name, a GGUF file or hf:OWNER/REPO[:QUANT].", "NAME"
    )
    model_slots: int = _setting(0, click.IntRange(0, 1000), "Replies that are written at once; 0 chooses.")
    engine_threads: int = _setting(0, click.IntRange(0, 1024), "Threads for the built-in engine; 0 chooses.")
    cache_dir: Path | None = _setting(None, _PATH, "Where the built-in engine keeps models.")  # noqa: RUF009
    call_style: str = _setting(
        "auto", click.Choice(["auto", "native", "fence", "tag"]), "How the model is told to ask for a run."
    )
    context_window: int = _setting(
        0, click.IntRange(min=0), "The model's window in tokens; 0 asks the server."
    )
    model_timeout: float = _setting(120, _SECONDS, "Seconds of silence before a reply is given up.")
    warm_up: bool = _setting(True, click.BOOL, "Have a nearby model read the prompt while you type.")
    instructions: str = _setting("", click.STRING, "What the model is told in every chat.")
    max_steps: int = _setting(8, _COUNT, "Replies that may ask for runs in one turn.")

    run_timeout: float = _setting(60, _SECONDS, "The time limit of one run (60).", "SECONDS")
    python: Path | None = _setting(None, _PATH, "Run Python code with this interpreter.", "PATH")  # noqa: RUF009
    read: tuple[Path, ...] = _setting(
        (), _FOLDER, "A folder that your own runs may read in place. May be repeated.", "PATH"
    )
    sandbox: str = _setting(
        "auto",
        click.Choice(["auto", "bubblewrap", "landlock", "sandbox-exec", "none"]),
        "The sandbox to use.",
    )
    cluster: str = _setting("", click.STRING, "Run code on this Ray cluster's nodes.", "HOST:PORT")
    memory_limit: int = _setting(2048, _COUNT, "MB of memory for a run.")
    process_limit: int = _setting(128, _COUNT, "Processes for a run.")
    output_limit: int = _setting(50, _COUNT, "MB kept of a run's log.")
    disk_limit: int = _setting(8192, _COUNT, "MB in a chat's folder.")
    upload_limit: int = _setting(3072, _COUNT, "MB in one attached file.")
    guest_disk: int = _setting(4096, _COUNT, "MB for all that one guest keeps.")
    max_workers: int = _setting(
        0, click.IntRange(min=0), "Python workers in all; 0 goes by the machine's memory."
    )
    person_workers: int = _setting(4, _COUNT, "Chats of one person whose Python variables are kept at once.")
    worker_idle: float = _setting(1800, _SECONDS, "Seconds before an unused Python worker retires.")

    given: frozenset[str] = frozenset()  # Those that came from a flag or the environment.

    @property
    def listen_host(self) -> str:
        return self.host or ("0.0.0.0" if self.lan else "127.0.0.1")


DECLARED: Mapping[str, Field[Any]] = {
    setting.name: setting for setting in fields(Settings) if setting.metadata
}
PAGE_LIMITS = (
    "run_timeout",
    "memory_limit",
    "disk_limit",
    "upload_limit",
    "guest_disk",
    "max_steps",
    "model_timeout",
)
ON_PAGE = ("instructions", *PAGE_LIMITS)


def load(flags: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    """Combine the sources. A flag that was not given is None."""
    given: dict[str, Any] = {}
    for name in DECLARED:
        variables = [f"MAYIRUN_{name.upper()}", *(["PORT"] if name == "port" else [])]
        if variable := next((v for v in variables if environ.get(v)), None):
            given[name] = _convert(name, environ[variable], variable)
        if flags.get(name) is not None:
            given[name] = _convert(name, flags[name], "--" + name.replace("_", "-"))
    data_dir = given.setdefault("data_dir", platformdirs.user_data_path("mayirun"))
    settings = Settings(
        **_read_config(data_dir / "config.toml") | _read_saved(data_dir) | given, given=frozenset(given)
    )
    if settings.public_url and not _ADDRESS.fullmatch(settings.public_url):
        raise Refusal("public_url must be a whole address with no path, such as https://chat.example.org.")
    return settings


def saved_file(data_dir: Path) -> JsonFile:
    return JsonFile(data_dir / "settings.json")


def save(settings: Settings, typed: Mapping[str, str]) -> set[str]:
    """Stores what the Settings page changed, all or nothing, and returns the names."""
    names = [name for name in ON_PAGE if name in typed and name not in settings.given]
    values = {name: _convert(name, typed[name].replace("\r\n", "\n"), name) for name in names}
    if len(values.get("instructions", "")) > MAX_INSTRUCTIONS:
        raise TooLarge(
            f"The instructions are over the limit of {MAX_INSTRUCTIONS:,} characters; shorten them."
        )
    if large := next((name for name in names if name in PAGE_LIMITS and values[name] > MAX_LIMIT), None):
        raise Refusal(f"Correct {large}: it can be at most {MAX_LIMIT:,}.")
    changed = {name: value for name, value in values.items() if value != getattr(settings, name)}
    with saved_file(settings.data_dir).change() as saved:
        saved.update(changed)
    vars(settings).update(changed)
    return set(changed)


def _read_saved(data_dir: Path) -> dict[str, Any]:
    file = saved_file(data_dir)
    saved = file.read()
    return {name: _convert(name, saved[name], f"{name} in {file.path}") for name in ON_PAGE if name in saved}


def _convert(name: str, value: Any, source: str) -> Any:
    if name != "read":
        return _convert_one(name, value, source)
    paths = value if isinstance(value, list | tuple) else filter(None, str(value).split(os.pathsep))
    return tuple(_convert_one(name, os.path.expanduser(str(path)), source) for path in paths)  # noqa: PTH111


def _convert_one(name: str, value: Any, source: str) -> Any:
    try:
        converted = DECLARED[name].metadata["kind"].convert(str(value).strip(), None, None)
    except click.BadParameter as error:
        raise Refusal(f"Correct {source}: {error.message}") from None
    if isinstance(converted, float) and math.isnan(converted):
        raise Refusal(f"Correct {source}: it must be a number.")
    # Links are not resolved: a virtual environment's python is one. Path.expanduser raises for an unknown user.
    return Path(os.path.expanduser(converted)).absolute() if isinstance(converted, Path) else converted  # noqa: PTH111


def _read_config(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        # Windows editors and shells write a byte order mark, or UTF-16.
        table = tomllib.loads(
            data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        )
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise Refusal(f"{path} cannot be read ({error.strerror}); make it readable or remove it.") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f'Correct {path}: {error}. Lines look like: model = "name"') from None

    values = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name == "data_dir":
            raise Refusal(f"Remove data_dir from {path} and use --data-dir or MAYIRUN_DATA_DIR.")
        if name not in DECLARED:
            near = difflib.get_close_matches(name, DECLARED, n=1)
            fix = f"did you mean {near[0]}?" if near else "remove it."
            raise Refusal(f"{path} has an unknown setting, {key}; {fix}")
        if name == "upstream" and isinstance(value, list):
            value = " ".join(map(str, value))
        if isinstance(value, dict | list) and name != "read":
            raise Refusal(f"Correct {key} in {path}: it takes a single value.")
        values[name] = _convert(name, value, f"{key} in {path}")
    return values
