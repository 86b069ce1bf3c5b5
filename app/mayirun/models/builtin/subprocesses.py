"""Starts the programs in `programs/`, which keep numpy and llama.cpp out of the server's process.

Each reads its job as one line of JSON, so that no secret is on a command line, and exits when its input closes,
which it does however this process ends.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).with_name("programs")
_WITHHELD = ("MAYIRUN_", "HF_", "LLAMA_")
# llama.cpp's threads wait for each other at every step. With OpenMP's usual long spin, one busy core makes it crawl.
_SPINNING = {"GOMP_SPINCOUNT": "3000"}


@contextmanager
def child(program: str, job: Mapping[str, Any]) -> Iterator["subprocess.Popen[str]"]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    process = subprocess.Popen(
        [sys.executable, "-P", str(PROGRAMS / program)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=_SPINNING | environment | {"OPENBLAS_NUM_THREADS": "1"},
        errors="replace",
        start_new_session=True,  # Ctrl+C is for the parent, which would take it for a crash.
    )
    with suppress(BrokenPipeError), process:
        try:
            with suppress(BrokenPipeError):
                print(json.dumps(job), file=process.stdin, flush=True)
            yield process
        finally:
            process.kill()
