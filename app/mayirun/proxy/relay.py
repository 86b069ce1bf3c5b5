"""Carries one request to the model server and its reply back, asking once more if the reply will not do."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace

from mayirun.models.protocol import (
    FIRST_TOKEN_PATIENCE,
    Backend,
    Chunk,
    Content,
    Finish,
    ModelError,
    ModelInfo,
    Request,
    ToolsUnsupported,
)
from mayirun.proxy import plans
from mayirun.proxy.api_errors import ApiError
from mayirun.proxy.completions_request import ApiMessage, ClientRequest
from mayirun.proxy.monitor import MonitoredRequest
from mayirun.proxy.plans import RequestPlan
from mayirun.proxy.prompt import wording
from mayirun.proxy.reply_reader import Piece, ReplyReader

REMEMBER_SECONDS = 300
MAX_MODELS = 256  # remembered
_ALIVE = Content("")


class Relay:
    def __init__(self, backend: Backend, *, call_style: str, window: int, silence: float) -> None:
        self.backend = backend
        self._call_style, self._window, self._silence = call_style, window, silence
        self._described: dict[str, tuple[float, ModelInfo]] = {}

    def answer(
        self, ask: ClientRequest, watched: MonitoredRequest, session: str
    ) -> Generator[Piece | Finish, None, None]:
        """The reply, ending in a `Finish`. Nothing is yielded before the model server has accepted the request."""
        info = self._describe(ask.model)
        is_native = bool(ask.tools) and info.tools and (info.tool_choice or not ask.must_call)
        plan = RequestPlan(native=True) if is_native else plans.in_prompt(ask)
        reading = ReplyReader(ask)
        plan = yield from self._attempt(ask, plan, ask.messages, reading, watched, session)
        spent = [reading.finish]
        if complaint := _complaint(ask, reading):
            if plan.native and ask.must_call:
                plan = plans.in_prompt(ask)
            again = [
                {"role": "assistant", "content": reading.text or "..."},
                {"role": "user", "content": complaint},
            ]
            reading = ReplyReader(ask, reading)
            yield from self._attempt(ask, plan, [*ask.messages, *again], reading, watched, session)
            spent.append(reading.finish)
            if not reading.cut and (reading.problems or (ask.must_call and not reading.calls)):
                why = " ".join(reading.problems[:3]) or "It made no call, though `tool_choice` requires one."
                message = f"The model, asked twice, wrote no valid call; try a larger one. {why}"
                raise ApiError(502, message, code="invalid_tool_call", final=True)
        yield _total([finish for finish in spent if finish], reading)

    def _attempt(
        self,
        ask: ClientRequest,
        plan: RequestPlan,
        messages: list[ApiMessage],
        reading: ReplyReader,
        watched: MonitoredRequest,
        session: str,
    ) -> Generator[Piece, None, RequestPlan]:
        """Returns the plan that the server accepted."""
        info = self._describe(ask.model)
        while True:
            request = plans.request_for(ask, plan, messages)
            request = replace(
                request, window=self._window or info.window, session=session, whole=not ask.stream
            )
            chunks = self._stream(request, watched)
            try:
                first = next(chunks)
                break
            except ModelError as error:
                if not (lesser := plans.after_refusal(plan, ask, error)):
                    raise
                if plan.native and isinstance(error, ToolsUnsupported):
                    self._remember(ask.model, replace(info, tools=False))
                plan = lesser
        with closing(chunks):
            yield from _pieces(reading, first)
            for chunk in chunks:
                yield from _pieces(reading, chunk)
                if reading.halted:
                    break
        watched.allow(self._silence)
        yield from reading.end()
        return plan

    def _stream(self, request: Request, watched: MonitoredRequest) -> Generator[Chunk, None, None]:
        patience = self._silence * FIRST_TOKEN_PATIENCE
        try:
            with closing(self.backend.stream(request, watched.new_line(patience))) as chunks:
                for chunk in chunks:
                    patience = self._silence
                    watched.allow(patience)
                    yield chunk
        except ModelError:
            if not watched.timed_out:
                raise
            raise ModelError(
                f"The model server at {self.backend.address} sent nothing for {patience:g} seconds; "
                "retry, or raise model_timeout if it is only slow.",
                504,
            ) from None

    def _describe(self, model: str) -> ModelInfo:
        when, info = self._described.get(model, (0, None))
        if info is None or time.monotonic() - when > REMEMBER_SECONDS:
            info = self.backend.describe(model)
            if self._call_style != "auto":
                info = replace(info, tools=self._call_style == "native")
            self._remember(model, info)
        return info

    def _remember(self, model: str, info: ModelInfo) -> None:
        if len(self._described) >= MAX_MODELS:
            self._described.clear()
        self._described[model] = time.monotonic(), info


def _pieces(reading: ReplyReader, chunk: Chunk) -> Iterator[Piece]:
    return iter(list(reading.take(chunk)) or [_ALIVE])


def _complaint(ask: ClientRequest, reading: ReplyReader) -> str:
    """What to tell the model if its reply will not do. A reply that ran out of tokens would only do so again."""
    words = wording()
    if reading.cut:
        return ""
    if reading.problems:
        return words["call_again"].format(problems=" ".join(reading.problems[:3]))
    if ask.must_call and not reading.calls:
        return words["not_called"].format(names=", ".join(ask.tools))
    if ask.tools and "[]" in reading.text and not (reading.calls or reading.spoke):
        return words["said_nothing"]  # An empty list of calls. Some clients raise on an empty reply.
    return ""


def _total(finishes: list[Finish], reading: ReplyReader) -> Finish:
    reason = reading.finish.reason if reading.finish else "stop"
    return Finish(
        "length" if reading.cut and reason == "stop" else reason,
        sum(finish.prompt_tokens for finish in finishes),
        sum(finish.completion_tokens for finish in finishes),
        finishes[0].details if len(finishes) == 1 else {},
    )
