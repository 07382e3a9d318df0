"""Something that runs and may change any file: a command, an MCP call, a hook or a background job."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

from robota.core.messages import Json, ToolCall, ToolResult
from robota.core.modes import Mode
from robota.execution.changes.changeset import ChangeSet
from robota.permissions.gate import Gate
from robota.permissions.scope import Approval, CallScope
from robota.system.text import one_line

if TYPE_CHECKING:
    from robota.execution.sandbox.findings import Blocked
    from robota.shell.lines import Line


@dataclass(slots=True)
class Outcome:
    """What it did. It is complete once the watch has ended."""

    changes: list[ChangeSet] = field(default_factory=list)  # one for each stretch between two looks
    blocked: tuple["Blocked", ...] = ()  # by the sandbox
    told: list[str] = field(default_factory=list)  # for the model, of what the rules made of those
    is_denied: bool = False

    def added_to(self, result: ToolResult) -> ToolResult:
        if self.blocked:
            result = replace(result, blocked=tuple(each.to_json() for each in self.blocked))
        if self.told:
            result = replace(result, text="\n".join([result.text, *self.told]), shown=result.shown_text)
        return replace(result, is_error=True, summary="changed a guarded path") if self.is_denied else result


@dataclass(eq=False, slots=True)
class Activity:
    call: ToolCall  # a hook's is made up, and named after its event
    scope: Callable[[], CallScope]  # asked at each look, since a job may outlive its mode
    line: "Line | None" = None
    undoable: bool = False  # its changes belong to the turn
    outcome: Outcome | None = None  # None if no result waits for it, so that the model gets a note
    is_job: bool = False  # the user goes on working meanwhile, so its changes are undone only if picked

    def __str__(self) -> str:
        command = self.call.input.get("command")
        subject = f"`{one_line(command, 80)}`" if isinstance(command, str) else self.call.name
        return f"the {self.call.name} hook {subject}" if self.scope().is_hook else subject

    def stored(self) -> Json:
        scope, call = self.scope(), self.call
        facts = {
            "mode": scope.paths.rules.mode.name,
            "approval": asdict(scope.approval),
            "hook": scope.is_hook,
            "job": self.is_job,
        }
        return {"id": call.id, "name": call.name, "input": call.input, **facts}

    @classmethod
    def restored(cls, data: Json, gate: Gate, modes: Mapping[str, Mode], mode: Mode) -> "Activity":
        """As it ran before a kill, under today's rules. `mode` serves if its own is gone."""
        approval = Approval(data["approval"]["text"], tuple(data["approval"]["paths"]))
        scope = gate.scope(modes.get(data["mode"], mode), approval, is_hook=data["hook"])
        return cls(
            ToolCall(data["id"], data["name"], data["input"]), lambda: scope, is_job=data.get("job", False)
        )
