"""The addresses and names of this machine, read from its interfaces. Nothing is sent to find them."""

import ipaddress
import socket

from mayirun.settings import Settings

WILDCARDS = ("0.0.0.0", "::")
_VIRTUAL = ("docker", "br-", "virbr", "veth", "vmnet", "vboxnet", "bridge", "tun", "utun", "wg", "tailscale")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def interfaces(ipv6: bool) -> list[str]:
    """Those that another machine could use, the likeliest first."""
    import psutil

    families = (socket.AF_INET, socket.AF_INET6) if ipv6 else (socket.AF_INET,)
    states = psutil.net_if_stats()
    found = [
        (
            name.startswith(_VIRTUAL),
            address.is_link_local,
            address.version,
            not address.is_private,
            str(address),
        )
        for name, entries in psutil.net_if_addrs().items()
        if name not in states or states[name].isup
        for entry in entries
        if entry.family in families
        and not (address := ipaddress.ip_address(entry.address.partition("%")[0])).is_loopback
        and not (address.version == 6 and address.is_link_local)
    ]
    return [entry[-1] for entry in sorted(found)]


def url(settings: Settings, host: str, port: int) -> str:
    return f"http{'s' if settings.certfile else ''}://{f'[{host}]' if ':' in host else host}:{port}"


def local_url(settings: Settings, port: int) -> str:
    return url(
        settings, {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.listen_host, settings.listen_host), port
    )


def shared_urls(settings: Settings, port: int) -> list[str]:
    """Where other people reach the server; none if they cannot."""
    host = settings.listen_host
    if settings.public_url:
        return [settings.public_url.rstrip("/")]
    if host in WILDCARDS:
        hosts = [one for one in interfaces(ipv6=host == "::") if (":" in one) == (":" in host)]
    else:
        hosts = [] if is_loopback(host) else [host]
    return [url(settings, one, port) for one in hosts]
