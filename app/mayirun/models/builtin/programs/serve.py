"""llama.cpp's server for one model. Prints its address once it answers."""

import fcntl
import json
import os
import sys
import threading

import xllamacpp

WARNINGS_AND_ERRORS = 2
PROMPT_CACHE_MIB = 1024  # Holds the prompts of chats that are not the latest.


def exit_with_parent() -> None:
    os.read(0, 1)  # Not sys.stdin, whose lock would stop the interpreter from ending.
    os._exit(0)


def main() -> None:
    job = json.loads(sys.stdin.readline())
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
    print(f"\nlistening at {server.listening_address}", flush=True)
    watcher.join()


if __name__ == "__main__":
    main()
