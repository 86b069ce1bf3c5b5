"""A server's tool, and what a call of it gave. All of it comes from that server, so it is untrusted."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

MAX_NAME = 64  # Model servers refuse a longer one.


@dataclass(frozen=True)
class McpTool:
    server: str
    own_name: str
    description: str
    schema: dict[str, Any] = field(hash=False)
    address: str = ""  # The server's command or url.
    host: str = ""  # Empty for a program on this machine.

    @cached_property
    def name(self) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.server}__{self.own_name}")[:MAX_NAME]

    @cached_property
    def digest(self) -> str:
        """Of all that an approval rests on."""
        known = [self.server, self.address, self.own_name, self.description, self.schema]
        return hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Content:
    text: str
    image: str = ""  # In base64.


@dataclass(frozen=True)
class McpResult:
    state: Literal["finished", "failed", "timed_out", "stopped"]
    contents: tuple[Content, ...] = ()
    problem: str = ""  # In mayirun's words, if the tool gave no answer.

    @property
    def text(self) -> str:
        return "\n".join(content.text for content in self.contents)
