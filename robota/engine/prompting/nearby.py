"""Instructions that hold for a part of the project. They arrive as notes when a file there is touched."""

from collections.abc import Iterable
from pathlib import Path

from robota.core.access import Access, ReadPath, WritePath
from robota.engine.events import Events
from robota.engine.policy import Policy
from robota.sessions.entries import Note
from robota.sessions.session import Session
from robota.system.paths import real, shorten

_LEAD = "Follow these instructions too, for the files that they concern. They grant no rights.\n"


class NearbyInstructions:
    def __init__(self, policy: Policy, log: Session, events: Events) -> None:
        self._policy, self._log, self._events = policy, log, events

    def tell(self, access: Access) -> None:
        instructions = self._policy.context.instructions
        if not instructions or not isinstance(access, ReadPath | WritePath):
            return
        reported = set(instructions.notices)
        files = instructions.near(real(Path(access.path).parent) / Path(access.path).name)
        for notice in sorted(set(instructions.notices) - reported):
            self._events.notice(notice)
        for file in files:
            if self._add(Note(_LEAD + file.tagged(), topic="instructions", subject=str(file.path))):
                self._events.notice(
                    f"Loaded the instructions in {shorten(file.path, self._policy.settings.cwd)}."
                )

    def tell_again(self, dropped: Iterable[Note], room: int) -> None:
        """After a compaction: the newest, in `room` bytes. The others return when a file is next touched."""
        newest_by_path = {note.subject: note for note in dropped if note.topic == "instructions"}
        for note in reversed(newest_by_path.values()):
            if (size := len(note.text.encode(errors="replace"))) <= room:
                room -= size
                self._add(note)

    def _add(self, note: Note) -> bool:
        """False if the model has it already."""
        if note in self._log.state.told("instructions"):
            return False
        self._log.add(note)
        return True
