"""The hooks around a prompt, a stop and a compaction."""

from robota.engine.events import Events
from robota.engine.hooks.result import HookResult
from robota.engine.hooks.runner import HookRunner, brief
from robota.engine.subagents.subagent import Subagent

_MOST_CONTINUATIONS = 8


class TurnHooks:
    def __init__(self, runner: HookRunner, events: Events, subagent: Subagent | None) -> None:
        self._runner, self._events, self._subagent = runner, events, subagent

    async def prompt_objection(self, prompt: str) -> str:
        """Why the prompt must be dropped, or nothing."""
        answers = await self._runner.fire(self._runner.matching("UserPromptSubmit"), {"prompt": prompt})
        if objection := _objection(answers, "blocked the prompt"):
            return objection
        self._runner.tell_model(answers)
        return ""

    async def must_go_on(self, answer: str, times: int) -> bool:
        """Whether a hook sends the model back to work. `times` says how often one has done so already."""
        facts = {"stop_hook_active": times > 0, "last_assistant_message": answer}
        child = self._subagent
        hooks = self._runner.matching("SubagentStop", child.name) if child else self._runner.matching("Stop")
        answers = await self._runner.fire(hooks, facts, undoable=True)
        if halting := [said for said in answers if said.halts]:
            self._events.notice(_objection(halting, "ended the run"))
            return False
        objection = _objection(answers, "says that the work is not finished")
        if objection and times >= _MOST_CONTINUATIONS:
            self._events.notice(f"The run ends, as hooks have prolonged it {times} times. {objection}")
            return False
        if objection:
            self._events.notice(objection)
        self._runner.tell_model(answers, blocked="says that you cannot stop yet")
        return bool(objection)

    async def compaction_objection(self, trigger: str, focus: str) -> str:
        facts = {"trigger": trigger, "custom_instructions": focus}
        answers = await self._runner.fire(self._runner.matching("PreCompact", trigger), facts)
        return _objection(answers, "prevented the compaction")

    async def session_started(self, source: str, model: str) -> list[HookResult]:
        facts = {"source": source, "model": model}
        answers = await self._runner.fire(
            [] if self._subagent else self._runner.matching("SessionStart", source), facts
        )
        self._show_objection(answers)
        return answers

    async def compacted(self, model: str) -> None:
        self._runner.tell_model(await self.session_started("compact", model))

    async def session_ended(self, reason: str) -> None:
        self._show_objection(
            await self._runner.fire(self._runner.matching("SessionEnd", reason), {"reason": reason})
        )

    def _show_objection(self, answers: list[HookResult]) -> None:
        if objection := _objection(answers, "objects"):
            self._events.notice(objection)


def _objection(answers: list[HookResult], verb: str) -> str:
    return "\n".join(brief(f"The {said.explain(verb)}") for said in answers if said.blocks)
