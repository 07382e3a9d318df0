"""Looking at the project before and after whatever runs. The rules see each change first, and then undo."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from robota.core.errors import RobotaError
from robota.core.messages import Json
from robota.engine.recording import KILLED, Recorder, to_the_end
from robota.engine.watching.activity import Activity
from robota.engine.watching.enforcer import Enforcer
from robota.execution.changes.added import AddedFolders
from robota.execution.changes.changeset import ChangeSet
from robota.execution.changes.watcher import LIFE_SIGN_SECONDS, Mark, Watcher
from robota.execution.scope import Scope, Scopes
from robota.sessions.entries import Checked, Watching
from robota.sessions.session import Session

_PREPARE_AFTER_SECONDS = 0.3  # so that the request goes out first, and a quick answer costs no copy
_UNCHECKED = "What ran when robota ended cannot be checked here for changes to denied or protected paths."


class Monitor:
    """One for a session. Several activities may run at once, nested or overlapping."""

    def __init__(
        self,
        log: Session,
        watcher: Watcher,
        recorder: Recorder,
        enforcer: Enforcer,
        added: AddedFolders,
        to_cover: Callable[[], Sequence[Path]],
    ) -> None:
        """`to_cover` gives the added folders that undo has to cover just now."""
        self._added, self._to_cover = added, to_cover
        self._log, self._watcher, self._recorder, self.enforcer = log, watcher, recorder, enforcer
        self._lock = asyncio.Lock()
        self._looks: set[asyncio.Task[None]] = set()  # under way, or waiting for the lock
        self._running: list[Activity] = []
        self._killed: list[Activity] = []  # with an earlier robota, and not yet checked
        self._mark: Mark | None = None
        self._watching = Watching(0, None)  # the entry of the mark
        self._scope = Scopes()  # of those that were running at the mark
        self._turn: int | None = None  # of the last mark
        self._undo_turn = 0  # of the last one that counted for undo
        self._unkept: list[Path] = []  # at the mark
        self._life_sign: asyncio.TimerHandle | None = None
        self._preparing: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def watching(self, *activities: Activity) -> AsyncIterator[None]:
        """With none, it only does a `check` before and after."""
        is_stopped = False
        try:
            await self._look_unless_stopped(opens=activities)
            yield
        except asyncio.CancelledError:
            is_stopped = True
            raise
        finally:
            await self._look_unless_stopped(closes=activities, may_ask=not is_stopped)

    def prepare(self, scope: Callable[[], Scope]) -> None:
        """Copy the project while the model thinks, so that the first command need not wait for that."""

        async def work() -> None:
            await asyncio.sleep(_PREPARE_AFTER_SECONDS)
            async with self._lock:
                if self._turn is None and not self._killed:
                    self._turn = self._log.state.turn  # this is the scan with which it begins
                    await to_the_end(asyncio.to_thread(self._watcher.prepare, Scopes([scope()])))

        self._preparing = self._preparing or asyncio.create_task(work())

    @property
    def unkept(self) -> list[Path]:
        """What undo could not bring back. Ask while something is being watched."""
        return self._unkept

    def follow(self, job: Activity) -> None:
        """Something that is being watched goes on as this job. Call `end` once that has ended."""
        self._running.append(job)

    async def end(self, job: Activity) -> None:
        if job in self._running:
            await self._look_unless_stopped(closes=[job])

    async def check(self) -> None:
        """Deal with what jobs have changed so far, and with what a kill left unchecked."""
        await self._look_unless_stopped()

    async def catch_up(self) -> None:
        """Add to the last turn with a command what the kernel did not report of it."""
        if not all(activity.is_job for activity in self._running):
            return  # the end of that call does it
        await self.check()
        async with self._lock:
            if not self._running:
                await to_the_end(self._catch_up())

    async def close(self) -> None:
        """Call this once the session's jobs have ended."""
        if self._preparing:
            self._watcher.interrupted.set()
            self._preparing.cancel()
            await asyncio.wait([self._preparing])
        await self._look_unless_stopped(closes=self._running, may_ask=False)
        self._added.close()
        self._watcher.close()

    def recover(self, restored: Callable[[Json], Activity]) -> list[str]:
        """Pick up the watch of a robota that was killed, and say what had happened."""
        if not (watching := self._log.state.history.watching):
            self._watcher.free_copy()  # a kill between commands leaves one too
            return []
        self._watching, self._mark = watching, Mark(**watching.mark) if watching.mark else None
        activities = list(map(restored, watching.running))
        self._scope = Scopes([activity.scope() for activity in activities])
        if self._watcher.recover(self._mark, self._scope):
            self._added.recover([Mark(**mark) for mark in watching.added])
            self._killed, self._undo_turn = (
                activities,
                watching.turn,
            )  # by `check`, someone may be there to ask
            return [KILLED] if watching.undoable else []
        notices = [self._recorder.lose(watching.turn)] if watching.undoable else []
        self._log.add(Checked())
        return [*notices, _UNCHECKED] if self._scope.rules else notices

    async def _look_unless_stopped(
        self, opens: Sequence[Activity] = (), closes: Sequence[Activity] = (), *, may_ask: bool = True
    ) -> None:
        """A stop dismisses a question, but the look goes on to its end."""
        if not (opens or closes or self._running or self._killed or self._looks):
            return
        stopped = asyncio.Event()
        if not may_ask:
            stopped.set()
            self.enforcer.dismiss()
        self._looks.add(look := asyncio.ensure_future(self._look(opens, closes, stopped)))
        look.add_done_callback(self._looks.discard)
        try:
            await asyncio.shield(look)
        except asyncio.CancelledError:
            stopped.set()
            self.enforcer.dismiss()
            await asyncio.wait([look])
            look.exception()  # the stop is what gets reported
            raise

    async def _look(
        self, opens: Sequence[Activity], closes: Sequence[Activity], stopped: asyncio.Event
    ) -> None:
        async with self._lock:
            # A turn begins with a full scan, since the user has had the files in the meantime.
            watched, self._killed = [*self._killed, *self._running], []
            is_new_turn = self._turn != self._log.state.turn
            self._running = [each for each in (*self._running, *opens) if each not in closes]
            if watched:
                await self._finish(watched, stopped, thorough=is_new_turn)
            if self._running:
                await self._start(look=not watched, thorough=is_new_turn or self._watcher.scan_is_cheap())
            self._show_life()
            self._recorder.give_notices()

    async def _start(self, *, look: bool, thorough: bool) -> None:
        if look and thorough and self._watcher.is_behind:
            await self._catch_up()
            thorough = False  # that was the scan
        running, turn = list(self._running), self._log.state.turn
        self._turn = turn
        undoable = [activity for activity in running if activity.undoable]
        self._undo_turn = turn if undoable else self._undo_turn
        self._scope = Scopes([activity.scope() for activity in running])

        is_for_undo = bool(undoable) or any(activity.is_job for activity in running)
        folders = self._to_cover() if is_for_undo else ()

        def start() -> tuple[Mark | None, list[Mark]]:
            no_room = self._recorder.store.expect([activity.line for activity in undoable])
            self._watcher.takes_large = takes_large = self._recorder.store.takes_large
            mark = self._watcher.start(self._scope, thorough=thorough and look, look=look, no_room=no_room)
            added = self._added.start(folders, thorough=thorough, no_room=no_room, takes_large=takes_large)
            self._unkept = [*self._watcher.unkept, *self._added.unkept]
            return mark, added

        self._mark, added = await asyncio.to_thread(start)
        if not self._mark and self._scope.rules:
            self.enforcer.cannot_check(self._watcher.failure)
        stored = tuple(activity.stored() for activity in running)
        mark = asdict(self._mark) if self._mark else None
        self._watching = Watching(turn, mark, stored, bool(undoable), tuple(map(asdict, added)))
        self._log.add(self._watching)

    async def _finish(self, watched: list[Activity], stopped: asyncio.Event, *, thorough: bool) -> None:
        async def look() -> ChangeSet:
            return await asyncio.to_thread(self._watcher.finish, self._mark, thorough=thorough)

        try:
            changes, checked, recurring = await self.enforcer.enforce(look, self._scope, watched, stopped)
        except (OSError, RobotaError) as error:
            self.enforcer.cannot_check(str(error))
            changes, checked, recurring = ChangeSet(unwatched=str(error)), Checked(), ()
        self._watcher.carry_over(recurring if self._running else ())
        for outcome in filter(None, (activity.outcome for activity in watched)):
            outcome.changes.append(changes)
        await self._finish_added()
        # Either entry ends the watch, so that a resume repeats it if robota is killed before now.
        if self._watching.undoable:
            await self._recorder.keep(self._watching.turn, changes)
        elif any(activity.is_job for activity in watched):
            await self._recorder.keep_background(self._watching.turn, changes)
        if not self._watching.undoable or checked != Checked():
            self._log.add(checked)

    async def _finish_added(self) -> None:
        watching = self._watching
        for changes in await asyncio.to_thread(self._added.finish) if self._added.is_watching else ():
            await self._recorder.keep_added(watching.turn, changes, in_background=not watching.undoable)

    async def _catch_up(self) -> None:
        if self._watcher.is_behind:
            with suppress(OSError):  # the next watch says so
                await self._recorder.keep_late(
                    self._undo_turn, await asyncio.to_thread(self._watcher.catch_up)
                )

    def _show_life(self) -> None:
        if self._life_sign:
            self._life_sign.cancel()
        if self._running:
            self._watcher.show_life()
            self._added.show_life()
            self._life_sign = asyncio.get_running_loop().call_later(LIFE_SIGN_SECONDS, self._show_life)
