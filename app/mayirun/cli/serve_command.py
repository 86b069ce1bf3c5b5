"""`mayirun serve`."""

import os
import sys
import threading
import webbrowser
from contextlib import suppress

import click

from mayirun.cli.link_command import sign_in_link
from mayirun.proxy.request_monitor import MAX_REQUESTS
from mayirun.settings import Settings
from mayirun.web.app import create_app
from mayirun.web.auth.connections import MAX_SOCKETS
from mayirun.web.network_addresses import local_url, shared_urls
from mayirun.web.server import listen, load_certificate, serve
from mayirun.wiring import Services, wire


def run_server(settings: Settings) -> None:
    tls = load_certificate(settings.certfile, settings.keyfile)
    with wire(settings, os.environ) as services, listen(settings.listen_host, settings.port) as listener:
        port = listener.getsockname()[1]
        services.data.keep_reserve()
        with services.data.announcing(local_url(settings, port), bool(settings.token)):
            app = create_app(services)
            serve(
                app,
                listener,
                lambda: _greet(services, port),
                long_requests=MAX_SOCKETS + MAX_REQUESTS,
                on_stop=app.extensions["mayirun.connections"].close,
                tls=tls,
            )
    # Everything is saved and closed. Python would now wait for request threads, which a stalled client can hold.
    sys.stdout.flush()
    os._exit(0)


def _greet(services: Services, port: int) -> None:
    settings = services.settings
    link = sign_in_link(settings, for_this_machine=True)
    click.echo(f"mayirun is running at {local_url(settings, port)} (Ctrl+C stops it).")
    # Output that is not going to a terminal is going to a log, where the token does not belong.
    click.echo(f"Sign in: {link}" if sys.stdout.isatty() else "`mayirun link` prints the sign-in link.")
    _print_shared_urls(settings, port)
    threading.Thread(target=_check_and_connect, args=(services,), daemon=True).start()
    # Without a display, `webbrowser` would start a text browser in this terminal.
    has_display = sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    if has_display and not settings.no_browser:
        threading.Thread(target=webbrowser.open, args=(link,), name="browser", daemon=True).start()


def _print_shared_urls(settings: Settings, port: int) -> None:
    urls = shared_urls(settings, port)
    if not (urls or settings.lan):
        return
    if not urls:
        click.echo("No other machine can reach it: check --host, and that this one is on a network.")
    address = urls[0] if urls else local_url(settings, port)
    click.echo(
        f"Others reach it at {' or '.join(urls or [address])}, with an invitation from the Share page."
    )
    if settings.lan:
        import segno

        with suppress(UnicodeError):
            segno.make(address, micro=False).terminal(compact=True, border=2)
    if address.startswith("http:"):
        click.echo("This is plain http, which others on the network can read; --certfile serves HTTPS.")


def _check_and_connect(services: Services) -> None:
    services.mcp_servers.load()
    sandbox = services.executor.sandbox
    if not sandbox.confined:
        click.echo(f"No sandbox: approved code can do whatever your account can. {sandbox.detail}", err=True)
    services.servers.listing()  # The page shows any trouble.
