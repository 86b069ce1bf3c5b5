"""`mayirun link`."""

from urllib.parse import quote, urlsplit

from mayirun.errors import Refusal
from mayirun.settings import Settings
from mayirun.store.data_dir import DataDir
from mayirun.web.network_addresses import local_url, shared_urls


def sign_in_link(settings: Settings, for_this_machine: bool = False) -> str:
    """For the server that is running on this data folder, else for the one that these settings would start."""
    data = DataDir(settings.data_dir)
    running_at, token_given = data.announced()
    if token_given and not settings.token:
        raise Refusal(
            "The server was started with MAYIRUN_TOKEN; set it here too, or open /?token= with its value."
        )
    base = running_at or local_url(settings, settings.port)
    if settings.public_url or (settings.lan and not for_this_machine):
        base = next(iter(shared_urls(settings, urlsplit(base).port or settings.port)), base)
    return f"{base}/?token={quote(settings.token or data.token(), safe='')}"
