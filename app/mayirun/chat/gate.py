"""The one gate. `decide` says who may approve a call and what it may touch; `claim` is the only way for it to start."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

from mayirun.accounts.guests import REMOVED
from mayirun.accounts.quota import Quota
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Busy, Conflict, Forbidden, Refusal
from mayirun.execution.interface import Executor
from mayirun.invisible_text import has_hidden_characters
from mayirun.mcp_client.servers import McpServers
from mayirun.mcp_client.tools import McpTool
from mayirun.messages import Call, ChatInfo, Tool
from mayirun.store.approvals import Approvals
from mayirun.store.owner import OWNER
from mayirun.store.people import People
from mayirun.userdata.secrets import Secrets
from mayirun.userdata.tools import ToolLibrary, named_in

MAX_CODE = 100_000  # characters
MAX_GUEST_RUNS = 2  # at once
_IN_ADVANCE = ("native", "fence", "example", "tag", "markup", "recipe", "host")


@dataclass(frozen=True)
class Policy:
    """What a run may touch."""

    sandbox: str
    confined: bool
    network: bool
    revision: int  # Of the tool library.
    is_guests: bool
    readable: tuple[str, ...] = ()  # The owner's folders, from `--read`.
    project: str = ""  # Whose files it may read.
    secrets: tuple[str, ...] = ()  # Their names. Only a policy for one call has any.
    mcp_tool: McpTool | None = None  # That the call goes to, in place of any sandbox.

    @property
    def sealed(self) -> bool:
        return self.confined and not self.network

    @property
    def local_imports(self) -> bool:
        """Libraries try optional imports, so a guest's `pyarrow.py` could run under the owner's approval."""
        return self.sealed or not self.is_guests

    @property
    def fingerprint(self) -> str:
        """A cell quotes it, as an approval quotes its card's."""
        return _digest(astuple(self))

    @property
    def label(self) -> str:
        if self.mcp_tool:
            return "outside the sandbox"
        place = f"{self.sandbox} sandbox, network {'on' if self.network else 'off'}"
        return ", ".join(
            [place if self.confined else "no sandbox", *(f"secret {name}" for name in self.secrets)]
        )

    @property
    def reach(self) -> str:
        if not self.confined:
            return "No sandbox: this code can read, change and send anything that your account can."
        network = "The network is on, so it can send them anywhere." if self.network else "No network."
        readable = ", ".join([*["the project's files"] * bool(self.project), *self.readable])
        folders = readable and f" It can also read {readable}."
        return f"In a {self.sandbox} sandbox: only this chat's files and your tools and database.{folders} {network}"

    @property
    def mcp_reach(self) -> str:
        if not (tool := self.mcp_tool):
            return "This tool is switched off, or its server is not connected."
        sent = f" The arguments are sent to {tool.host}." if tool.host else ""
        return f"It acts outside the sandbox, and cannot be undone.{sent}"

    @property
    def reach_for_owner(self) -> str:
        """Of a guest's run."""
        if not self.confined:
            return f"{self.reach} That includes everyone's chats and your sign-in token."
        network = "The network is on, so it can reach this machine, your LAN and the internet."
        return (
            f"In a {self.sandbox} sandbox: only their chat's files and their tools and database. "
            + "It can also read the project's files. " * bool(self.project)
            + (network if self.network else "No network.")
        )


@dataclass(frozen=True)
class Decision:
    """Who may approve a call, and what it may then touch."""

    policy: Policy
    needs_owner: bool  # The person whose chat it is may not.
    offers_standing: bool  # Its approval may be extended to the rest of the chat.
    in_advance: bool  # It runs unasked under such an approval, or under --yes.
    tools: list[Tool]  # Saved code that its card must show too.
    fingerprint: str  # Names exactly what its card shows. An approval must quote it.
    mcp_tools: Sequence[McpTool] = ()  # That its code names.
    always_allowed: bool = False  # It is a call of an MCP tool that the owner has marked so.

    def check_approval(self, fingerprint: str, standing: bool) -> None:
        if fingerprint != self.fingerprint:
            raise Conflict(
                "What this may touch, or a tool, has changed since the card was shown; read it again."
            )
        if standing and self.policy.sealed and self.needs_owner:
            raise Forbidden("The owner approves each of these runs.")
        if standing and not self.offers_standing:
            raise Refusal("Runs are approved in advance only in a sandbox with the network off.")


class Gate:
    def __init__(
        self,
        executor: Executor,
        library: ToolLibrary,
        secrets: Secrets,
        people: People,
        log: Approvals,
        quota: Quota,
        mcp_servers: McpServers,
    ) -> None:
        self._mcp_servers = mcp_servers
        self._executor, self._library, self._secrets = executor, library, secrets
        self._people, self._log, self._quota = people, log, quota

    def policy(self, info: ChatInfo) -> Policy:
        paths, is_guests = self._executor.owner, info.owner != OWNER
        sandbox = self._executor.sandbox if is_guests else self._executor.owners_sandbox
        revision = self._library.revision(info.owner)
        readable = tuple(map(str, paths.readable)) if paths and not is_guests else ()
        return Policy(
            sandbox.name, sandbox.confined, info.network, revision, is_guests, readable, info.project
        )

    def needs_owner(self, policy: Policy, package: str = "") -> bool:
        """A guest may approve at most a sandboxed run with no network and no install."""
        return policy.is_guests and (bool(package) or not policy.sealed or not self._people.guests_approve())

    def decide(self, info: ChatInfo, call: Call) -> Decision:
        policy, mcp_tools = self.policy(info), self._mcp_servers.tools(info.owner)
        if call.is_mcp:
            return self._decide_mcp(call, replace(policy, mcp_tool=mcp_tools.get(call.tool)))
        needs_owner = self.needs_owner(policy, call.package)
        offers_standing = policy.sealed and not needs_owner
        saved = self._library.tools(info.owner, policy.revision) if call.language == "javascript" else {}
        tools = named_in(call.code, saved)
        sources = [call.code, *(tool.code for tool in tools)]
        secrets = self._secrets.named_in(info.owner, sources)
        policy = replace(policy, secrets=secrets)
        in_advance = offers_standing and call.form in _IN_ADVANCE and call.complete and not secrets
        fingerprint = _digest([call.id, call.tool, call.arguments, call.package, astuple(policy)])
        named = [mcp_tools[name] for name in mcp_tools if any(name in source for source in sources)]
        return Decision(policy, needs_owner, offers_standing, in_advance, tools, fingerprint, named)

    def _decide_mcp(self, call: Call, policy: Policy) -> Decision:
        """No standing approval covers it. The owner has chosen the guests who have the tool."""
        tool, needs_owner = policy.mcp_tool, policy.is_guests and not self._people.guests_approve()
        always = bool(
            tool and call.complete and not needs_owner and self._mcp_servers.is_always_allowed(tool)
        )
        fingerprint = _digest([call.id, call.tool, call.arguments, tool and tool.digest])
        return Decision(policy, needs_owner, False, False, [], fingerprint, always_allowed=always)

    def covers_edit(self, info: ChatInfo, shown: Decision, edit: Call) -> bool:
        """Whether Approve, pressed in a card's editor, is enough for this code."""
        return self._covers_typed(info, edit, shown.tools, shown.policy.secrets)

    def covers_cell(self, info: ChatInfo, shown_policy: str, call: Call) -> bool:
        """Whether Run, pressed in a cell that showed the policy with this fingerprint, is enough for it."""
        return shown_policy == self.policy(info).fingerprint and self._covers_typed(info, call, [], ())

    def _covers_typed(
        self, info: ChatInfo, call: Call, shown_tools: list[Tool], shown_secrets: tuple[str, ...]
    ) -> bool:
        """A text box shows no hidden characters, saved tools or secrets, so such code gets a card of its own."""
        decision = self.decide(info, call)
        unseen = any(tool not in shown_tools for tool in decision.tools)
        unseen |= any(name not in shown_secrets for name in decision.policy.secrets)
        return not (unseen or has_hidden_characters(call.code) or decision.needs_owner)

    def runs_unasked(self, info: ChatInfo, call: Call) -> bool:
        """Under "approve the rest of this chat", or always allowed. At a limit the card waits, and `claim` says why."""
        if not (info.standing_approval or call.is_mcp):
            return False
        if not ((decision := self.decide(info, call)).in_advance or decision.always_allowed):
            return False
        return self._quota.has_space(info.owner) and not self._is_at_run_limit(info.owner)

    def check_active(self, person: int) -> None:
        """A request may have been let in a moment before its sender was removed."""
        if not self._people.is_active(person):
            raise Forbidden(REMOVED)

    def claim(self, chat: OpenChat, call: Call, approver: int, standing: bool = False) -> Policy:
        self.check_active(chat.owner)
        decision = self.decide(chat.repo.info(), call)
        if decision.needs_owner and approver != OWNER:
            raise Forbidden("Only the owner can approve this run; it is in their inbox.")
        if call.is_mcp and not decision.policy.mcp_tool:
            raise Conflict("This tool is switched off, or its server is not connected; press Cancel.")
        if call.form != "inner" and self._is_at_run_limit(chat.owner):
            raise Busy(f"A guest may have {MAX_GUEST_RUNS} runs at once; try again when one has ended.")
        self._quota.check(chat.owner)
        if not call.complete:
            raise Refusal(
                "This code was cut off; complete it under Edit (any change will do if it is whole), or Cancel."
            )
        if chat.files_busy:
            raise Conflict("The chat's files are being changed; try again in a moment.")
        if not chat.repo.claim_call(call, decision.policy.label, approver, standing):
            raise Conflict("This card has already been answered.")
        return decision.policy

    def log_refusal(self, call: Call, by: int) -> None:
        self._log.add_refusal(call.id, by)

    def _is_at_run_limit(self, person: int) -> bool:
        return person != OWNER and self._log.running(person) >= MAX_GUEST_RUNS


def _digest(shown: object) -> str:
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest()
