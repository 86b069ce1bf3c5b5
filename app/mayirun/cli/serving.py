"""`mayirun serve`."""

import os
import sys
import threading
import webbrowser
from contextlib import suppress

import click

from mayirun.cli.links import address, sign_in_link
from mayirun.errors import Refusal
from mayirun.proxy.watch import MAX_REQUESTS
from mayirun.settings import Settings
from mayirun.store.data_dir import DataDir
from mayirun.web.app import create_app
from mayirun.web.perimeter import WILDCARDS
from mayirun.web.server import listen, serve
from mayirun.web.socket import MAX_SOCKETS, sockets_of
from mayirun.wiring import Services, wire


def run_server(settings: Settings) -> None:
    with wire(settings, os.environ) as services, listen(settings.listen_host, settings.port) as listener:
        url = address(settings, listener.getsockname()[1])
        with DataDir(settings.data_dir).announcing(url, bool(settings.token)):
            app, held = create_app(services), MAX_SOCKETS + MAX_REQUESTS
            serve(app, listener, lambda: _greet(services, url), held=held, stopping=sockets_of(app).close)
    # Everything is saved and closed. Python would now wait for request threads, which a stalled client can hold.
    sys.stdout.flush()
    os._exit(0)


def _greet(services: Services, url: str) -> None:
    settings = services.settings
    link = sign_in_link(settings)
    click.echo(f"mayirun is running at {url} (Ctrl+C stops it).")
    # Output that is not going to a terminal is going to a log, where the token does not belong.
    click.echo(f"Sign in: {link}" if sys.stdout.isatty() else "`mayirun link` prints the sign-in link.")
    if settings.listen_host in WILDCARDS and not settings.public_url.startswith("https"):
        click.echo("It listens on every interface, over plain http, which others on the network can read.")
    threading.Thread(target=_warm_up, args=(services,), name="warm-up", daemon=True).start()
    # Without a display, `webbrowser` would start a text browser in this terminal.
    has_display = sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    if has_display and not settings.no_browser:
        threading.Thread(target=webbrowser.open, args=(link,), name="browser", daemon=True).start()


def _warm_up(services: Services) -> None:
    sandbox = services.runtimes.sandbox
    if not sandbox.confined:
        click.echo(f"No sandbox: approved code can do whatever your account can. {sandbox.detail}", err=True)
    with suppress(Refusal):  # The page shows it.
        services.engine.models.available()
