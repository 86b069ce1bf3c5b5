"""The small process that stands between the server and each worker, outside the sandbox.

It starts one command under limits and adopts that command's orphans. When the command ends, or the
server's end of the control socket closes (as it does on `kill -9`), it kills every descendant and removes the
scratch folder. It runs as a script without site-packages and is started for every JavaScript run, so it
imports little. `supervised_process.py` writes its plan.
"""

# pathlib would take longer to import than all the rest.
# ruff: noqa: PTH101, PTH104, PTH106, PTH108, PTH123, PTH208

import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import struct
import sys
import time
from contextlib import suppress

REPLY_FD = 3  # Where the command writes its messages.
DATA_FD = 4  # Where the command can read the plan's `fd_data`.
CANNOT_START = 126

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
OWN_PID = 0x7E57AB1E  # Stands in a seccomp program for the pid, which is known only after the fork.


def descendants(root: int) -> set[int]:
    """Every process below `root`, zombies included."""
    if not os.access("/proc/thread-self/children", os.R_OK):
        return _descendants_by_scan(root)
    found: set[int] = set()
    parents = [root]
    while parents:
        children = _children(parents.pop()) - found
        found |= children
        parents += children
    return found


def _children(pid: int) -> set[int]:
    children: set[int] = set()
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as listing:
                children.update(map(int, listing.read().split()))
    return children


def _descendants_by_scan(root: int) -> set[int]:
    import psutil

    try:
        return {child.pid for child in psutil.Process(root).children(recursive=True)}
    except psutil.Error:
        return set()


def call_libc(function: str, *arguments: int | bytes | None) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    result: int = libc[function](*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}({arguments[0]!r}): {os.strerror(ctypes.get_errno())}")
    return result


def _apply_landlock(handled: int, scoped: int, rules: list[tuple[str, int]]) -> None:
    attributes = struct.pack("=QQQ", handled, 0, scoped)
    ruleset = call_libc("syscall", LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules:
        # The descriptor closes on exec.
        beneath = struct.pack("=Qi", rights, os.open(path, os.O_PATH))
        call_libc("syscall", LANDLOCK_ADD_RULE, ruleset, 1, beneath, 0)
    call_libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    # Root would otherwise keep powers that Landlock does not govern. Without new privileges, exec
    # cannot hand them back.
    call_libc("capset", struct.pack("=Ii", 0x20080522, 0), bytes(24))
    call_libc("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)


def _apply_seccomp(program: bytes) -> None:
    program = program.replace(struct.pack("=I", OWN_PID), struct.pack("=I", os.getpid()))
    buffer = ctypes.create_string_buffer(program)
    call_libc(
        "prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program) // 8, ctypes.addressof(buffer)), 0, 0
    )


def _lower_limits(limits: dict[str, int]) -> None:
    for name, wanted in limits.items():
        kind = getattr(resource, name)
        ceiling = resource.getrlimit(kind)[1]
        value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (value, value))


def _assign_descriptors(reply: int, fd_data: bytes) -> None:
    sources = {REPLY_FD: reply}
    if fd_data:
        sources[DATA_FD], write_end = os.pipe()
        os.write(write_end, fd_data)
    # Moved out of the way first, since one source may sit where another belongs.
    moved = {target: fcntl.fcntl(source, fcntl.F_DUPFD_CLOEXEC, 10) for target, source in sources.items()}
    for target, source in moved.items():
        os.dup2(source, target)


def _exec_command(encoded_plan: str) -> None:
    plan = json.loads(encoded_plan)
    os.setsid()
    os.chdir(plan["folder"])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.platform == "linux":
        call_libc("prctl", PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        # When the machine runs out of memory, this should go before the model server does.
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
    if plan["landlock"]:
        _apply_landlock(**plan["landlock"])
    if plan["seccomp"]:
        _apply_seccomp(bytes.fromhex(plan["seccomp"]))
    _assign_descriptors(plan["reply"], bytes.fromhex(plan["fd_data"]))
    _lower_limits(plan["rlimits"])
    os.execve(plan["command"][0], plan["command"], plan["environment"])


def _wait(child: int, control_socket: int) -> int:
    """Reap orphans until the command or the server ends; give the status as a shell would."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    watched = select.poll()
    watched.register(control_socket, select.POLLIN)
    watched.register(read_end, select.POLLIN)
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                status = os.waitstatus_to_exitcode(ended[1])
                return status if status >= 0 else 128 - status
        if control_socket in dict(watched.poll()) or set(os.read(read_end, 4096)) - {signal.SIGCHLD}:
            return 128 + signal.SIGKILL


def _kill_all(child: int) -> None:
    targets = descendants(os.getpid())
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    while True:
        for pid in targets:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.001)
        targets = descendants(os.getpid())


def remove_scratch(path: str) -> None:
    """Remove a tree that no process uses any more, however deep and whatever its modes.

    Folders are first moved up to the top, so that no path grows too long and nothing recurses.
    """
    with suppress(OSError):
        os.chmod(path, 0o700)
        folders = [path]
        for folder in folders:
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry.path, 0o700)
                    folders.append(f"{path}/{os.urandom(8).hex()}")
                    os.rename(entry.path, folders[-1])
                else:
                    os.unlink(entry.path)
        for folder in reversed(folders):
            os.rmdir(folder)


def main() -> None:
    # The plan is in the environment, which other users cannot read, as they can a command line.
    encoded_plan = os.environ["PLAN"]
    plan = json.loads(encoded_plan)
    sys.path.append(plan["psutil"])
    for inherited in (plan["control_socket"], plan["reply"]):
        os.set_inheritable(inherited, False)
    if sys.platform == "linux":
        call_libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.fork()
    if child == 0:
        try:
            _exec_command(encoded_plan)
        except Exception as error:
            print(f"{plan['command'][0]}: {error}", file=sys.stderr, flush=True)
        os._exit(CANNOT_START)
    for worker_end in (0, 1, 2, plan["reply"]):
        os.close(worker_end)
    try:
        status = _wait(child, plan["control_socket"])
    finally:
        _kill_all(child)
        remove_scratch(plan["scratch"])
    os._exit(status)


if __name__ == "__main__":
    main()
