"""What the templates may call."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment
from markupsafe import Markup, escape

from mayirun.chat.effects import size_of
from mayirun.errors import Refusal
from mayirun.invisible_text import has_hidden_characters
from mayirun.messages import GRID, Call, ChatInfo, Output
from mayirun.store.search import END, START
from mayirun.userdata import recipe_code
from mayirun.userdata.csv_export import plain
from mayirun.userdata.recipe_inputs import holds
from mayirun.userdata.tools import computes_a_name
from mayirun.web import grids, share_links
from mayirun.web.context import chat_service, services
from mayirun.web.render import frames, highlight, markdown
from mayirun.web.render.sanitising import sanitised
from mayirun.web.routes import assets
from mayirun.web.routes.files import is_image

_JSON_LIKE = re.compile(r'true|false|null|-?[\d.eE+-]+|".*"|\[.*\]|\{.*\}', re.DOTALL)
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


def record_folder(info: ChatInfo, call: Call) -> Path:
    return chat_service().files.record(chat_service().registry.open(info.owner, info.id), call.id)


def first_page(record: Path | None, output: Output) -> grids.Page | None:
    with suppress(Refusal):
        if record and output.file_type == GRID:
            return grids.read_page(record / output.file, grids.View())
    return None


def rounded(number: str) -> str:
    """To six decimals, as pandas prints it."""
    with suppress(ValueError):
        if "." in number and abs(value := float(number)) < 1e15:
            return str(round(value, 6)) if abs(value) >= 0.001 or not value else f"{value:.6g}"
    return number[:200]


def sentence(text: str) -> Markup:
    """The app's own messages put commands in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def argument(value: object) -> str:
    """A text that could be taken for another kind of value, or whose ends do not show, stands in quotes."""
    is_plain = isinstance(value, str) and value.strip() == value != "" and not _JSON_LIKE.fullmatch(value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False, indent=1)


def excerpt(text: str) -> Markup:
    return Markup(str(escape(text)).replace(START, "<b>").replace(END, "</b>"))


def install(environment: Environment) -> None:
    environment.globals.update(asset=assets.address, record_folder=record_folder, first_page=first_page)
    environment.filters.update(
        markdown=markdown.render,
        highlight=highlight.highlight,
        for_approval=highlight.for_approval,
        visible=highlight.visible,
        sanitised=sanitised,
        sentence=sentence,
        excerpt=excerpt,
        size=size_of,
        qr_code=share_links.qr_code,
        rounded=rounded,
        frame_kind=lambda output: frames.KINDS.get(output.file_type),
        path=quote,
        plain=plain,
        argument=argument,
        holds=holds,
        recipe_values=partial(_unless_invalid, recipe_code.values),
        left_in_texts=partial(_unless_invalid, recipe_code.left_in_texts),
        recipe_parameters=recipe_code.parameters,
        moment=lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)),
        thousands="{:,}".format,
        uncoloured=lambda text: _TERMINAL_CODES.sub("", text),
    )
    environment.tests.update(
        computing_a_name=computes_a_name,
        image=is_image,
        always_allowed=lambda tool: services().mcp_servers.is_always_allowed(tool),
        hiding=has_hidden_characters,
    )


def _unless_invalid(read: Callable[[str], object], code: str) -> object:
    """A recipe's code need not be valid while it is being edited."""
    try:
        return read(code)
    except Refusal:
        return {}
