"""What the templates may call."""

import re
import time
from urllib.parse import quote

import nh3
from jinja2 import Environment
from markupsafe import Markup, escape

from mayirun.chat.effects import size_of
from mayirun.invisible_text import has_hidden_characters
from mayirun.store.search import END, START
from mayirun.userdata.csv_export import plain
from mayirun.userdata.tools import computes_a_name
from mayirun.web import share_links
from mayirun.web.render import highlight, markdown
from mayirun.web.routes import assets
from mayirun.web.routes.files import is_image, media_type

_TAGS = (
    "a b blockquote br caption code dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i li ol p pre s small span "
    "strong sub summary sup table tbody td tfoot th thead tr u ul"
)
_ATTRIBUTES = {"*": set(), "a": {"href"}, "td": {"colspan", "rowspan"}, "th": {"colspan", "rowspan"}}
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


def sanitised(html: str) -> Markup:
    """A run's HTML: text and tables, but no classes, ids, styles, forms or images to imitate the app with."""
    return Markup(
        nh3.clean(
            html,
            tags=set(_TAGS.split()),
            attributes=_ATTRIBUTES,
            url_schemes={"http", "https"},
            url_relative="deny",
            set_tag_attribute_values={"a": {"target": "_blank"}},
        )
    )


def sentence(text: str) -> Markup:
    """The app's own messages put commands in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def excerpt(text: str) -> Markup:
    return Markup(str(escape(text)).replace(START, "<b>").replace(END, "</b>"))


def install(environment: Environment) -> None:
    environment.globals["asset"] = assets.address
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
        media_type=media_type,
        path=quote,
        plain=plain,
        moment=lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)),
        thousands="{:,}".format,
        uncoloured=lambda text: _TERMINAL_CODES.sub("", text),
    )
    environment.tests.update(
        computing_a_name=computes_a_name,
        image=is_image,
        hiding=has_hidden_characters,
    )
