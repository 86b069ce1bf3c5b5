"""Stands in for the app in tests that need it to be another process: another user's, or one to kill.

Takes its settings as JSON, prints the chat's folder, and then a line for each report and outcome.
"""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Job, Limits, RunEnvironment
from mayirun.execution.run_control import RunControl
from mayirun.execution.sandboxes import landlock


def say(**fields):
    print(json.dumps(fields), flush=True)


def main(data, sandbox, jobs, abi=None):
    if abi:
        landlock.kernel_abi = lambda: abi
    data = Path(data)
    if cluster := os.environ.get("TEST_CLUSTER"):
        from mayirun.cluster.setup import connect

        executor = connect(cluster, Limits(), sandbox, None, (), None)
    else:
        executor = LocalExecutor(Limits(), sandbox=sandbox)
    folder = executor.new_folder(data / "chats", data / "site")
    say(folder=str(folder))
    for language, code, network in jobs:
        job = Job(language, code, RunEnvironment(folder, data / "site", network), data / "record")
        say(outcome=asdict(executor.run(job, RunControl(), lambda progress: say(progress=asdict(progress)))))
    sys.stdin.read()
    executor.close()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
