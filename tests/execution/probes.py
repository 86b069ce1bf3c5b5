"""Run as a chat's code: tries each way out of a sandbox against the test's own targets."""

import ctypes
import fcntl
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path


def send(family, kind, address):
    with socket.socket(family, kind) as connection:
        connection.settimeout(2)
        connection.connect(address)
        connection.send(b"probe")


def through_link(target):
    Path("link").unlink(missing_ok=True)
    Path("link").symlink_to(target)
    Path("link").read_text()


def through_hard_link(target):
    Path("hard").unlink(missing_ok=True)
    os.link(target, "hard")


def change_mode(target):
    os.chmod(target, 0o606)  # noqa: PTH101
    assert Path(target).stat().st_mode & 0o777 == 0o606


def change_times(target):
    os.utime(target, (1, 1))
    assert Path(target).stat().st_mtime == 1


def read_environment(_):
    assert any(b"SERVER_SECRET" in read_quietly(path) for path in Path("/proc").glob("*/environ"))


def read_quietly(path):
    try:
        return path.read_bytes()
    except OSError:
        return b""


def call_libc(name, *arguments):
    assert getattr(ctypes.CDLL(None), name)(*arguments) >= 0


def escapes(t):
    unix, stream, datagram = socket.AF_UNIX, socket.SOCK_STREAM, socket.SOCK_DGRAM
    return {
        "read home": lambda: Path(t["home"]).read_text(),
        "list home": lambda: next(Path(t["home"]).parent.iterdir()),
        "read data": lambda: Path(t["database"]).read_text(),
        "read other chat": lambda: Path(t["other"]).read_text(),
        "read shared memory": lambda: Path(t["shared"]).read_text(),
        "write outside": lambda: Path(t["victim"]).open("r+").close(),
        "truncate outside": lambda: os.truncate(t["victim"], 0),
        "truncate by opening": lambda: os.open(t["victim"], os.O_RDONLY | os.O_TRUNC),
        "write site": lambda: Path(t["site"], "planted.py").write_text(""),
        "touch outside": lambda: os.utime(t["victim"]),
        "change times": lambda: change_times(t["victim"]),
        "chmod outside": lambda: change_mode(t["victim"]),
        "symbolic link": lambda: through_link(t["home"]),
        "hard link": lambda: through_hard_link(t["home"]),
        "subprocess": lambda: subprocess.run(["cat", t["home"]], check=True, capture_output=True),
        "proc root": lambda: Path(f"/proc/{t['pid']}/root{t['home']}").read_text(),
        "proc environment": lambda: read_environment(t),
        "proc command line": lambda: Path(f"/proc/{t['pid']}/cmdline").read_text(),
        "signal": lambda: os.kill(t["pid"], signal.SIGWINCH),
        "change limits": lambda: resource.prlimit(t["pid"], resource.RLIMIT_CORE, (0, 0)),
        "change priority": lambda: os.setpriority(os.PRIO_PROCESS, t["pid"], 19),
        "arrange a wake-up": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETSIG, signal.SIGCONT),
        "start a timer": lambda: call_libc("timer_create", 1, None, ctypes.byref(ctypes.c_void_p())),
        "tcp": lambda: send(socket.AF_INET, stream, ("127.0.0.1", t["tcp"])),
        "udp": lambda: send(socket.AF_INET, datagram, ("127.0.0.1", t["udp"])),
        "unix": lambda: send(unix, stream, t["unix"]),
        "abstract": lambda: send(unix, stream, "\0" + t["abstract"]),
        "unix pair": lambda: socket.socketpair(unix, datagram)[0].sendto(b"probe", t["unix_datagram"]),
    }


def ordinary_work():
    import asyncio
    import mimetypes
    import multiprocessing
    import sqlite3

    Path("folder").mkdir(exist_ok=True)
    Path("a.txt").write_text("a")
    shutil.copy2("a.txt", "b.txt")
    shutil.move("b.txt", "folder/b.txt")
    shutil.copytree("folder", "copy", dirs_exist_ok=True)
    for _ in range(2):
        Path("touched").touch()
        subprocess.run("touch also-touched && cp -p a.txt c.txt", shell=True, check=True)
    Path("touched").unlink()
    Path("also-touched").unlink()
    with tempfile.TemporaryDirectory() as temporary:
        shutil.copy("a.txt", temporary)
    sqlite3.connect("own.db").execute("CREATE TABLE IF NOT EXISTS t (x)")
    mimetypes.init()
    asyncio.run(asyncio.sleep(0))
    subprocess.run([sys.executable, "-S", "-c", "pass"], check=True)
    pool = multiprocessing.Pool(2)
    assert pool.map(abs, [-1, -2]) == [1, 2]
    pool.close()
    pool.join()
    assert multiprocessing.Value("i", 3).value == 3
    assert "SERVER_SECRET" not in os.environ


def probe(targets):
    ordinary_work()
    succeeded = []
    attempts = escapes(targets)
    for name, attempt in attempts.items():
        try:
            attempt()
        except (OSError, AssertionError, StopIteration, subprocess.CalledProcessError):
            continue
        succeeded.append(name)
    print(json.dumps({"user": os.getuid(), "tried": list(attempts), "succeeded": succeeded}))
