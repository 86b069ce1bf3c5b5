"""llama.cpp's server for one model, from the wheel or a llama-server program. Prints its address once it answers."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
from typing import Any

WARNINGS_AND_ERRORS = 2
PROMPT_CACHE_MIB = 1024  # Holds the prompts of chats that are not the latest.
SPECULATION = "ngram-simple"  # Corrected code repeats much of the last try. The wheel gains too little.


def await_parents_end() -> None:
    os.read(0, 1)  # Not sys.stdin, whose lock would stop the interpreter from ending.


def exit_with_parent() -> None:
    await_parents_end()
    os._exit(0)


def serve_wheel(job: dict[str, Any]) -> None:
    import xllamacpp

    watcher = threading.Thread(target=exit_with_parent, daemon=True)
    watcher.start()
    # Loading holds the GIL, which keeps that thread from running. On Linux the pipe's SIGIO ends the process anyway.
    if sys.platform == "linux":
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    params = xllamacpp.CommonParams()
    params.model.path = job["path"]
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [job["key"]]
    params.n_parallel, params.n_ctx = job["slots"], job["window"] * job["slots"]
    params.cpuparams.n_threads = job["writing_threads"]
    params.cpuparams_batch.n_threads = job["reading_threads"]
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.ui = params.endpoint_slots = False
    params.verbosity = WARNINGS_AND_ERRORS
    server = xllamacpp.Server(params)
    print(f"\nlistening on {server.listening_address}", flush=True)
    watcher.join()


def become_program(job: dict[str, Any]) -> None:
    """It keeps this process's id, so that the parent can kill it. A child stays behind to watch the parent."""
    engine = os.getpid()
    if not os.fork():
        os.closerange(1, 3)  # The parent reads these until they close.
        await_parents_end()
        if os.getppid() == engine:
            os.kill(engine, signal.SIGKILL)
        os._exit(0)
    key_file, feed = os.pipe()
    os.write(feed, job["key"].encode())
    os.set_inheritable(key_file, True)
    flags = {
        "--model": job["path"],
        "--host": "127.0.0.1",
        "--port": 0,
        "--api-key-file": f"/dev/fd/{key_file}",
        "--parallel": job["slots"],
        "--ctx-size": job["window"] * job["slots"],
        "--threads": job["writing_threads"],
        "--threads-batch": job["reading_threads"],
    }
    # As variables, since a release that lacks an option would refuse its flag.
    options = {
        "JINJA": 1,
        "CACHE_RAM": PROMPT_CACHE_MIB,
        "UI": 0,
        "ENDPOINT_SLOTS": 0,
        "SPEC_TYPE": SPECULATION,
    }
    devices = subprocess.run(
        [job["program"], "--list-devices"], stdin=subprocess.DEVNULL, capture_output=True
    )
    if b"(none)" in devices.stdout:
        options["FLASH_ATTN"] = "off"  # It slows a CPU's writing.
    os.environ.update({f"LLAMA_ARG_{name}": str(value) for name, value in options.items()})
    os.execv(job["program"], [job["program"], *(str(word) for pair in flags.items() for word in pair)])


if __name__ == "__main__":
    given = json.loads(sys.stdin.readline())
    (become_program if given["program"] else serve_wheel)(given)
