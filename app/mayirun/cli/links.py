"""The addresses at which people reach the server."""

from urllib.parse import quote

from mayirun.errors import Refusal
from mayirun.settings import Settings
from mayirun.store.data_dir import DataDir


def address(settings: Settings, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.listen_host, settings.listen_host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def sign_in_link(settings: Settings) -> str:
    """For the server that is running on this data folder, else for the one that these settings would start."""
    data = DataDir(settings.data_dir)
    running_at, token_given = data.announced()
    if token_given and not settings.token:
        raise Refusal(
            "The server was started with MAYIRUN_TOKEN; set it here too, or open /?token= with its value."
        )
    base = settings.public_url.rstrip("/") or running_at or address(settings, settings.port)
    return f"{base}/?token={quote(settings.token or data.token(), safe='')}"
