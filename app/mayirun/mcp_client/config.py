"""`mcp.json`, in the form that most hosts use, and the same from what the owner types."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from mayirun.errors import Refusal
from mayirun.store import codec

KEY = "mcpServers"
MAX_TYPED = 10_000  # characters
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")
_SETTING = re.compile(r"([\w-]+)\s*[=:]\s*(.*)", re.ASCII)


@dataclass(frozen=True)
class ServerConfig:
    command: str = ""
    args: tuple[str, ...] = ()
    cwd: str = ""
    url: str = ""
    type: str = ""
    disabled: bool = False
    env: dict[str, str | int | float | bool] = field(default_factory=dict, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def host(self) -> str:
        """Where calls are sent; empty for a program on this machine."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def shown(self) -> str:
        """Without the parts of an address in which keys stand."""
        address = urlsplit(self.url)
        return (
            f"{address.scheme}://{self.host}{address.path}"
            if self.url
            else shlex.join([self.command, *self.args])
        )


def read_entry(entry: object) -> ServerConfig:
    try:
        config = codec.build(ServerConfig, entry)
        is_address = urlsplit(config.url).scheme in ("http", "https") and bool(config.host)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"][:2])) or "its entry"
        raise Refusal(f"In mcp.json, {place} is not of the right kind; correct it.") from None
    except ValueError:
        raise Refusal("Its url is no valid address; correct it.") from None
    if config.type == "sse":
        raise Refusal("The old SSE transport is not supported; use the server's Streamable HTTP address.")
    if bool(config.command) == bool(config.url) or (config.url and not is_address):
        raise Refusal("It needs either a command, or a url that starts with http:// or https://.")
    return config


def typed_entry(name: str, target: str, settings: str) -> dict[str, Any]:
    """`target` is a command line or an address. `settings` has its variables or headers, one on each line."""
    if not _NAME.fullmatch(name) or "__" in name:
        raise Refusal("Call the server by up to 32 letters, digits, - or single _, such as files.")
    if len(target) + len(settings) > MAX_TYPED:
        raise Refusal(f"That is over the limit of {MAX_TYPED:,} characters; put it in mcp.json.")
    pairs = [_SETTING.fullmatch(line.strip()) for line in settings.splitlines() if line.strip()]
    if not all(pairs):
        raise Refusal("Write each variable or header on a line of its own, as NAME=value.")
    values = {pair[1]: pair[2] for pair in pairs if pair}
    try:
        command, *args = shlex.split(target) or [""]
    except ValueError:
        raise Refusal("A quote in the command is not closed; close it.") from None
    entry = (
        {"url": target.strip(), "headers": values}
        if "://" in command
        else {"command": command, "args": args, "env": values}
    )
    read_entry(entry)
    return {key: value for key, value in entry.items() if value}
