"""Runs of mayirun's own code, in the sandbox and outside any chat."""

import json
import tempfile
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution.interface import Executor
from mayirun.execution.jobs import Job, Outcome, RunEnvironment
from mayirun.execution.run_control import RunControl
from mayirun.messages import Language

# The function is made and never called, so none of the source runs.
_COMPILE = """() => {{
  try {{ new Function("return (" + {source}.replace(/;\\s*$/, "") + "\\n)") }} catch (error) {{ return error.message }}
}}"""


def try_code(executor: Executor, language: Language, code: str) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        run_env = RunEnvironment(executor.new_folder(root / "folders", root / "site"), root / "site")
        try:
            return executor.run(Job(language, code, run_env, root / "record"), RunControl(), lambda _: None)
        finally:
            executor.retire(run_env.folder)


def check_tool_compiles(executor: Executor, source: str) -> None:
    """Where JavaScript cannot run, nothing is checked."""
    outcome = try_code(executor, "javascript", _COMPILE.format(source=json.dumps(source)))
    if outcome.state == "finished" and outcome.outputs:
        problem = outcome.outputs[0].text.strip()[:200]
        raise Refusal(f"The code is not one valid function ({problem}); correct it and save again.")
