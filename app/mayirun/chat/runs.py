"""Running one approved call as a transaction: an install if it has one, the code, and a record of all it changed."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from mayirun.chat import effects, mcp_calls, project_files, replay, undo, variables
from mayirun.chat.checkpoints import Checkpoints, Move, RecordedRun, in_effect, moves, recorded_runs
from mayirun.chat.files import ChatFiles
from mayirun.chat.mcp_calls import McpCaller
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.steps import RunStep
from mayirun.chat.variables import ChatVariables, RunVariables
from mayirun.errors import Refusal
from mayirun.execution.interface import Executor
from mayirun.execution.jobs import Job, Outcome, Progress
from mayirun.execution.worker_task import CALL_TOOL
from mayirun.messages import IMPORTED_POLICY, Effect, Note, Result
from mayirun.userdata.run_requests import RunRequests

MAX_CHANGES = 200  # files listed on one card
MAX_EFFECTS = 50
SAVE_SECONDS = 1
UNRECORDED = "unrecorded"  # It names no snapshot.
CUT_OFF = "What the run did to the database and to tools before mayirun stopped is not recorded, and stays."


@dataclass(frozen=True)
class Runner:
    executor: Executor
    checkpoints: Checkpoints
    variables: ChatVariables
    mcp: McpCaller

    def run(self, chat: OpenChat, step: RunStep) -> tuple[Outcome, Result]:
        call, files = step.call, self.checkpoints.files
        if call.language == "json":
            return self.mcp.run(chat, step)
        if mcp_calls.GET_TOOL in call.code:
            self.mcp.servers.connect(chat.owner)
        so_far = Result(head=chat.repo.info().head or 0, notes=tuple(undo.finish(chat, self.checkpoints)))
        so_far = replace(so_far, variables=chat.repo.info().variables if call.language == "python" else "")
        report = _reporter(chat, step, lambda: so_far)
        run_env, record = files.run_env(chat), files.record(chat, call.id)
        if unstarted := self.executor.await_node(run_env, step.control, report):
            return unstarted, _completed(so_far, unstarted)
        project_files.restore_links(chat, files)
        if call.package:
            installed = self.executor.install(call.package, run_env, record, step.control, report)
            if installed.state != "finished":
                failure = "The code did not run, since the install did not finish."
                return installed, noted(_completed(so_far, installed), failure)
            so_far = replace(so_far, notes=(*so_far.notes, *installed.notes))
        so_far = noted(so_far, *self._roll_back_attempt(chat, step))
        so_far = self._checkpoint(chat, step, so_far)
        # Stored first, so that the run can be undone even if the server dies during it.
        chat.repo.save_result(call, "running", so_far, notify=False)

        user_data, is_replay = self.checkpoints.user_data, replay.is_replay(chat.repo.message(call.message))
        requests = user_data.run_requests(chat.owner, step.policy.revision, lambda: step.control.stopped)

        def serve(name: str, arguments: dict[str, Any]) -> Any:
            nonlocal so_far
            if name == CALL_TOOL:
                return self.mcp.call_from_code(chat, step, arguments.get("name"), arguments.get("arguments"))
            if name == "get_tool" and (source := self.mcp.stand_in(chat, arguments.get("name"))):
                return source
            if CUT_OFF not in so_far.lasting:  # It is true unless the run's end is stored.
                so_far = replace(so_far, lasting=(*so_far.lasting, CUT_OFF))
                with suppress(Refusal):
                    chat.repo.save_result(call, "running", so_far, notify=False)
            return requests.serve(name, arguments)

        with closing(requests.database):
            if is_replay:
                # Notes of lost variables go, since it makes those losses good.
                said = tuple(note for note in so_far.notes if note.kind == "plain")
                so_far = noted(replace(so_far, notes=said), *self._go_back_to_start(chat, requests))
            start = "" if is_replay else so_far.variables
            store = RunVariables(files.snapshots(chat), start, step.policy.sealed, files.undo_limit(chat))
            tables, imports = files.tables(chat), step.policy.local_imports
            secrets = {
                name: value
                for name, value in files.secrets.values(chat.owner).items()
                if name in step.policy.secrets
            }
            masker = files.secrets.masker(chat.owner)
            job = Job(
                call.language, call.code, run_env, record, tables, serve, imports, store, secrets, masker
            )
            result = so_far  # Before `serve` adds CUT_OFF.
            outcome = self.executor.run(job, step.control, report)
            result = noted(_completed(result, outcome), *requests.notes())
            result = _with_shared_changes(chat, files, result, requests)
        if step.inner_count:
            result = replace(result, lasting=(*result.lasting, mcp_calls.LASTING))
        if is_replay:
            result = self._with_tables_put_back(chat, step, result)
        result = _with_variables(chat, files, result, outcome)
        return outcome, with_changes(chat, files, result)

    def _checkpoint(self, chat: OpenChat, step: RunStep, result: Result) -> Result:
        if step.call.language == "python":
            with chat.change(notify=False):
                notes = self.variables.take_losses(chat)
            before = chat.repo.info().variables
            result = replace(result, notes=(*result.notes, *notes), variables_before=before, variables=before)
        if not step.policy.confined:
            result = replace(result, lasting=("What the run did outside this chat's folder stays.",))
        elif step.policy.network:
            result = replace(result, lasting=("What the run sent over the network cannot be taken back.",))
        try:
            return replace(result, snapshot=self.checkpoints.files.snapshots(chat).take())
        except Refusal as refusal:
            # The run goes on: it may be the one that clears out the folder.
            return noted(replace(result, snapshot=UNRECORDED), f"This run cannot be undone. {refusal}")

    def _roll_back_attempt(self, chat: OpenChat, step: RunStep) -> list[str]:
        """A run that failed for want of a package has done a part of what its retry will do."""
        call = step.call
        chain = [each for each in chat.repo.message(call.message).calls if each.position == call.position]
        if all(each.form != "install" for each in chain):
            return []
        present = in_effect(recorded_runs(chat))
        if not (present and present[-1].call in chain):
            return []
        if not present[-1].result.has_effects:
            return list(present[-1].result.lasting)
        with chat.change():
            undo.mark(chat, present, moves(present, present[:-1]), call.message)
        said = self.checkpoints.restore_and_end(chat, chat.repo.info().head)
        return ["What the failed attempt had changed was rolled back first.", *said]

    def _with_tables_put_back(self, chat: OpenChat, step: RunStep, result: Result) -> Result:
        """The steps ran again for their variables. The tables already held what they wrote, and others' work too."""
        move = Move(RecordedRun(step.call, replace(result, tools=())), forward=False)
        with closing(self.checkpoints.user_data.tracked_database(chat.owner)) as database:
            said = self.checkpoints.apply(chat, move, database, with_files=False)
        kept = tuple(map(effects.of_tool, result.tools))
        return noted(result, *said) if said else replace(result, tables=(), table_images="", effects=kept)

    def _go_back_to_start(self, chat: OpenChat, requests: RunRequests) -> list[str]:
        """Takes back what the Python steps wrote, as a change of this run's own. JavaScript is not run again."""
        runs, snapshots = in_effect(recorded_runs(chat)), self.checkpoints.files.snapshots(chat)
        scripts = [run.result for run in runs if run.call.language != "python"]
        keep = {change.path.partition("/")[0] for result in scripts for change in result.changes}
        steps = [Move(run, forward=False) for run in reversed(runs) if run.call.language == "python"]
        said = [
            each
            for step in steps
            for each in self.checkpoints.apply(chat, step, requests.database, keep=keep)
        ]
        elsewhere = [c for m in chat.history() for c in m.calls if c.policy == IMPORTED_POLICY]
        if any(step.snapshot and not snapshots.has(step.snapshot) for step in steps) or any(
            call.result and any(change.kind != "created" for change in call.result.changes)
            for call in elsewhere
        ):
            said.append(
                "The files as they first were are not kept here, so results may differ from the first time."
            )
        return list(dict.fromkeys(said))


def _reporter(chat: OpenChat, step: RunStep, so_far: Callable[[], Result]) -> Callable[[Progress], None]:
    save_at = 0.0

    def report(progress: Progress) -> None:
        nonlocal save_at
        step.progress = progress
        chat.viewers.wake()
        if time.monotonic() >= save_at:
            save_at = time.monotonic() + SAVE_SECONDS
            with suppress(Refusal):  # A full disk is reported when the run ends.
                result = replace(so_far(), outputs=progress.outputs)
                chat.repo.save_result(step.call, "running", result, notify=False)

    return report


def _with_shared_changes(chat: OpenChat, files: ChatFiles, result: Result, requests: RunRequests) -> Result:
    snapshots, tools = files.snapshots(chat), requests.tool_changes()
    result = replace(result, tools=tools, effects=tuple(map(effects.of_tool, tools)))
    try:
        changed = requests.database.changes(snapshots)
        tables = tuple(each.change for each in changed if not each.problem)
        images = {digest for table in tables for digest in (table.before, table.after) if digest}
        kept = snapshots.keep(images) if tables else ""
        said = [effects.of_table(table, snapshots) for table in tables]
    except Refusal as refusal:
        return noted(
            replace(result, lasting=(*result.lasting, "Its changes to the database stay.")), str(refusal)
        )
    unrecorded = [(each.change.name, each.problem) for each in changed if each.problem]
    said += [Effect(f"table `{name}`: written to") for name, _ in unrecorded]
    lasting = [f"The table `{name}` stays as it is: {problem}." for name, problem in unrecorded]
    return replace(
        result,
        tables=tables,
        table_images=kept,
        effects=(*said, *result.effects),
        lasting=(*result.lasting, *lasting),
    )


def _with_variables(chat: OpenChat, files: ChatFiles, result: Result, outcome: Outcome) -> Result:
    said = list(result.effects)
    if outcome.variables is not None:
        result = replace(result, variables=outcome.variables)
    if outcome.variables not in (None, outcome.variables_before):
        snapshots = files.snapshots(chat)
        before, after = (
            variables.read(snapshots, each) for each in (outcome.variables_before, result.variables)
        )
        if before and after:
            said[:0] = effects.of_variables(before.variables, after.variables)
        else:
            result = noted(result, "Its changes to variables are not listed, since they could not be saved.")
    if outcome.used_unsaved:
        names = effects.listed(outcome.used_unsaved)
        result = replace(
            result, lasting=(*result.lasting, f"{names} could not be saved, and cannot be put back.")
        )
    said.sort(key=lambda effect: ("loss", "change", "new").index(effect.kind))
    if len(said) > MAX_EFFECTS:
        said[MAX_EFFECTS:] = [Effect(f"and {effects.counted(len(said) - MAX_EFFECTS, 'more change')}")]
    return replace(result, effects=tuple(said))


def with_changes(chat: OpenChat, files: ChatFiles, result: Result) -> Result:
    """Compare the folder with the result's snapshot, which is dropped if no file has changed."""
    if result.snapshot in ("", UNRECORDED):
        return result
    try:
        snapshots = files.snapshots(chat)
        after = snapshots.take()
        changes = snapshots.changes(result.snapshot, after)
        if changes or result.effects:
            own = (result.snapshot, after, result.table_images, result.variables_before, result.variables)
            files.prune(chat, keep=(*own, chat.repo.info().variables))
    except Refusal as refusal:
        return noted(result, f"Its changes to files are not listed. {refusal}")
    if len(changes) > MAX_CHANGES:
        result = noted(
            result, f"{len(changes) - MAX_CHANGES:,} more changed files are not listed; Undo covers them too."
        )
    mask = files.secrets.masker(chat.owner).mask
    listed = tuple(replace(change, diff=mask(change.diff)) for change in changes[:MAX_CHANGES])
    return replace(result, changes=listed, after=after) if changes else replace(result, snapshot="")


def noted(result: Result, *notes: str) -> Result:
    return replace(result, notes=(*result.notes, *map(Note, notes)))


def _completed(result: Result, outcome: Outcome) -> Result:
    return replace(
        result,
        notes=(*result.notes, *outcome.notes),
        outputs=outcome.outputs,
        seconds=outcome.seconds,
        log_size=outcome.log_size,
        shown_files=outcome.shown_files,
        wanted_network=outcome.wanted_network,
    )
