"""bubblewrap: new namespaces, in which only the allow-list is mounted."""

import shutil

from mayirun.errors import Refusal
from mayirun.execution.sandboxes import seccomp
from mayirun.execution.sandboxes.access import Access
from mayirun.execution.supervised_process import Command
from mayirun.execution.supervisor import DATA_FD

FIX = (
    "Install the `bubblewrap` package and allow it user namespaces "
    "(on Ubuntu that takes an AppArmor profile; in a container, a looser seccomp profile)."
)


def describe() -> str:
    return "bubblewrap confines code to its chat's folder."


def confine(arguments: tuple[str, ...], access: Access) -> Command:
    if not (program := shutil.which("bwrap")):
        raise Refusal("`bwrap` was not found")
    options = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox"]
    options += ["--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"]
    options += ["--share-net"] if access.network else []
    for name, target in (("tmp", "/tmp"), ("shm", "/dev/shm")):
        options += ["--bind", str(access.scratch / name), target]
    for path in access.readable:
        options += ["--ro-bind", str(path), str(path)]
    for link, target in access.links:
        options += ["--symlink", target, link]
    for path in (access.scratch, access.folder):
        options += ["--bind", str(path), str(path)]
    # These would otherwise be writable memory that no limit counts.
    options += ["--remount-ro", "/dev", "--remount-ro", "/proc", "--remount-ro", "/"]
    options += ["--chdir", str(access.folder)]
    program_filter = b""
    if architecture := seccomp.native_architecture():
        # Abstract Unix sockets, such as the desktop's, come with the machine's network. Others can be
        # connected to even in a read-only folder.
        sees_sockets = access.network or access.has_user_folders
        sockets = seccomp.INTERNET_ONLY if sees_sockets else seccomp.PRIVATE_SOCKETS
        program_filter = seccomp.assemble(seccomp.COMMON + sockets, architecture)
        options += ["--seccomp", str(DATA_FD)]
    # Below the supervisor come bwrap, its init process and then the program.
    return Command((program, *options, "--", *arguments), depth=3, fd_data=program_filter)
