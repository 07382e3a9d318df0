"""One command's stay in the sandbox: its mounts, its way to other hosts, and what to tell of its failures."""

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
from robota.execution.sandbox import failures
from robota.execution.sandbox.bubblewrap import Bubblewrap, Cell
from robota.execution.sandbox.loopback import HOST, host_ports
from robota.execution.sandbox.streams import Listener
from robota.permissions.placement import Placement
from robota.system.scanning import one_look
from robota.system.text import clean
from robota.tools.base import CallContext

_MOST_CAUSES = 6


class SandboxedCommand:
    def __init__(
        self,
        backend: Bubblewrap,
        policy: Policy,
        rights: AgentRights,
        hosts: HostGuard,
        session: OpenSession,
        events: Events,
        call: ToolCall,
        line: ShellLine,
        placement: Placement,
    ) -> None:
        self._backend, self._policy, self._rights = backend, policy, rights
        self._hosts, self._session, self._events = hosts, session, events
        self._call, self._line, self._placement = call, line, placement
        self._network = policy.gate.network(policy.mode)
        self._cell: Cell | None = None
        self._proxy: Listener | None = None
        self._answers: dict[Address, asyncio.Future[str]] = {}
        self._failures: list[str] = []
        self._local_ports: list[int] = []
        self.is_job = False

    async def enter(self, context: CallContext) -> CallContext:
        """The context for the tool. Unless it becomes a job, call `leave` afterwards, also if this raises."""
        await to_the_end(asyncio.to_thread(self._prepare))
        assert self._cell
        if listener := self._cell.proxy_listener:
            from robota.execution.sandbox.proxy import Proxy

            environment = self._policy.settings.command_environment
            proxy = Proxy(self._refusal_once, self._hosts.spells_out, self._report, environment)
            self._proxy = await Listener.start(listener, proxy.serve)
        if loopback := self._backend.loopback:
            await loopback.lead_out(self._local_ports, lambda port: self._hosts.spells_out(HOST, port))
        return replace(context, confine=self._cell.wrap, is_asking=self._is_asking, on_job=self._become_job)

    def _prepare(self) -> None:
        policy = self._policy
        with one_look():  # three walks of the workspace follow
            reach = confinement(
                policy.gate, policy.settings, self._rights.mode, self._placement, self._session.scratch
            )
            self._cell = self._backend.prepare(reach)
        if self._network == "rules" and any(HOST in rule.text for rule in policy.gate.rules(policy.mode)):
            self._local_ports = [port for port in host_ports() if self._hosts.spells_out(HOST, port)]

    def _become_job(self, id: int) -> None:
        self.is_job = True
        follow_job(self._session, self._events, self.leave, id)

    def _is_asking(self) -> bool:
        return not all(answer.done() for answer in self._answers.values())

    async def leave(self) -> list[str]:
        """Call this once the command has ended. Returns what the user was told, for the model."""
        if self._proxy:
            self._proxy.close()
        for answer in self._answers.values():
            answer.cancel()
        if not self._cell:
            return []
        notices = await to_the_end(asyncio.to_thread(self._backend.release, self._cell))
        for notice in notices:
            self._events.notice(notice)
        return notices

    async def explained(self, result: ToolResult, notices: list[str]) -> ToolResult:
        """The result, with a line for each thing that the sandbox stopped."""
        causes = [*notices, *self._failures, *await asyncio.to_thread(self._causes, result)]
        if not (causes := list(dict.fromkeys(causes))):
            return result
        more = [f"And {len(causes) - _MOST_CAUSES} more."] if len(causes) > _MOST_CAUSES else []
        told = "".join(f"\n[{cause}]" for cause in (*causes[:_MOST_CAUSES], *more))
        return replace(result, text=result.text + clean(told), shown=result.shown_text)

    def _causes(self, result: ToolResult) -> list[str]:
        assert self._cell
        output, line, place = result.shown_text, self._line, self._placement
        layout, directory = self._cell.layout, Path(line.directory)
        causes = [
            *failures.file_causes(output, layout, directory, place.git_limit),
            *failures.mistaken_tests(line.command, layout, directory),
        ]
        if self._network is not True and not self.is_job:
            has_proxy, failed = self._network == "rules", result.is_error
            causes += failures.network_causes(line.command, output, failed, has_proxy, self._local_ports)
        return [*causes, *failures.process_causes(line.command, output)]

    async def _refusal_once(self, address: Address) -> str:
        """An answer holds until the command ends, however many connections it makes."""
        if address not in self._answers:
            self._answers[address] = asyncio.ensure_future(self._hosts.refusal(self._call, address))
        return await asyncio.shield(self._answers[address])

    def _report(self, failure: str) -> None:
        if failure not in self._failures:
            self._failures.append(failure)
            if len(self._failures) <= _MOST_CAUSES:
                self._events.notice(failure)
                if self.is_job:
                    self._session.tell(f"In the background, `{self._line.command[:200]}` failed. {failure}")
