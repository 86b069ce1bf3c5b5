"""With `--read`, the owner's work stays on the machine that has the folders. Everyone else's goes to the cluster."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mayirun.execution.interface import Executor, Status
from mayirun.execution.jobs import Job, Outcome, Progress, Reading, RunEnvironment, TableSource
from mayirun.execution.run_control import RunControl
from mayirun.execution.sandboxes.choice import Sandbox
from mayirun.messages import Language


class SplitExecutor:
    def __init__(self, here: Executor, cluster: Executor) -> None:
        self._here, self._cluster = here, cluster
        self.limits, self.owner = here.limits, here.owner

    def _for(self, site: Path) -> Executor:
        return self._here if self.owner and site == self.owner.site else self._cluster

    @property
    def sandbox(self) -> Sandbox:
        return self._cluster.sandbox

    @property
    def owners_sandbox(self) -> Sandbox:
        return self._here.sandbox

    def problem(self, language: Language) -> str:
        return self._here.problem(language) or self._cluster.problem(language)

    def modules(self, site: Path) -> set[str]:
        return self._for(site).modules(site)

    def prepare(self, parent: Path, site: Path) -> None:
        self._for(site).prepare(parent, site)

    def new_folder(self, parent: Path, site: Path) -> Path:
        return self._for(site).new_folder(parent, site)

    def await_node(
        self, run_env: RunEnvironment, control: RunControl, report: Callable[[Progress], None]
    ) -> Outcome | None:
        return self._for(run_env.site).await_node(run_env, control, report)

    def run(self, job: Job, control: RunControl, report: Callable[[Progress], None]) -> Outcome:
        return self._for(job.run_env.site).run(job, control, report)

    def install(
        self,
        package: str,
        run_env: RunEnvironment,
        record: Path,
        control: RunControl,
        report: Callable[[Progress], None],
    ) -> Outcome:
        return self._for(run_env.site).install(package, run_env, record, control, report)

    def read_file(
        self,
        run_env: RunEnvironment,
        source: TableSource,
        tables: tuple[TableSource, ...],
        progress: Callable[[float], None] = lambda _: None,
    ) -> Reading:
        return self._for(run_env.site).read_file(run_env, source, tables, progress)

    def worker_id(self, folder: Path) -> str:
        return self._here.worker_id(folder) or self._cluster.worker_id(folder)

    def variables_held(self, folder: Path) -> str:
        return self._here.variables_held(folder) or self._cluster.variables_held(folder)

    def retire(self, folder: Path) -> None:
        self._here.retire(folder)
        self._cluster.retire(folder)

    def retire_all(self, parent: Path) -> None:
        self._here.retire_all(parent)
        self._cluster.retire_all(parent)

    def status(self) -> Status:
        status = self._cluster.status()
        return replace(status, nodes=(*status.nodes, *self._here.status().nodes))

    def survey(self) -> Status:
        return self._cluster.survey()

    def close(self) -> None:
        self._here.close()
        self._cluster.close()
