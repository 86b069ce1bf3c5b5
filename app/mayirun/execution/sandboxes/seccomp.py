"""System-call filters, as classic BPF, for what mounts and Landlock do not govern.

Calls that no rule names are allowed. Calls of a foreign ABI (32-bit, x32) all fail, since their numbers
differ.
"""

import errno
import os
import platform
import socket
import struct
import sys
from dataclasses import dataclass

from mayirun.execution.supervisor import OWN_PID

ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column below, audit number
NUMBERS: dict[str, tuple[int | None, int | None]] = {
    "add_key": (248, 217),
    "bpf": (321, 280),
    "chmod": (90, None),
    "chown": (92, None),
    "clone": (56, 220),
    "clone3": (435, 435),
    "fanotify_init": (300, 262),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fcntl": (72, 25),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "inotify_add_watch": (254, 27),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "ioprio_set": (251, 30),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "lchown": (94, None),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "perf_event_open": (298, 241),
    "pidfd_send_signal": (424, 424),
    "prlimit64": (302, 261),
    "process_vm_writev": (311, 271),
    "ptrace": (101, 117),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "setpriority": (141, 140),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "syslog": (103, 116),
    "tgkill": (234, 131),
    "timer_create": (222, 107),
    "tkill": (200, 130),
    "truncate": (76, 45),
    "unshare": (272, 97),
    "userfaultfd": (323, 282),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32 = 0x40000000
_CLONE_NEWUSER = 0x10000000
_F_SETOWN, _F_SETSIG, _F_SETOWN_EX = 8, 10, 15
_FIOSETOWN, _SIOCSPGRP, _FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR = 0x8901, 0x8902, 0x40086602, 0x401C5820
_AF_NETLINK = 16


@dataclass(frozen=True)
class Rule:
    """Fail these calls with `error`: always, or by whether an argument's low word is among `values`."""

    calls: str
    error: int = errno.EPERM
    argument: int | None = None
    values: tuple[int, ...] = ()
    unless: bool = False
    mask: int = 0xFFFFFFFF


# Needed in every Linux sandbox.
COMMON = (
    Rule("add_key request_key keyctl ptrace process_vm_writev bpf perf_event_open userfaultfd syslog"),
    # Their arguments are out of a filter's sight. Callers fall back to older calls.
    Rule("io_uring_setup clone3", errno.ENOSYS),
    Rule("clone unshare", argument=0, values=(_CLONE_NEWUSER,), mask=_CLONE_NEWUSER),
    # With these a frozen process could arrange its own SIGCONT.
    Rule("timer_create", errno.ENOSYS),
    Rule("fcntl", argument=1, values=(_F_SETSIG,)),
    # This memory belongs to no process, so no limit would see it.
    Rule("shmget msgget semget mq_open", errno.ENOSYS),
)
# Needed where the code shares the machine's processes and files, as it does under Landlock.
SHARED_MACHINE = (
    Rule("shmat shmctl msgsnd msgrcv msgctl semop semtimedop semctl mq_unlink", errno.ENOSYS),
    Rule("inotify_add_watch fanotify_init file_setattr ioprio_set"),
    Rule(
        "prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler",
        argument=0,
        values=(0, OWN_PID),
        unless=True,
    ),
    Rule("setpriority", argument=0, values=(os.PRIO_PROCESS,), unless=True),
    Rule("setpriority", argument=1, values=(0,), unless=True),
    # Landlock cannot confine these to a folder, and failing them would break `shutil.copy`. They report
    # success and do nothing.
    Rule("chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat", error=0),
    # So does setting times, except that setting a path's to now must fail: `Path.touch` takes success to
    # mean that the file exists. Each argument here is a pointer, first to the path and then to the times.
    Rule("utimensat", error=0, argument=1, values=(0,)),
    Rule("utimensat", error=0, argument=2, values=(0,), unless=True),
    Rule("utimensat utime utimes futimesat"),
    Rule(
        "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat",
        errno.ENOTSUP,
    ),
    Rule("ioctl", errno.ENOTTY, argument=1, values=(_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR)),
)
# Stand-ins for what older versions of Landlock lack.
NO_SIGNALS = (
    Rule("kill tgkill rt_sigqueueinfo rt_tgsigqueueinfo tkill", argument=0, values=(OWN_PID,), unless=True),
    Rule("pidfd_send_signal"),
    Rule("fcntl", argument=1, values=(_F_SETOWN, _F_SETOWN_EX)),
    Rule("ioctl", argument=1, values=(_FIOSETOWN, _SIOCSPGRP)),
)
NO_TRUNCATION = (
    Rule("truncate"),
    Rule("openat2", errno.ENOSYS),
    Rule("open", argument=1, values=(os.O_TRUNC, os.O_TRUNC | 3), mask=os.O_TRUNC | 3),
    Rule("openat", argument=2, values=(os.O_TRUNC, os.O_TRUNC | 3), mask=os.O_TRUNC | 3),
)
PRIVATE_SOCKETS = (
    Rule(
        "socket",
        argument=0,
        values=(socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, _AF_NETLINK),
        unless=True,
    ),
)
INTERNET_ONLY = (
    Rule("socket", errno.EACCES, argument=0, values=(socket.AF_INET, socket.AF_INET6), unless=True),
    # One of a datagram pair could still send to any Unix address.
    Rule("socketpair", argument=1, values=(socket.SOCK_STREAM, socket.SOCK_SEQPACKET), unless=True, mask=0xF),
)
NO_INTERNET = (Rule("socket", errno.ENETUNREACH, argument=0, values=(socket.AF_INET, socket.AF_INET6)),)


def native_architecture() -> str:
    """Empty where there is no table of call numbers."""
    return platform.machine() if platform.machine() in ARCHITECTURES and sys.maxsize > 2**32 else ""


def assemble(rules: tuple[Rule, ...], architecture: str) -> bytes:
    column, audit = ARCHITECTURES[architecture]
    foreign = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, audit), foreign]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32), foreign]
    for rule in rules:
        body = _body(rule)
        for call in rule.calls.split():
            if (number := NUMBERS[call][column]) is not None:
                program += [(_IF_EQUAL, 0, len(body), number), *body]
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)


def _body(rule: Rule) -> list[tuple[int, int, int, int]]:
    """Fails the call, or runs off its end with the call's number loaded again for the next rule."""
    fail = (_RETURN, 0, 0, _FAIL | rule.error)
    if rule.argument is None:
        return [fail]
    body = [(_LOAD, 0, 0, 16 + 8 * rule.argument), (_AND, 0, 0, rule.mask)]
    for index, value in enumerate(rule.values):
        later = len(rule.values) - index - 1
        if rule.unless:
            body.append((_IF_EQUAL, later + 1, 0, value))
        else:
            body.append((_IF_EQUAL, later, 0 if later else 1, value))
    return [*body, fail, (_LOAD, 0, 0, 0)]
