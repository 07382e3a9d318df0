"""Judging a call as the engine would, without running it."""

from functools import partial
from pathlib import Path

from robota.core.access import READING, Access, Address, Opaque
from robota.core.decisions import Decision, Part, Verdict
from robota.core.mcp_names import server_of
from robota.core.messages import Json, ToolCall
from robota.core.modes import Mode
from robota.permissions.gate import Gate
from robota.permissions.hook_scope import HookScope
from robota.settings.hooks import TOOL_EVENTS, Hook
from robota.settings.resolved import Settings
from robota.system import addresses
from robota.system.text import nearest
from robota.tools.base import Workspace
from robota.tools.toolbox import built_in


class Judge:
    """A tool's name is taken in any letter case."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.toolbox = settings, built_in()
        self.gate = Gate(settings, self.toolbox.kinds)
        self.mode = settings.modes[settings.mode]
        self._knows_skills = False

    def name(self, tool: str) -> str:
        return {name.casefold(): name for name in self.toolbox.kinds}.get(tool.strip().casefold(), tool)

    def access(self, name: str, given: str | Json) -> Access:
        """`given` is the main argument, or all of them. Raises ToolError for what the tool would refuse."""
        if not (tool := self.toolbox.get(self.name(name))):
            return Opaque()
        raw = {tool.subject: given} if isinstance(given, str) else given
        if len(raw) == 1:
            raw = tool.stand_ins | raw
        workspace = Workspace(self.settings.cwd, self.settings.root, Path(), {})
        return tool.access(tool.parse(raw, workspace), workspace) if tool.subject else tool.touches()

    def decide(self, tool: str, given: str | Json, mode: Mode) -> Decision:
        tool, access = self.name(tool), self.access(tool, given)
        decision = self.gate.judge(tool, access, mode).decision
        if decision.verdict is not Verdict.ALLOW and isinstance(access, READING) and not self._knows_skills:
            self._open_skills(mode)
            return self.gate.judge(tool, access, mode).decision
        return decision

    def as_connected(self, tool: str, given: str | Json, decision: Decision) -> Decision:
        """An allowed name is refused if it leads to a private address, so look it up as the proxy does."""
        access = self.access(tool, given)
        if decision.verdict is Verdict.DENY or not isinstance(access, Address):
            return decision
        is_local = f".{access.host}".endswith(".localhost")
        if not (is_local or (decision.verdict is Verdict.ALLOW and self.gate.is_sandboxed(self.mode))):
            return decision
        import asyncio

        spelt_out = partial(self.gate.spells_out, mode=self.mode)
        try:
            asyncio.run(addresses.resolve(access.host, access.port, spelt_out))
        except addresses.PrivateAddress as error:
            return Decision((Part(str(access), Verdict.DENY, str(error)),))
        except OSError:
            pass  # it cannot be reached just now, which is no verdict
        return decision

    def hooks(self, tool: str, given: str | Json, verdict: Verdict) -> list[Hook]:
        """Those that the call would meet, if the gate's verdict stands."""
        events = {Verdict.DENY: TOOL_EVENTS[:1], Verdict.ASK: TOOL_EVENTS}
        usual = [event for event in TOOL_EVENTS if event != "PermissionRequest"]
        scope, access = HookScope(self.settings, self.toolbox.kinds), self.access(tool, given)
        return [
            it
            for event in events.get(verdict, usual)
            for it in scope.consulted(event, self.name(tool), access)
        ]

    def _open_skills(self, mode: Mode) -> None:
        """The model may read its skills wherever they lie. Finding them is slow, so it is done late."""
        from robota.context.prompt import load_context

        self._knows_skills = True
        for skill in load_context(self.settings, lambda path: self.gate.may_read(path, mode)).skills:
            self.gate.open_for_reading(skill.path.parent)

    def unknown_tool(self, name: str) -> str | None:
        """What to say about a name that is no tool of robota's."""
        if self.toolbox.get(self.name(name)) or (server := server_of(name)) in self.settings.mcp_servers:
            return None
        if server:
            return f"No MCP server named {server} is in force."
        guess = nearest(name, self.toolbox.kinds)
        hint = f"Did you mean {guess}?" if guess else f"The tools are {', '.join(self.toolbox.kinds)}."
        return f"robota has no tool named {name}. {hint}"

    def describe(self, tool: str, arguments: Json) -> str:
        return f"{tool} {self.toolbox.labelled(ToolCall('', tool, arguments)).label.subject}".rstrip()
