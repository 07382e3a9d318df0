"""The hooks around one tool call."""

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from robota.core.access import READING, Access, WritePath
from robota.core.decisions import Decision, Part, Verdict
from robota.core.errors import ToolError
from robota.core.messages import FileChange, Json, ToolResult
from robota.engine.events import Events
from robota.engine.hooks import shapes
from robota.engine.hooks.result import HookResult
from robota.engine.hooks.runner import HookRunner, brief
from robota.engine.open_session import OpenSession
from robota.engine.policy import Policy
from robota.permissions.gate import Judgement
from robota.permissions.hook_scope import HookScope
from robota.sessions.entries import Note
from robota.sessions.session import Session
from robota.system.paths import real
from robota.tools.base import Prepared

_VERBS = {Verdict.ALLOW: "allows it", Verdict.ASK: "asks", Verdict.DENY: "denies it"}


class CallHooks:
    """Hooks only give opinions. `weigh` joins them to the gate's verdict, which is what the call obeys."""

    def __init__(
        self,
        runner: HookRunner,
        policy: Policy,
        session: OpenSession,
        log: Session,
        events: Events,
        tools: Mapping[str, type[Access]],
        call_id: str,
    ) -> None:
        self._runner, self._policy, self._session = runner, policy, session
        self._log, self._events = log, events
        self._scope, self._call_id = HookScope(policy.settings, tools), call_id
        self._said: list[HookResult] = []
        self._replaced: list[Prepared] = []  # the call as it was before a hook changed it

    @property
    def halt(self) -> str:
        """Why the run must end, if a hook said so."""
        return next(
            (brief(f"The {said.explain('stopped the run')}") for said in self._said if said.halts), ""
        )

    @property
    def asks(self) -> bool:
        """If so, no rule that the user might save would spare the question."""
        return any(said.verdict is Verdict.ASK for said in self._said)

    async def before(self, call: Prepared, prepare: Callable[[Json], Prepared]) -> Prepared:
        """The call as the hooks leave it."""
        if not self._policy.settings.hooks:
            return call
        call = await self._consult("PreToolUse", call, prepare)
        listens = any(hook.event == "PermissionRequest" for hook in self._policy.settings.hooks)
        if listens and self.weigh(self._judge(call)).decision.verdict is Verdict.ASK:
            call = await self._consult("PermissionRequest", call, prepare)
        return call

    async def _consult(self, event: str, call: Prepared, prepare: Callable[[Json], Prepared]) -> Prepared:
        answers = await self._fire(event, call, {})
        self._said += answers
        changing = [said for said in answers if said.new_input is not None]
        if not changing or any(said.blocks for said in answers):
            return call
        hook, shown = changing[-1].hook, shapes.tool_input(call.args, call.access)
        if any(said.new_input != changing[-1].new_input for said in changing):
            self._events.notice(f"Several hooks changed one call. Only the last counts, the {hook}.")
        try:
            changed = prepare(shapes.arguments_from(changing[-1].new_input or {}, shown))
        except ToolError as error:
            cause = f"The {hook} gave arguments that do not fit. {error.cause}"
            raise ToolError(cause, error.advice) from None
        if shapes.tool_input(changed.args, changed.access) != shown:
            self._replaced.append(call)
            now = brief(json.dumps(changed.args.wire(), ensure_ascii=False))
            self._log.add(Note(f"{hook} changed your {call.tool.name} call to {now}"))
        return changed

    def weigh(self, judged: Judgement) -> Judgement:
        opinions = [(said.verdict, said) for said in self._said if said.verdict is not None]
        if not opinions and not self._replaced:
            return judged
        parts = judged.decision.parts
        if any(verdict is Verdict.ALLOW for verdict, _ in opinions):
            parts = _objections(self._scope.if_allowed(judged))
        for earlier in self._replaced:  # or a hook that wraps every command would hide them from the rules
            parts += _objections(self._scope.if_allowed(self._judge(earlier)))
        for verdict, said in opinions:
            cause = said.explain(_VERBS[verdict]).removesuffix(".")
            if verdict is Verdict.ASK and not judged.mode.asks:
                parts += (
                    Part(judged.tool, Verdict.DENY, f"{cause}, and {judged.mode.name} mode never asks"),
                )
            else:
                parts += (Part(judged.tool, verdict, cause),)
        return replace(judged, decision=Decision(tuple(dict.fromkeys(parts))))

    async def after(self, call: Prepared, result: ToolResult) -> ToolResult:
        """The result as the hooks leave it."""
        if not self._policy.settings.hooks:
            return result
        written = real(Path(call.access.path)) if isinstance(call.access, WritePath) else None
        before, recorded = await _content(written) if written else None, len(self._checkpoints)
        if result.is_error:
            answers = await self._fire("PostToolUseFailure", call, {"error": result.text})
        else:
            response = shapes.tool_response(result, call.access)
            answers = await self._fire("PostToolUse", call, {"tool_response": response}, written)
        self._said += answers
        for said in answers:
            if said.blocks and not said.halts:
                self._events.notice(brief(f"The {said.explain('objects')}"))
                self._log.add(Note(said.explain(f"objects to your {call.tool.name} call, which has run")))
            if said.new_output is not None:
                result = replace(result, text=said.new_output or "(no output)", shown=None, images=())
        if written and (now := await _content(written)) not in (before, None):
            await self._reformatted(FileChange(written, before, now or b"", ""), recorded)
        return result

    @property
    def _checkpoints(self) -> list[Json]:
        return self._session.log.state.history.everything

    async def _reformatted(self, change: FileChange, earlier_checkpoints: int) -> None:
        self._log.add(Note(f"A hook then changed {change.path}. Read it before you edit it."))
        # Undo's scan misses a file that is ignored or outside, and would then refuse to restore it.
        if all(it["path"] != str(change.path) for it in self._checkpoints[earlier_checkpoints:]):
            await self._session.recorder.will_write(change)

    async def _fire(
        self, event: str, call: Prepared, more: Json, written: Path | None = None
    ) -> list[HookResult]:
        if not (hooks := self._scope.consulted(event, call.tool.name, call.access)):
            return []
        facts = {"tool_name": call.tool.name, "tool_input": shapes.tool_input(call.args, call.access)}
        facts |= {} if event == "PermissionRequest" else {"tool_use_id": self._call_id}
        undoable = not isinstance(call.access, READING)  # or a turn that only read would be the one to undo
        answers = await self._runner.fire(hooks, facts | more, undoable=undoable, written=written)
        self._runner.tell_model(answers)
        return answers

    def _judge(self, call: Prepared) -> Judgement:
        return self._policy.judge(call.tool.name, call.access)


def _objections(decision: Decision) -> tuple[Part, ...]:
    return tuple(part for part in decision.parts if part.verdict is not Verdict.ALLOW)


async def _content(path: Path) -> bytes | None:
    try:
        return await asyncio.to_thread(path.read_bytes) if path.is_file() else None
    except OSError:
        return None
