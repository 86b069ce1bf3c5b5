"""Stands in for the app in tests that need it to be another process: another user's, or one to kill.

Takes its settings as JSON, prints the chat's folder, and then a line for each report and outcome.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from mayirun.runtimes.control import Control
from mayirun.runtimes.jobs import Job, Limits, Place
from mayirun.runtimes.pool import Runtimes
from mayirun.runtimes.sandboxes import landlock


def say(**fields):
    print(json.dumps(fields), flush=True)


def main(data, sandbox, jobs, abi=None):
    if abi:
        landlock.kernel_abi = lambda: abi
    data = Path(data)
    runtimes = Runtimes(Limits(), sandbox=sandbox)
    folder = runtimes.new_folder(data / "chats", data / "site")
    say(folder=str(folder))
    for language, code, network in jobs:
        job = Job(language, code, Place(folder, data / "site", network), data / "record")
        say(outcome=asdict(runtimes.run(job, Control(), lambda progress: say(progress=asdict(progress)))))
    sys.stdin.read()
    runtimes.close()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
