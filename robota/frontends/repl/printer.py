"""Styled rows of text. Nothing here is markup, and `ansi` alone makes escape codes."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence

from rich.cells import cell_len
from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

from robota.text import strip_controls

# Only colours of the terminal's own palette, so that they suit its background.
ACCENT, GOOD, BAD, WARN, QUIET = "cyan", "green", "red", "yellow", "dim"

_CONSOLE = Console(color_system=None)  # rich wants one, to look styles up; it never prints
_NO_WINDOW = os.terminal_size((100_000, 100_000))  # text for a pipe is not wrapped

Part = str | Text | tuple[str, str]


def window() -> os.terminal_size:
    try:
        size = os.get_terminal_size(sys.stdout.fileno())
    except (OSError, ValueError):
        return _NO_WINDOW
    return os.terminal_size((size.columns or 80, size.lines or 24))


def styled(*parts: Part) -> Text:
    """Join strings and (string, style) pairs, less their control sequences."""
    text = Text()
    for part in parts:
        if isinstance(part, Text):
            text.append_text(part)
        else:
            words, style = (part, "") if isinstance(part, str) else part
            text.append(strip_controls(words), style)
    return text


def wrap(text: Part, lead: Part = "", hang: Part | None = None) -> list[Text]:
    """Rows that fit the window. The first starts with `lead`, the others with `hang` or as many blanks."""
    first = styled(lead)
    hang = " " * first.cell_len if hang is None else hang
    rows = styled(text).wrap(_CONSOLE, max(window().columns - first.cell_len - 1, 8), tab_size=4)
    for row in rows:
        row.rstrip()
    return [styled(hang if number else first, row) for number, row in enumerate(rows)]


def clip(*parts: Part, spare: int = 0) -> Text:
    """One row, cut to leave `spare` cells of the window free."""
    text = styled(*parts)
    text.plain = text.plain.replace("\n", "↵").replace("\t", " ")
    text.truncate(max(window().columns - spare - 1, 8), overflow="ellipsis")
    return text


def grid(cells: Sequence[Sequence[Text]]) -> list[Text]:
    """A table whose columns share the window, and all wrap."""
    from rich.table import Column, Table

    columns = (Column(overflow="fold") for _ in range(max(map(len, cells))))
    table = Table.grid(*columns, padding=(0, 2, 0, 0))
    for contents in cells:
        table.add_row(*contents)
    lines = _CONSOLE.render_lines(table, _CONSOLE.options.update_width(window().columns - 3), pad=False)
    rows = [Text.assemble("  ", *((words, style or "") for words, style, _ in line)) for line in lines]
    for row in rows:
        row.rstrip()
    return rows


def ansi(text: Text) -> str:
    colours = not os.environ.get("NO_COLOR")
    pieces = []
    for words, style, _ in text.render(_CONSOLE):
        words = strip_controls(words)
        if style:
            words = (style if colours else style.without_color).render(
                words, color_system=ColorSystem.STANDARD
            )
        pieces.append(words)
    return "".join(pieces)


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


class Printer:
    def __init__(self, write: Callable[[str], None], *, styles: bool) -> None:
        self._write, self._styles = write, styles
        self.after_blank = True

    def rows(self, rows: Iterable[Text]) -> None:
        """Print these as they are. The terminal wraps a long one, so it can be copied in one piece."""
        for row in rows:
            self._write((ansi(row) if self._styles else strip_controls(row.plain)) + "\n")
            self.after_blank = not row.plain

    def say(self, *parts: Part, lead: Part = "") -> None:
        self.rows(wrap(styled(*parts), lead))

    def gap(self) -> None:
        if not self.after_blank:
            self.rows([Text()])

    def hint(self, text: str) -> None:
        self.say((text, QUIET))

    def notices(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.say(text, lead=("! ", f"bold {WARN}"))

    def error(self, text: str) -> None:
        self.say(text, lead=("✗ ", f"bold {BAD}"))

    def table(self, rows: Iterable[Sequence[Part]]) -> None:
        """Aligned columns, of which the last wraps. Where they leave it no room, it goes on a row below."""
        cells = [[styled(cell) for cell in row] for row in rows]
        widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*cells, strict=True)]
        widths = [min(width, 44) for width in widths[:-1]]
        needed = min(max((row[-1].cell_len + 1 for row in cells), default=0), 24)
        for *front, last in cells:
            lead = styled("  ")
            for cell, width in zip(front, widths, strict=True):
                lead = styled(lead, cell, " " * (max(width - cell.cell_len, 0) + 2))
            if window().columns - lead.cell_len >= needed:
                self.say(last, lead=lead)
            else:
                self.say(Text("  ").join(front), lead="  ")
                self.rows(wrap(last, "    ") if last else ())
