"""What confined code may reach: one allow-list, which every sandbox enforces in its own way."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

# Programs, libraries and the data that they need. Not all of /usr or /etc: people keep projects and
# secrets there.
SYSTEM = """
    /bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/share
    /usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/share/fonts /usr/local/share/ca-certificates
    /nix/store /gnu/store /var/cache/fontconfig
    /etc/alternatives /etc/ld.so.cache /etc/fonts /etc/localtime /etc/timezone
    /etc/os-release /etc/debian_version
    /etc/mime.types /etc/httpd/mime.types /etc/httpd/conf/mime.types /etc/apache2/mime.types /etc/matplotlibrc
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ssl/ca-bundle.pem /etc/ca-certificates
    /etc/pki/tls/certs /etc/pki/tls/cert.pem /etc/pki/tls/openssl.cnf /etc/pki/ca-trust /etc/crypto-policies
    /var/lib/ca-certificates
"""
HOMEBREW = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")
HOMEBREW_PARTS = ("Cellar", "opt", "lib", "etc/ca-certificates", "etc/openssl@3/cert.pem")
NETWORK = "/etc/resolv.conf /etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf /etc/services"
MAX_LINKS = 40


@dataclass(frozen=True)
class Access:
    """All paths are real ones, and exist."""

    folder: Path
    scratch: Path
    readable: tuple[Path, ...]
    links: tuple[tuple[str, str], ...]  # Links outside `readable` by which it is reached, with targets.
    network: bool
    has_user_folders: bool = False  # Which may hold the sockets of the user's programs.


def allow(
    folder: Path, scratch: Path, libraries: Iterable[Path], private: Iterable[Path], *, network: bool
) -> Access:
    """The system and `libraries`, less any `private` folder inside them. A library inside one stays."""
    wanted = [
        *map(Path, SYSTEM.split() + (NETWORK.split() if network else [])),
        *Path("/etc").glob("python3*"),
        *(Path(root, part) for root in HOMEBREW if Path(root, "Cellar").is_dir() for part in HOMEBREW_PARTS),
        *libraries,
    ]
    return _with_readable(Access(folder.resolve(), scratch, (), (), network), wanted, private)


def with_folders(access: Access, folders: Sequence[Path], private: Iterable[Path]) -> Access:
    """Also these folders of the user's, less what is `private` inside them."""
    return replace(_with_readable(access, folders, private), has_user_folders=True) if folders else access


def _with_readable(access: Access, wanted: Iterable[Path], private: Iterable[Path]) -> Access:
    hidden = {os.path.realpath(path) for path in private}
    links, roots = dict(access.links), set(map(str, access.readable))
    for path in wanted:
        if os.access(path, os.R_OK):
            roots.update(_without_hidden(_resolve(str(path.absolute()), links), hidden, links))
    covered = tuple(f"{root}/" for root in roots)
    readable = tuple(Path(root) for root in sorted(roots) if not root.startswith(covered))
    outside = tuple((link, links[link]) for link in sorted(links) if not link.startswith(covered))
    return replace(access, readable=readable, links=outside)


def _resolve(path: str, links: dict[str, str]) -> str:
    """Resolve a path, noting each link on the way."""
    real, remaining, followed = "", path.split("/"), 0
    while remaining:
        name = remaining.pop(0)
        if name == "..":
            real = real.rpartition("/")[0]
        elif os.path.islink(step := f"{real}/{name}") and followed < MAX_LINKS:  # noqa: PTH114
            followed += 1
            links[step] = target = str(Path(step).readlink())
            real, remaining = "" if target.startswith("/") else real, target.split("/") + remaining
        elif name not in ("", "."):
            real = step
    return real


def _without_hidden(root: str, hidden: set[str], links: dict[str, str]) -> Iterator[str]:
    """The root itself, or the largest parts of it that hold nothing hidden."""
    if not any(path.startswith(f"{root}/") for path in hidden):
        yield root
        return
    with suppress(OSError):
        for child in list(os.scandir(root)):
            if child.is_symlink():
                links[child.path] = str(Path(child).readlink())
            elif child.path not in hidden:
                yield from _without_hidden(child.path, hidden, links)
