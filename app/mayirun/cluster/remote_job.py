"""One order as the server sees it: it is sent once, the node's requests are answered, and its changes are taken in.

The server asks for everything, so a node that it has given up can change nothing.
"""

import logging
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

from mayirun.cluster import file_sync
from mayirun.cluster.file_sync import Changes, Listing
from mayirun.cluster.node_job import without_files
from mayirun.cluster.nodes import Node
from mayirun.cluster.orders import Message, Order, Reply
from mayirun.cluster.ray_connection import Unreachable
from mayirun.cluster.received_files import ReceivedFiles
from mayirun.errors import Refusal
from mayirun.execution.jobs import Job, Outcome
from mayirun.execution.run_control import RunControl
from mayirun.messages import new_id
from mayirun.workspace import safe_paths

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
STOP_SECONDS = 5  # of silence after Stop, when a node that answers is never silent for more than one


class RemoteJob:
    def __init__(
        self, job: Job, listings: dict[Path, Listing], control: RunControl, report: Callable[[Any], None]
    ) -> None:
        """`job` has the server's side of the work: its folders and callbacks."""
        self._job, self._listings, self._control, self._report = job, listings, control, report
        self._name, self._received = new_id(), ReceivedFiles(job.run_env.site.parent)
        self._changes: Changes = {}
        self._batches: Iterator[list[tuple[str, bytes]]] = iter(())
        self._next_batch: list[tuple[str, bytes]] = []
        self._is_secret = False  # Whether the code asks for a password.

    def carry_out(self, node: Node, order: Order) -> Any:
        """Raises `Unreachable` if the node is lost. The folder is then as it was."""
        with closing(self._received):
            try:
                ending = self._follow(node, node.call("start", self._name, order))
            except BaseException:
                node.call("abandon", self._name)
                raise
            finally:
                self._control.set_awaiting_input(False)
            if ending.error:
                raise ending.error
            return self._with_changes(ending.value) if self._changes else ending.value

    def _follow(self, node: Node, call: "Future[list[Message]]") -> Reply:
        while True:
            reply = None
            for kind, *arguments in self._await(node, call):
                if kind == "end":
                    ending: Reply = arguments[0]
                    node.take(arguments[1])
                    return ending
                if kind == "ask":
                    reply = self._reply(*arguments)
                else:
                    self._handle(kind, *arguments)
            call = node.call("collect", self._name, reply, self._control.stopped)

    def _await(self, node: Node, call: "Future[list[Message]]") -> list[Message]:
        stopped_at = None
        while True:
            if (answer := self._control.take_answer()) is not None:
                if self._is_secret:
                    self._job.masker.add_typed(answer)
                node.call("answer", self._name, answer)
            try:
                return call.result(POLL_SECONDS)
            except Unreachable as error:
                node.lose(str(error))
                raise
            except TimeoutError:
                if self._control.stopped and not stopped_at:
                    stopped_at = time.monotonic()
                    node.call("stop", self._name)
                if node.state == "lost" or (stopped_at and time.monotonic() - stopped_at > STOP_SECONDS):
                    raise Unreachable from None

    def _handle(self, kind: str, value: Any) -> None:
        match kind:
            case "pieces":
                self._received.add(value)
            case "changes":
                self._changes = value
            case "input":
                self._control.set_awaiting_input(value)
            case "progress":
                self._is_secret = getattr(value, "secret", False)
                self._report(value)
            case "record":
                with (
                    suppress(OSError),
                    self._received.take(value) as source,
                ):  # The run's own files count more.
                    self._job.record.mkdir(parents=True, exist_ok=True)
                    with (self._job.record / Path(value).name).open("wb") as target:
                        shutil.copyfileobj(source, target)

    def _reply(self, kind: str, *arguments: Any) -> Reply:
        try:
            return Reply(self._answer(kind, *arguments))
        except Refusal as refusal:
            return Reply(error=Refusal(str(refusal)))
        except OSError as error:
            return Reply(error=Refusal(f"The data folder cannot be used: {safe_paths.cause(error)}"))
        except Exception:
            log.exception("A node's request %r failed", kind)
            return Reply(error=RuntimeError("The server's log has the details."))

    def _answer(self, *request: Any) -> Any:
        serve, variables = self._job.serve, self._job.variables
        match request:
            case "items", folder:
                return self._listings[folder].items
            case "contents", digests:
                open_content = self._opener()
                self._batches = file_sync.in_batches((digest, open_content(digest)) for digest in digests)
                self._next_batch = next(self._batches)
                return self._answer("more")
            case ("more",):
                batch, self._next_batch = self._next_batch, next(self._batches, [])
                return batch, not self._next_batch
            case "serve", name, given if serve:
                return serve(name, given)
            case "add_blob", digest if variables:
                with self._received.take(digest) as file:
                    return variables.add_blob(file)
            case "commit", description, worker if variables:
                return variables.commit(description, worker)
        raise ValueError(request[0])

    def _opener(self) -> file_sync.Opener:
        places = {
            digest: (folder, path)
            for folder, listing in self._listings.items()
            for digest, path in file_sync.contents(listing.items).items()
        }

        def open_content(digest: str) -> AbstractContextManager[BinaryIO]:
            if digest in self._received:
                return nullcontext(self._received.open(digest))
            if digest not in places and self._job.variables:
                return self._job.variables.open_blob(digest)
            return file_sync.open_path(*places[digest])

        return open_content

    def _with_changes(self, outcome: Outcome) -> Outcome:
        try:
            self._received.check()
            file_sync.apply(self._job.run_env.folder, self._changes, self._opener())
        except (Refusal, OSError) as error:
            return without_files(outcome, error)
        return outcome
