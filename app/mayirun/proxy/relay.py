"""Carries one request to the model server and its reply back, asking once more if the reply will not do."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain

from mayirun.models.profiles import ModelProfiles, Profile
from mayirun.models.protocol import (
    FIRST_TOKEN_PATIENCE,
    Chunk,
    Content,
    Finish,
    ModelError,
    Request,
    ToolsUnsupported,
)
from mayirun.models.server import ModelServer
from mayirun.proxy import request_plans
from mayirun.proxy.api_errors import ApiError
from mayirun.proxy.completions_request import ApiMessage, ClientRequest
from mayirun.proxy.prompt import WORDING
from mayirun.proxy.reply_reader import Piece, ReplyReader
from mayirun.proxy.request_monitor import MonitoredRequest
from mayirun.proxy.request_plans import RequestPlan
from mayirun.settings import Settings


@dataclass(frozen=True)
class Relay:
    settings: Settings
    server: ModelServer
    profile: Profile
    profiles: ModelProfiles
    client_request: ClientRequest
    monitored: MonitoredRequest
    session: str

    def answer(self) -> Generator[Piece | Finish, None, None]:
        """The reply, ending in a `Finish`. Nothing is yielded before the model server has accepted the request."""
        client_request = self.client_request
        info = self.server.describe(self.profile.model)
        loses_calls = not info.keeps_calls and any(
            "tool_calls" in message for message in client_request.messages
        )
        can_enforce = info.tool_choice or not client_request.must_call
        if (
            client_request.tools
            and can_enforce
            and not loses_calls
            and self.profiles.takes_proxy_tools(self.profile)
        ):
            plan = RequestPlan(native=True, inlined=not info.follows_refs)
        else:
            plan = request_plans.in_prompt(client_request)
        reader = ReplyReader(client_request)
        plan = yield from self._attempt(plan, client_request.messages, reader)
        finishes = [reader.finish]
        if complaint := _complaint(client_request, reader):
            if plan.native and client_request.must_call:
                plan = request_plans.in_prompt(client_request)
            again = [
                {"role": "assistant", "content": reader.text or "..."},
                {"role": "user", "content": complaint},
            ]
            reader = ReplyReader(client_request, reader)
            yield from self._attempt(plan, [*client_request.messages, *again], reader)
            finishes.append(reader.finish)
            if not reader.cut and (reader.problems or (client_request.must_call and not reader.calls)):
                why = " ".join(reader.problems[:3]) or "It made no call, though `tool_choice` requires one."
                message = f"The model, asked twice, wrote no valid call; try a larger one. {why}"
                raise ApiError(502, message, code="invalid_tool_call", final=True)
        yield _total([finish for finish in finishes if finish], reader)

    def _attempt(
        self, plan: RequestPlan, messages: list[ApiMessage], reader: ReplyReader
    ) -> Generator[Piece, None, RequestPlan]:
        """Returns the plan that the server accepted."""
        while True:
            chunks = self._stream(request_plans.request_for(self.client_request, plan, messages))
            try:
                first = next(chunks)
                break
            except ModelError as error:
                if not (fallback := request_plans.after_refusal(plan, self.client_request, error)):
                    raise
                if plan.native and isinstance(error, ToolsUnsupported):
                    self.profiles.refused_proxy_tools(self.profile)
                plan = fallback
        with closing(chunks):
            for chunk in chain([first], chunks):
                yield from list(reader.take(chunk)) or [Content("")]
                if reader.halted:
                    break
        self.monitored.allow(self.settings.model_timeout)
        yield from reader.end()
        return plan

    def _stream(self, request: Request) -> Generator[Chunk, None, None]:
        request = replace(
            request,
            model=self.profile.model,
            window=self.profile.window,
            session=self.session,
            whole=not self.client_request.stream,
        )
        chosen = self.profile.saved.choices  # The owner's, for what the client leaves open.
        if chosen.temperature is not None:
            request = replace(request, options={"temperature": chosen.temperature, **request.options})
        if not request.options.keys() & {"reasoning_effort", "chat_template_kwargs", "think"}:
            request = replace(request, thinking=self.profile.thinking)
        patience = self.settings.model_timeout * FIRST_TOKEN_PATIENCE
        try:
            with closing(self.server.backend.stream(request, self.monitored.new_attempt(patience))) as chunks:
                for chunk in chunks:
                    patience = self.settings.model_timeout
                    self.monitored.allow(patience)
                    yield chunk
        except ModelError:
            if self.monitored.interruption:
                raise self.monitored.interruption from None
            if not self.monitored.timed_out:
                raise
            raise ModelError(
                f"The model server at {self.server.backend.address} sent nothing for {patience:g} seconds; "
                "retry, or raise model_timeout if it is only slow.",
                504,
            ) from None


def _complaint(client_request: ClientRequest, reader: ReplyReader) -> str:
    """What to tell the model if its reply will not do. A reply that ran out of tokens would only do so again."""
    if reader.cut:
        return ""
    if reader.problems:
        return WORDING["call_again"].format(problems=" ".join(reader.problems[:3]))
    if client_request.must_call and not reader.calls:
        return WORDING["not_called"].format(names=", ".join(client_request.tools))
    if client_request.tools and "[]" in reader.text and not (reader.calls or reader.spoke):
        return WORDING["said_nothing"]  # An empty list of calls. Some clients raise on an empty reply.
    return ""


def _total(finishes: list[Finish], reader: ReplyReader) -> Finish:
    reason = reader.finish.reason if reader.finish else "stop"
    return Finish(
        "length" if reader.cut and reason == "stop" else reason,
        sum(finish.prompt_tokens for finish in finishes),
        sum(finish.completion_tokens for finish in finishes),
        finishes[0].details if len(finishes) == 1 else {},
    )
