"""Routes for one model's profile: seeing it, overruling it, and testing the model."""

from typing import get_args
from urllib.parse import urlencode

from flask import Blueprint, Response, render_template, request

from mayirun.chat import options
from mayirun.errors import Refusal
from mayirun.models.profiles import Choices, Profile, Style
from mayirun.models.server import ModelServer
from mayirun.web.auth.access import owner_only
from mayirun.web.context import macros, reloaded, services
from mayirun.web.render.sidebar import sidebar_values

routes = Blueprint("model_profile", __name__, url_prefix="/settings/profile")

_SWITCH = {"": None, "true": True, "false": False}
_LESSONS = {
    "refuses_tools": "Its server refused tools.",
    "refuses_images": "Its server refused an image.",
    "makes_calls": "It makes tool calls.",
    "prefers_fences": "Offered tools, it did better with plain code blocks.",
    "thinks": "It thinks before it answers.",
}


def _asked() -> tuple[ModelServer, Profile, str]:
    server = services().servers.by_label(request.args.get("server", ""))
    profile = services().profiles.profile(server, request.args.get("model", "")[: options.MAX_NAME])
    return server, profile, urlencode({"server": server.label, "model": profile.model})


@routes.get("")
@owner_only
def page() -> str:
    server, profile, query = _asked()
    return render_template(
        "model_profile.html",
        address=server.backend.address,
        reported=server.describe(profile.model),
        profile=profile,
        lessons=[sentence for fact, sentence in _LESSONS.items() if getattr(profile.saved.learnt, fact)],
        overruling=[
            name
            for name, usual in (("call_style", "auto"), ("context_window", 0))
            if getattr(services().settings, name) != usual
        ],
        query=query,
        test=_test_status(profile, query),
        **sidebar_values("settings"),
    )


@routes.post("")
@owner_only
def choose() -> Response:
    form = request.form
    try:
        style = {"": None, **{style: style for style in get_args(Style)}}[form.get("style", "")]
        vision, thinking = (_SWITCH[form.get(name, "")] for name in ("vision", "thinking"))
    except KeyError:
        raise Refusal("Pick one of the listed values.") from None
    window = options.number(form.get("window", ""), "The window size", options.MIN_WINDOW, options.MAX_WINDOW)
    temperature = options.number(form.get("temperature", ""), "The temperature", 0, options.MAX_TEMPERATURE)
    services().profiles.choose(
        _asked()[1], Choices(style, int(window) if window else None, vision, thinking, temperature)
    )
    return reloaded()


@routes.post("/reset")
@owner_only
def reset() -> Response:
    server, profile, _ = _asked()
    services().profiles.reset(profile)
    server.forget_facts()
    return reloaded()


@routes.post("/test")
@owner_only
def start_test() -> str:
    server, profile, query = _asked()
    services().tester.start(server, profile.model)
    return str(macros("model_test.html").running(services().tester.status, query))


@routes.get("/test")
@owner_only
def test_progress() -> str | Response:
    return _test_status(*_asked()[1:]) or reloaded()


@routes.post("/test/stop")
@owner_only
def stop_test() -> Response:
    services().tester.stop()
    return reloaded()


def _test_status(profile: Profile, query: str) -> str:
    tester = services().tester
    return macros("model_test.html").running(tester.status, query) if tester.testing == profile.key else ""
