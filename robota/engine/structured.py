"""Holding the model to the answer that --json-schema describes."""

from robota.core.errors import RobotaError
from robota.core.messages import ANSWER_TOOL, ToolResult
from robota.sessions.entries import Note
from robota.sessions.session import Session

_MOST_MISSES = 5


class NoAnswerError(RobotaError):
    pass


class StructuredAnswer:
    """Does nothing unless such an answer is `wanted`."""

    def __init__(self, log: Session, *, wanted: bool) -> None:
        self._log, self._wanted = log, wanted
        self.json = ""  # the answer, once one has fitted
        self._misses = 0

    def hear(self, result: ToolResult) -> None:
        if self._wanted and result.tool == ANSWER_TOOL:
            self._misses += result.is_error
            self.json = self.json if result.is_error else result.shown_text

    def ask_again(self) -> bool:
        """The model would stop. True if it has yet to answer, and has been told so."""
        if self.json or not self._wanted:
            return False
        self._misses += 1
        self._log.add(Note(f"Give your answer by calling {ANSWER_TOOL}. Text is not accepted."))
        return True

    def expect(self) -> None:
        """Another request is due, so an earlier answer is out of date. Raises after many misses."""
        self.json = ""
        if self._misses >= _MOST_MISSES:
            raise NoAnswerError(f"The model gave no answer that fits --json-schema in {self._misses} tries.")
