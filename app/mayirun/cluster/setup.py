"""From the settings to an executor for a cluster."""

import re
from importlib.util import find_spec
from pathlib import Path

from mayirun.cluster.executor import ClusterExecutor
from mayirun.cluster.node import token_files
from mayirun.cluster.nodes import Nodes
from mayirun.cluster.orders import NodeSettings
from mayirun.cluster.split_executor import SplitExecutor
from mayirun.errors import Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.interface import Executor
from mayirun.execution.jobs import Limits, OwnerPaths

_ADDRESS = re.compile(r"([a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})")


def connect(
    address: str,
    limits: Limits,
    sandbox: str,
    python: Path | None,
    private: tuple[Path, ...],
    owner: OwnerPaths | None,
) -> Executor:
    """Returns at once. A cluster that does not answer is tried again for as long as mayirun runs."""
    if not (found := _ADDRESS.fullmatch(address)) or not 0 < int(found[2]) < 65536:
        raise Refusal("--cluster takes the address that `ray start --head` prints, such as 10.0.0.1:6379.")
    if not find_spec("ray"):
        raise Refusal("--cluster needs Ray; run `pip install '.[cluster]'` in mayirun's checkout.")
    if sandbox == "none":
        raise Refusal("--cluster needs a sandbox, or code could read Ray's token; set `sandbox` to auto.")
    here = None
    if owner and owner.readable:
        hidden = (*private, *token_files())
        here = LocalExecutor(limits, sandbox=sandbox, python=python, private=hidden, owner=owner)
        if not here.sandbox.confined:
            raise Refusal(f"--read with --cluster needs a sandbox on this machine too. {here.sandbox.detail}")
    settings = NodeSettings(limits, sandbox, python, owner.site if owner else None)
    cluster = ClusterExecutor(Nodes(address, settings), limits, owner)
    return SplitExecutor(here, cluster) if here else cluster
