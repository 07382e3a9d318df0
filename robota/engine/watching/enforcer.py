"""When a watch finds a guarded path changed: the question, the put-back, and telling everyone."""

import asyncio
import itertools
import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from robota.core.messages import ToolCall
from robota.engine.events import Events
from robota.engine.questions import Questions
from robota.engine.watching.activity import Activity
from robota.execution.changes.changeset import ChangeSet, Delta
from robota.execution.scope import Scopes
from robota.sessions.entries import Checked, Note, Remark, Resolution
from robota.sessions.session import Session, displaced_dir
from robota.system.text import clean, strip_controls

if TYPE_CHECKING:
    from robota.engine.watching.breach_report import BreachReport
    from robota.execution.guard.breaches import Inspection

Look = Callable[[], Awaitable[ChangeSet]]

# Putting back a folder's mode or git's configuration can bring more to light.
_MOST_ROUNDS = 3


class Enforced(NamedTuple):
    changes: ChangeSet  # those that stay
    checked: Checked
    recurring: tuple[Delta, ...] = ()  # put back, and at once made again by something that still runs


class Enforcer:
    def __init__(
        self, log: Session, questions: Questions, events: Events, mode_asks: Callable[[], bool]
    ) -> None:
        self._log, self._questions, self._events, self._mode_asks = log, questions, events, mode_asks
        self._denials: list[ToolCall] = []
        self._said: set[str] = set()
        self._question_id = ""
        self._is_leaving = False

    def take_denials(self) -> list[ToolCall]:
        denials, self._denials = self._denials, []
        return denials

    def count_denial(self, call: ToolCall, text: str = "") -> None:
        """For what the sandbox stopped, so that there was nothing to put back. `text` goes to the log."""
        self._denials += [] if call in self._denials else [call]
        if text:
            self._log.add(Remark("denied", text))

    def dismiss(self) -> None:
        self._questions.answer(self._question_id, None)

    def leave(self) -> None:
        """The user is going without an answer, so from now on changes are put back."""
        self._is_leaving = True
        self.dismiss()

    def cannot_check(self, cause: str) -> None:
        self._say_once(f"What commands do to denied and protected paths cannot be checked here: {cause}.")

    async def enforce(
        self, look: Look, scope: Scopes, watched: Sequence[Activity], stopped: asyncio.Event
    ) -> Enforced:
        """Nobody is asked once `stopped` is set. Raises OSError if the project cannot be looked at."""
        changes = await look()
        if not scope.rules:
            return Enforced(changes, Checked())
        # Nothing tells who made a change, so it is put down to the newest call, or else to a hook or a job.
        suspect = max(reversed(watched), key=lambda activity: activity.outcome is not None)
        found = await self._inspect(changes, scope, suspect)
        if not found.needs_repair:
            return Enforced(changes, Checked(discarded=tuple(sorted(found.discarded))))
        from robota.engine.watching.breach_report import BreachReport
        from robota.execution.guard.put_back import Repairs

        report = BreachReport(str(suspect), Repairs(Path(changes.root), self._unused_folder()))
        report.add(found)
        report.resolution = await self._choose(report, found, stopped) if found.breaches else "put back"
        recurring: tuple[Delta, ...] = ()
        try:
            if report.resolution == "put back":
                changes, recurring = await self._put_back(found, report, look, scope, suspect)
            else:
                await asyncio.to_thread(report.repairs.keep_old_versions, found)
        finally:
            self._tell(report, suspect)
        return Enforced(changes, report.entry(suspect.call.id), recurring)

    async def _inspect(self, changes: ChangeSet, scope: Scopes, suspect: Activity) -> "Inspection":
        from robota.execution.guard.inspection import inspect  # not before something has run

        found = await asyncio.to_thread(inspect, changes, scope, self._log.state.history.discarded)
        for sentence in found.unchecked:
            self._say_once(sentence, suspect)
        return found

    async def _choose(
        self, report: "BreachReport", found: "Inspection", stopped: asyncio.Event
    ) -> Resolution:
        if not (self._questions.attended and self._mode_asks()):
            return "put back"
        question = await asyncio.to_thread(report.question, found)
        self._question_id = question.id
        outcome, answer = await self._questions.consult(
            question, lambda: stopped.is_set() or self._is_leaving
        )
        if self._is_leaving or outcome in ("unattended", "timed_out") or answer == question.pick("y"):
            return "put back"
        return "left" if answer else "dismissed"

    async def _put_back(
        self, found: "Inspection", report: "BreachReport", look: Look, scope: Scopes, suspect: Activity
    ) -> tuple[ChangeSet, tuple[Delta, ...]]:
        """Each round ends with another look, so what stays is seen and not assumed."""
        repairs = report.repairs
        for _ in range(_MOST_ROUNDS):
            await asyncio.to_thread(repairs.put_back, found)
            changes = await look()
            found = await self._inspect(changes, scope, suspect)
            report.add(found)
            if not (left := {breach.path for breach in found.breaches} - repairs.failures.keys()):
                break
        recurring = tuple(delta for delta in changes.files if changes.root + delta.path in left)
        repairs.failures |= dict.fromkeys(left, "it keeps changing")
        return changes, recurring

    def _unused_folder(self) -> Path:
        folders = (displaced_dir(self._log.id) / str(number) for number in itertools.count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))

    def _tell(self, report: "BreachReport", suspect: Activity) -> None:
        if not report.breaches:
            return
        self._events.notice(text := report.for_user())
        self._log.add(Remark("denied", text))
        self._tell_model(report.for_model(), suspect)
        if report.resolution != "left":
            self._denials += [] if suspect.call in self._denials else [suspect.call]
            if suspect.outcome:
                suspect.outcome.is_denied = True

    def _say_once(self, sentence: str, suspect: Activity | None = None) -> None:
        if (sentence := clean(sentence)) not in self._said:
            self._said.add(sentence)
            self._events.notice(sentence)
            if suspect:
                self._tell_model(sentence, suspect)

    def _tell_model(self, text: str, suspect: Activity) -> None:
        if suspect.outcome:
            suspect.outcome.told.append(strip_controls(text))
        else:
            self._log.add(Note(strip_controls(text)))
