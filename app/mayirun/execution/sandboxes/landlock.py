"""Landlock with seccomp: needs no install and no privilege. The supervisor applies what is planned here."""

import sys
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution.sandboxes import seccomp
from mayirun.execution.sandboxes.access import Access
from mayirun.execution.supervised_process import Command
from mayirun.execution.supervisor import LANDLOCK_CREATE_RULESET, call_libc

FIX = "Use Linux 5.13 or later on x86-64 or arm64, with `landlock` among the kernel's security modules."

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_CHAR, MAKE_BLOCK, TRUNCATE, IOCTL_DEV = 1 << 6, 1 << 11, 1 << 14, 1 << 15
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV
RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}  # How many rights each version knows; 16 from then on.
TRUNCATION_ABI, SCOPES_ABI = 3, 6
SCOPES = 0b11  # abstract Unix sockets and signals

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
MACHINE_FACTS = ("/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu")


def kernel_abi() -> int:
    if sys.platform != "linux" or not seccomp.native_architecture():
        raise Refusal("this kind of machine is not supported")
    try:
        return call_libc("syscall", LANDLOCK_CREATE_RULESET, None, 0, 1)
    except OSError:
        raise Refusal("the kernel does not offer it") from None


def describe() -> str:
    text = "Landlock confines code to its chat's folder; it can still tell whether other files exist."
    if kernel_abi() < SCOPES_ABI:
        text += " Before Linux 6.12, code cannot signal its own subprocesses."
    return text


def confine(arguments: tuple[str, ...], access: Access) -> Command:
    abi = kernel_abi()
    handled = (1 << RIGHTS_BY_ABI.get(abi, 16)) - 1
    granted = [
        *((path, EXECUTE | READ_FILE | READ_DIR) for path in access.readable),
        *((Path(path), READ_FILE | READ_DIR) for path in MACHINE_FACTS),
        *((Path(path), READ_FILE | WRITE_FILE | TRUNCATE) for path in DEVICES),
        *((path, handled & ~(MAKE_CHAR | MAKE_BLOCK)) for path in (access.folder, access.scratch)),
    ]
    rules = [
        (str(path), rights & handled & (handled if path.is_dir() else FILE_RIGHTS))
        for path, rights in granted
        if path.exists()
    ]
    calls: tuple[seccomp.Rule, ...] = seccomp.COMMON + seccomp.SHARED_MACHINE + seccomp.INTERNET_ONLY
    calls += () if access.network else seccomp.NO_INTERNET
    calls += () if abi >= SCOPES_ABI else seccomp.NO_SIGNALS
    calls += () if abi >= TRUNCATION_ABI else seccomp.NO_TRUNCATION
    return Command(
        arguments,
        landlock={"handled": handled, "scoped": SCOPES if abi >= SCOPES_ABI else 0, "rules": rules},
        seccomp=seccomp.assemble(calls, seccomp.native_architecture()),
    )
