"""The proxy as a server of its own. Nothing here loads the chat."""

from contextlib import nullcontext

from flask import Flask, abort, request

from mayirun.models.profiles import ModelProfiles
from mayirun.models.servers import ModelServers
from mayirun.proxy import routes
from mayirun.settings import Settings
from mayirun.web.auth.request_checks import RequestChecks, matches, trust_proxies
from mayirun.web.http_worker import recognise_connection


def create_proxy_app(settings: Settings, servers: ModelServers) -> Flask:
    app = Flask("mayirun", static_folder=None)
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    checks = RequestChecks(settings)
    trust_proxies(app, settings)

    @app.before_request
    def guard() -> None:
        checks.check_host()
        if request.endpoint == "healthz":
            return
        key = checks.bearer()
        if settings.token and not checks.look_up(key, lambda offered: matches(offered, settings.token)):
            abort(401, "Use mayirun's token, MAYIRUN_TOKEN, as the API key.")
        recognise_connection()

    @app.get("/healthz")
    def healthz() -> tuple[str, dict[str, str]]:
        return "ok", {"Content-Type": "text/plain"}

    profiles = ModelProfiles(servers.folder, settings)
    app.register_blueprint(routes.blueprint(settings, servers, profiles, lambda *_: nullcontext()))
    app.register_error_handler(Exception, routes.explain)
    return app
