"""`mayirun proxy`."""

import os
import sys
from contextlib import closing

import click

from mayirun.cli.model_download import get_ready
from mayirun.errors import Refusal
from mayirun.models.servers import ModelServers
from mayirun.proxy.request_monitor import MAX_REQUESTS
from mayirun.settings import Settings
from mayirun.web.network_addresses import is_loopback, local_url
from mayirun.web.proxy_app import create_proxy_app
from mayirun.web.server import listen, load_certificate, serve


def run_proxy(settings: Settings, yes: bool) -> None:
    if not settings.token and (settings.public_url or not is_loopback(settings.listen_host)):
        raise Refusal(
            "Other machines could reach this proxy, so it needs a key; "
            "set MAYIRUN_TOKEN, which clients then use as their API key."
        )
    tls = load_certificate(settings.certfile, settings.keyfile)
    with (
        listen(settings.listen_host, settings.port) as listener,
        closing(ModelServers(settings, os.environ)) as servers,
    ):
        # Started unattended beside an Ollama that gets its models later, it must not fail for lack of them.
        if servers.first.is_built_in or yes or sys.stdin.isatty():
            get_ready(servers, yes)
        url = local_url(settings, listener.getsockname()[1])
        behind = ", ".join(server.backend.address for server in servers.all)
        greeting = f"The proxy is running at {url}/v1 in front of {behind} (Ctrl+C stops it)."
        serve(
            create_proxy_app(settings, servers),
            listener,
            lambda: click.echo(greeting),
            long_requests=MAX_REQUESTS,
            tls=tls,
        )
    # Python would now wait for request threads, which a slow model can hold.
    sys.stdout.flush()
    os._exit(0)
