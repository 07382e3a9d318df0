"""One command's stay in the sandbox: its questions about hosts, and what to tell of its failures."""

import asyncio
from dataclasses import replace
from pathlib import Path

from robota.core.access import Address, ShellLine
from robota.core.messages import ToolCall, ToolResult
from robota.engine.calls.hosts import HostGuard
from robota.engine.calls.jobs import follow_job
from robota.engine.events import Events
from robota.engine.open_session import OpenSession
from robota.engine.policy import Policy
from robota.engine.recording import to_the_end
from robota.engine.rights import AgentRights
from robota.engine.sandboxing import confinement
from robota.execution.sandbox.backend import LOOPBACK, Backend, CommandResult, HostRules
from robota.execution.sandbox.findings import Blocked, Finding
from robota.permissions.placement import Placement
from robota.system.text import clean
from robota.tools.base import CallContext

_MOST_CAUSES = 6


class SandboxedCommand:
    def __init__(
        self,
        backend: Backend,
        policy: Policy,
        rights: AgentRights,
        hosts: HostGuard,
        session: OpenSession,
        events: Events,
        call: ToolCall,
        line: ShellLine,
        placement: Placement,
    ) -> None:
        self._hosts, self._session, self._events = hosts, session, events
        self._call, self._line, self._placement = call, line, placement
        self._answers: dict[Address, asyncio.Future[str]] = {}
        self._host_failures = 0
        self.is_job = False
        self.blocked: tuple[Blocked, ...] = ()  # whole once it is `explained`, or as a job has left

        names_loopback = any(LOOPBACK in rule.text for rule in policy.gate.rules(policy.mode))
        self._run = backend.new_run(
            confinement(policy.gate, policy.settings, rights.mode, placement, session.scratch),
            HostRules(self._refusal_once, hosts.spells_out, self._tell_failure, names_loopback),
        )

    async def enter(self, context: CallContext) -> CallContext:
        """The context for the tool. Unless it becomes a job, call `leave` afterwards, also if this raises."""
        await to_the_end(self._run.start())
        return replace(context, confine=self._run.wrap, is_asking=self._is_asking, on_job=self._become_job)

    def _become_job(self, id: int) -> None:
        self.is_job = True
        follow_job(self._session, self._events, self.leave, id)

    def _is_asking(self) -> bool:
        return not all(answer.done() for answer in self._answers.values())

    async def leave(self) -> list[str]:
        """Call this once the command has ended. Returns what the user was told, for the model."""
        try:
            notices = await to_the_end(self._run.finish())
        finally:
            for answer in self._answers.values():
                answer.cancel()
        self._keep((await self._run.report()).blocked)
        for notice in notices:
            self._events.notice(notice)
        return notices

    async def explained(self, result: ToolResult, notices: list[str]) -> ToolResult:
        """The result, with a line for each thing that the sandbox stopped."""
        line, git_limit = self._line, self._placement.git_limit
        shown = CommandResult(
            line.command, Path(line.directory), result.shown_text, result.is_error, self.is_job, git_limit
        )
        report = await self._run.report(shown)
        self._keep(report.blocked)
        if not (causes := list(dict.fromkeys([*notices, *(each.text for each in report.findings)]))):
            return result
        more = [f"And {len(causes) - _MOST_CAUSES} more."] if len(causes) > _MOST_CAUSES else []
        told = "".join(f"\n[{cause}]" for cause in (*causes[:_MOST_CAUSES], *more))
        return replace(result, text=result.text + clean(told), shown=result.shown_text)

    def _keep(self, blocked: tuple[Blocked, ...]) -> None:
        self.blocked = tuple(dict.fromkeys(self.blocked + blocked))

    async def _refusal_once(self, address: Address) -> str:
        """An answer holds until the command ends, however many connections it makes."""
        if address not in self._answers:
            self._answers[address] = asyncio.ensure_future(self._hosts.refusal(self._call, address))
        return await asyncio.shield(self._answers[address])

    def _tell_failure(self, failure: Finding) -> None:
        self._host_failures += 1
        if self._host_failures <= _MOST_CAUSES:
            self._events.notice(failure.text)
            if self.is_job:
                self._session.tell(f"In the background, `{self._line.command[:200]}` failed. {failure.text}")
