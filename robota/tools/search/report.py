"""A search's result: one bounded page of rows, and notes on all that is not in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from robota.core.messages import ToolResult
from robota.system.text import count
from robota.tools.search.scope import Scope, Survey

_NAMED = 8


@dataclass(frozen=True, slots=True)
class SearchNote:
    fact: str  # for people too
    advice: str = ""

    @property
    def for_model(self) -> str:
        return f"{self.fact} {self.advice}".rstrip()


@dataclass(slots=True)
class Report:
    scope: Scope
    offset: int
    limit: int
    room: int
    rows: list[str] = field(default_factory=list)
    notes: list[SearchNote] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)
    results: int = 0  # those before the offset too
    size: int = 0
    full: bool = False
    withheld: bool = False
    stopped: str = ""  # why the search did not finish

    @property
    def wanted(self) -> int:
        """How many more results would fill the page and show that there are others."""
        return self.offset + self.limit + 1 - self.results

    def add(self, *rows: str) -> bool:
        """Take one result, with the rows that lead up to it. False once there is no room."""
        if self.results < self.offset or (self.wanted > 1 and self.extend(*rows)):
            self.results += 1
        else:
            self.full = True
        return not self.full

    def extend(self, *rows: str) -> bool:
        """Add rows that are not results themselves, if they fit."""
        size = sum(len(row.encode()) + 1 for row in rows)
        # Some room is kept for the notes. The first result is always taken, so that paging can advance.
        if self.rows and self.size + size > self.room * 0.88:
            return False
        self.rows += rows
        self.size += size
        return True

    def note(self, fact: str, advice: str = "") -> None:
        self.notes.append(SearchNote(fact, advice))

    def result(self, nothing: str, survey: Survey | None) -> ToolResult:
        unread = [name for name in sorted(self.unread) if self.scope.allows(name)]
        notes = [*self.notes, *self._omissions(unread, survey)]
        if self.results:
            nothing = f"Nothing at offset={self.offset}: the results end at {self.results}."
        elif self.stopped or unread:
            nothing = "Nothing was found in the part that was searched."
        rows = self.rows or [nothing]
        text = "\n".join([*rows, *(f"[{note.for_model}]" for note in notes)])
        shown = "\n".join([*rows, *(f"[{note.fact}]" for note in notes)])
        result = ToolResult(text, shown=None if shown == text else shown)
        if self.stopped and not self.rows:
            return replace(result, is_error=True)
        return replace(result, summary=count(len(self.rows), "line") if self.rows else "nothing found")

    def _omissions(self, unread: list[str], survey: Survey | None) -> Iterator[SearchNote]:
        if self.full:
            yield SearchNote("There are more.", f"Narrow the search, or go on with offset={self.results}.")
        elif self.stopped:
            yield SearchNote(
                f"Incomplete: the search {self.stopped}.", "Narrow the path or simplify the pattern."
            )
        if unread:
            yield SearchNote(f"Incomplete: could not read {self._some(unread)}.")
        if self.withheld:
            yield SearchNote("Some files were withheld by permission rules.")
        if survey and not self.results:
            advice = "Give one as path to search it."
            if survey.ignored:
                yield SearchNote(f"Skipped by ignore rules: {self._some(survey.ignored)}.", advice)
            elif not survey.complete and self.scope.tree.ignoring:
                yield SearchNote("Ignored files, if any, were skipped.", advice)

    def _some(self, names: list[str]) -> str:
        labels = (
            self.scope.label(name)[-80:] + ("/" if name.endswith("/") else "") for name in names[:_NAMED]
        )
        return ", ".join(labels) + (" and more" if len(names) > _NAMED else "")
