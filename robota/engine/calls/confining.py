"""One command's stay in the sandbox: its mounts, its way to other hosts, and what to tell of its failures."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from robota.core.access import Address, ShellLine
from robota.core.messages import ToolResult
from robota.engine.calls.jobs import follow_job
from robota.engine.lifetimes import Setup
from robota.engine.recording import to_the_end
from robota.execution.sandbox import failures
from robota.execution.sandbox.bubblewrap import Cell
from robota.execution.sandbox.loopback import HOST, host_ports
from robota.execution.sandbox.streams import Listener
from robota.permissions.placement import Placement
from robota.system.scanning import one_look
from robota.system.text import clean
from robota.tools.base import CallContext

_MOST_CAUSES = 6


class Confined:
    def __init__(
        self,
        setup: Setup,
        line: ShellLine,
        placement: Placement,
        refusal: Callable[[Address], Awaitable[str]],
    ) -> None:
        """`refusal` judges a host, asks if need be, and says why it may not be reached."""
        self._setup, self._line, self._placement, self._refusal = setup, line, placement, refusal
        self._network = setup.policy.gate.network(setup.policy.mode)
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

            environment = self._setup.settings.command_environment
            proxy = Proxy(self._refusal_once, self._spelt_out, self._report, environment)
            self._proxy = await Listener.start(listener, proxy.serve)
        if loopback := self._setup.services.sandbox.loopback:
            await loopback.lead_out(self._local_ports, lambda port: self._spelt_out(HOST, port))
        return replace(context, confine=self._cell.wrap, is_asking=self._is_asking, on_job=self._become_job)

    def _prepare(self) -> None:
        setup, policy = self._setup, self._setup.policy
        with one_look():  # three walks of the workspace follow
            confinement = policy.confinement(setup.mode, self._placement, setup.session.scratch)
            self._cell = setup.services.sandbox.prepare(confinement)
        if self._network == "rules" and any(HOST in rule.text for rule in policy.gate.rules(policy.mode)):
            self._local_ports = [port for port in host_ports() if self._spelt_out(HOST, port)]

    def _become_job(self, id: int) -> None:
        self.is_job = True
        follow_job(self._setup, self.leave, id)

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
        notices = await to_the_end(asyncio.to_thread(self._setup.services.sandbox.release, self._cell))
        for notice in notices:
            self._setup.notice(notice)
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
            self._answers[address] = asyncio.ensure_future(self._refusal(address))
        return await asyncio.shield(self._answers[address])

    def _spelt_out(self, host: str, port: int) -> bool:
        policy = self._setup.current.policy
        return policy.gate.spells_out(host, port, policy.mode)

    def _report(self, failure: str) -> None:
        if failure not in self._failures:
            self._failures.append(failure)
            if len(self._failures) <= _MOST_CAUSES:
                self._setup.notice(failure)
                if self.is_job:
                    self._setup.tell(f"In the background, `{self._line.command[:200]}` failed. {failure}")
