"""Serving the app: gunicorn's threaded worker, run in this very process.

There is no gunicorn master. It would add 25 MiB, and its worker would outlive a kill, keeping the port and the data
folder for a while. A second worker could not share the chats that are in memory.
"""

import errno
import os
import resource
import signal
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType, SimpleNamespace

from flask import Flask
from gunicorn.config import Config
from gunicorn.glogging import Logger

from mayirun.errors import Refusal
from mayirun.web.http_worker import MAX_ANONYMOUS, HttpWorker

QUICK_THREADS = 100  # Beside those that sockets and streams hold. All start only as they are needed.
OPEN_FILES = 8192


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, UnicodeError, TypeError) as error:
        if getattr(error, "errno", 0) == errno.EADDRINUSE:
            raise Refusal(
                f"Port {port} is in use; stop what is using it, or choose another with --port."
            ) from None
        if getattr(error, "errno", 0) == errno.EACCES:
            raise Refusal(f"Port {port} needs special rights; choose one above 1023 with --port.") from None
        raise Refusal(f"{host} is not an address of this machine; choose another with --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def load_certificate(certfile: Path | None, keyfile: Path | None) -> ssl.SSLContext | None:
    if certfile is None:
        if keyfile:
            raise Refusal("--keyfile needs --certfile too.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certfile, keyfile, password="")
    except ssl.SSLError:
        raise Refusal(
            "--certfile and --keyfile must be a PEM certificate and its own private key, with no passphrase."
        ) from None
    except OSError as error:
        raise Refusal(
            f"--certfile or --keyfile cannot be read ({error.strerror}); check the paths."
        ) from None
    return context


def serve(
    app: Flask,
    listener: socket.socket,
    on_ready: Callable[[], None],
    *,
    long_requests: int,
    on_stop: Callable[[], None] = lambda: None,
    tls: ssl.SSLContext | None = None,
) -> None:
    """Returns after SIGINT, SIGTERM or SIGHUP. `long_requests` is how many may keep a thread for long."""
    threads = long_requests + QUICK_THREADS + MAX_ANONYMOUS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, OPEN_FILES if hard < 0 else min(hard, OPEN_FILES)), hard)
        )

    def stop(number: int, frame: FrameType | None) -> None:
        on_stop()
        worker.handle_exit(number, frame)

    def started(_: HttpWorker) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, stop)
        on_ready()

    config = Config()
    options = {
        "threads": threads,
        "worker_connections": threads * 2,
        "keepalive": 30,
        "graceful_timeout": 1,
        "loglevel": "error",  # Its warnings quote requests, and a request may hold the token.
        "forwarded_allow_ips": "",
        "post_worker_init": started,
    }
    if tls:  # gunicorn turns TLS on by the file's name, which it would otherwise read for every connection.
        options |= {"certfile": "loaded", "ssl_context": lambda _config, _default: tls}
    for name, value in options.items():
        config.set(name, value)
    worker = HttpWorker(
        0, os.getppid(), [listener], SimpleNamespace(wsgi=lambda: app), 0, config, Logger(config)
    )
    worker.init_process()
