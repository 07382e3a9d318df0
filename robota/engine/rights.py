"""What one agent may do: what the policy allows, less what a subagent's definition takes away."""

from dataclasses import replace
from pathlib import Path

from robota.core.modes import Mode
from robota.engine.policy import Policy
from robota.engine.subagents.subagent import Subagent
from robota.permissions.gate import Judgement
from robota.tools.base import Tool


class AgentRights:
    def __init__(self, policy: Policy, subagent: Subagent | None) -> None:
        self._policy, self._subagent = policy, subagent

    @property
    def mode(self) -> Mode:
        """With a subagent's own denials, for what a call reaches without naming it."""
        mode = self._policy.mode
        return (
            replace(mode, deny=mode.deny + self._subagent.definition.disallowed) if self._subagent else mode
        )

    def may_read(self, path: Path) -> bool:
        return self._policy.gate.may_read(path, self.mode)

    def is_offered(self, tool: Tool) -> bool:
        return not self._subagent or self._subagent.is_offered(tool)

    def restricts_reading(self) -> bool:
        return self._policy.gate.restricts_reading(self.mode)

    def narrow(self, judged: Judgement) -> Judgement:
        return self._subagent.narrow(self._policy.gate, judged) if self._subagent else judged
