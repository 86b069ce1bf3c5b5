"""The proxy's routes, for the app and for a server of their own. Nothing here loads the chat."""

from flask import Blueprint, Flask, request

from mayirun.backends.protocol import Backend
from mayirun.proxy import routes
from mayirun.proxy.relay import Relay
from mayirun.settings import Settings
from mayirun.web.perimeter import Perimeter


def proxy_routes(settings: Settings, backend: Backend) -> Blueprint:
    return routes.blueprint(
        Relay(
            backend,
            call_style=settings.call_style,
            window=settings.context_window,
            silence=settings.model_timeout,
        )
    )


def create_proxy_app(settings: Settings, backend: Backend) -> Flask:
    app = Flask("mayirun", static_folder=None)
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    perimeter = Perimeter(settings)

    @app.before_request
    def guard() -> None:
        perimeter.check_host()
        if request.endpoint != "healthz":
            perimeter.check_bearer(settings.token)

    @app.get("/healthz")
    def healthz() -> tuple[str, dict[str, str]]:
        return "ok", {"Content-Type": "text/plain"}

    app.register_blueprint(proxy_routes(settings, backend))
    app.register_error_handler(Exception, routes.explain)
    return app
