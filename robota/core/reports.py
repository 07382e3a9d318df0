"""What the engine has to show, as data that each front end draws in its own way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from robota.core.messages import Checklist, Image

Tone = Literal["plain", "strong", "quiet", "accent", "good", "bad", "warn"]
Span = tuple[str, Tone]
Piece = str | Span


@dataclass(frozen=True, slots=True)
class Line:
    spans: tuple[Span, ...] = ()  # none: a gap
    clipped: bool = False  # to one row, and not wrapped
    type: Literal["line"] = "line"

    @classmethod
    def of(cls, *pieces: Piece, clipped: bool = False) -> "Line":
        return cls(tuple((it, "plain") if isinstance(it, str) else it for it in pieces), clipped)

    def __str__(self) -> str:
        return "".join(text for text, _ in self.spans)


@dataclass(frozen=True, slots=True)
class Table:
    rows: tuple[tuple[Line, ...], ...]
    type: Literal["table"] = "table"


@dataclass(frozen=True, slots=True)
class Passage:
    """One of type `keys` has no text: it marks where a front end lists its own key bindings."""

    type: Literal["markdown", "diff", "warning", "keys"]
    text: str = ""
    most_rows: int | None = None


Block = Line | Table | Passage | Checklist


@dataclass(slots=True)
class Report:
    """The result of a slash command."""

    blocks: list[Block] = field(default_factory=list)
    draft: str = ""  # text that goes back into the user's input, to be edited
    draft_images: tuple[Image, ...] = ()
    sent: str = ""  # a prompt that the command line held
    quit: bool = False

    def add(self, *blocks: Block) -> None:
        self.blocks += blocks

    def say(self, *pieces: Piece, clipped: bool = False) -> None:
        self.add(Line.of(*pieces, clipped=clipped))

    def hint(self, text: str) -> None:
        self.say((text, "quiet"))

    def gap(self) -> None:
        self.add(Line())

    def warn(self, texts: Iterable[str]) -> None:
        self.add(*(Passage("warning", text) for text in texts))

    def table(self, rows: Iterable[Sequence[Piece | Line]]) -> None:
        lines = (tuple(cell if isinstance(cell, Line) else Line.of(cell) for cell in row) for row in rows)
        self.add(Table(tuple(lines)))


def as_text(blocks: Iterable[Block]) -> str:
    lines = []
    for block in blocks:
        match block:
            case Table(rows):
                lines += ["  ".join(map(str, row)) for row in rows]
            case Checklist():
                lines.append(block.describe())
            case _:
                lines.append(block.text if isinstance(block, Passage) else str(block))
    return "\n".join(lines)
