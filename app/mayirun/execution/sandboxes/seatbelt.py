"""`sandbox-exec` on macOS: a profile that denies everything but the allow-list.

Paths are passed as parameters and never written into the profile, so no file name can change its meaning.
"""

from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution.sandboxes.access import Access
from mayirun.execution.supervised_process import Command

FIX = "It comes with macOS, and cannot start inside another sandbox: start mayirun from a plain terminal."
PROGRAM = Path("/usr/bin/sandbox-exec")

# Of /System only these parts, since /System/Volumes/Data is every user's files.
BASE = """
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read* file-map-executable
  (literal "/")
  (subpath "/System/Library") (subpath "/System/Cryptexes") (subpath "/System/Volumes/Preboot/Cryptexes")
  (subpath "/Library/Apple") (subpath "/Library/Fonts")
  (subpath "/private/var/db/dyld") (subpath "/private/var/db/timezone") (subpath "/private/var/select")
  (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.ngroups" "kern.version"
    "kern.usrstack64" "kern.secure_kernel" "sysctl.proc_translated" "vm.loadavg"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"""
NETWORK = """
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow sysctl-read (sysctl-name-prefix "net.routetable"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.SystemConfiguration.configd"
    "com.apple.dnssd.service" "com.apple.networkd" "com.apple.trustd" "com.apple.trustd.agent"))
"""


def describe() -> str:
    return "sandbox-exec confines code to its chat's folder; it can still tell whether other files exist."


def confine(arguments: tuple[str, ...], access: Access) -> Command:
    if not PROGRAM.exists():
        raise Refusal(f"{PROGRAM} was not found")
    return Command((str(PROGRAM), *options(access), *arguments))


def options(access: Access) -> list[str]:
    profile = BASE + (NETWORK if access.network else "")
    parameters = []
    for index, path in enumerate((*access.readable, access.folder, access.scratch)):
        writing = " file-write*" if index >= len(access.readable) else ""
        extent = "subpath" if path.is_dir() else "literal"
        profile += f'(allow file-read* file-map-executable{writing} ({extent} (param "PATH{index}")))\n'
        parameters += ["-D", f"PATH{index}={path}"]
    # The app opens these two by name, so code must not put links in their place.
    for index in (len(access.readable), len(access.readable) + 1):
        profile += f'(deny file-write-unlink (literal (param "PATH{index}")))\n'
    return [*parameters, "-p", profile]
