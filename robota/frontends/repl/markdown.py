"""Markdown as it streams. Each finished line is looked at once, so any chunking gives the same output."""

import re
from functools import cache
from typing import TYPE_CHECKING

from rich.text import Text

from robota.frontends.repl.printer import ACCENT, QUIET, Printer, grid, styled, window, wrap
from robota.text import strip_controls

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from pygments.lexer import Lexer

_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,}) *([\w+#.-]*)")
_HEADING = re.compile(r" {0,3}#{1,6} +(.*)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_ITEM = re.compile(r"( *)(?:[-*+]|(\d{1,9}[.)])) +(.*)")
_QUOTE = re.compile(r" {0,3}> ?(.*)")
_TABLE_RULE = re.compile(r"[ |:]*-[ |:-]*")
_EMPHASIS = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_LONGEST_STYLED_LINE = 4000  # parsers can be quadratic in the length of a line
_TOKEN_STYLES = (
    ("Token.Comment", QUIET),
    ("Token.Keyword", "magenta"),
    ("Token.Operator.Word", "magenta"),
    ("Token.Literal.String", "green"),
    ("Token.Literal.Number", "cyan"),
    ("Token.Name.Builtin", "cyan"),
    ("Token.Name.Tag", "cyan"),
    ("Token.Name.Function", "bold"),
    ("Token.Name.Class", "bold"),
    ("Token.Generic.Inserted", "green"),
    ("Token.Generic.Deleted", "red"),
)


class MarkdownStream:
    def __init__(self, out: Printer) -> None:
        self._out = out
        self._unfinished = ""
        self._code: _CodeBlock | None = None
        self._table: list[str] = []  # held back, since its last row can widen a column

    def feed(self, text: str) -> None:
        *finished, rest = text.split("\n")
        for line in finished:
            line, self._unfinished = self._unfinished + line, ""
            self._take(strip_controls(line))
        self._unfinished += rest

    def close(self) -> None:
        if self._unfinished:
            self.feed("\n")
        self._print_table()
        self._code = None

    def preview(self) -> list[Text]:
        """What has arrived and is not printed yet."""
        rows = [row for line in self._table[-10:] for row in wrap((line[:500], QUIET))]
        if line := strip_controls(self._unfinished[-2000:]):
            rows += wrap(line) if self._code else _prose(line)
        return rows

    def _take(self, line: str) -> None:
        if self._code:
            if self._code.ends_at(line):
                self._code = None
                self._out.gap()
            else:
                self._out.rows([self._code.row(line)])
        elif line.lstrip().startswith("|"):
            self._table.append(line)
        else:
            self._print_table()
            fence = _FENCE.match(line)
            if fence or not line.strip() or _HEADING.match(line):
                self._out.gap()
            if fence:
                self._code = _CodeBlock(len(fence[1]), fence[2], fence[3])
            elif line.strip():
                self._out.rows(_prose(line))

    def _print_table(self) -> None:
        lines, self._table = self._table, []
        if len(lines) < 2 or not _TABLE_RULE.fullmatch(lines[1]):
            self._out.rows(row for line in lines for row in _prose(line))
            return
        head, _, *body = ([_inline(cell) for cell in _cells(line)] for line in lines)
        for cell in head:
            cell.stylize("bold")
        self._out.rows(grid([head, *body]))


def print_markdown(out: Printer, text: str) -> None:
    stream = MarkdownStream(out)
    stream.feed(text)
    stream.close()


class _CodeBlock:
    """Fenced code: flush left, with its tabs and without a frame, so that it can be copied."""

    def __init__(self, indent: int, fence: str, language: str) -> None:
        self._indent, self._fence, self._lexer = indent, fence, _lexer(language.lower())
        self._open_quote = ""  # of a string that began on an earlier line

    def ends_at(self, line: str) -> bool:
        mark, indent = line.strip(), len(line) - len(line.lstrip())
        return mark.startswith(self._fence) and not mark.strip(self._fence[0]) and indent < self._indent + 4

    def row(self, line: str) -> Text:
        line = line[: self._indent].lstrip(" ") + line[self._indent :]
        row = Text(line)
        if not self._lexer or len(line) > _LONGEST_STYLED_LINE:
            return row
        position, source, self._open_quote = -len(self._open_quote), f"{self._open_quote}{line}\n", ""
        for kind, words in self._lexer.get_tokens(source):
            style = next((style for name, style in _TOKEN_STYLES if str(kind).startswith(name)), "")
            row.stylize(style, max(position, 0), max(position + len(words), 0))
            position += len(words)
            if words in ('"""', "'''"):
                self._open_quote = "" if self._open_quote else words
        return row


def _prose(line: str) -> list[Text]:
    if heading := _HEADING.match(line):
        title = _inline(heading[1])
        title.stylize("bold")
        return wrap(title)
    if _RULE.fullmatch(line):
        return [styled(("─" * min(window().columns - 1, 40), QUIET))]
    if item := _ITEM.match(line):
        return wrap(_inline(item[3]), f"{item[1]}{item[2] or '•'} ")
    if quote := _QUOTE.match(line):
        return wrap(_inline(quote[1]), ("│ ", QUIET), ("│ ", QUIET))
    return wrap(_inline(line), line[: len(line) - len(line.lstrip(" "))])


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]


def _inline(source: str) -> Text:
    source = source.strip()
    if len(source) > _LONGEST_STYLED_LINE or not re.search(r"[*_`~\[\\]", source):
        return Text(source)
    text, styles = Text(), list[str]()
    address, label_start = "", 0
    for token in _parser().parseInline(source)[0].children or ():
        if token.markup == "__":  # far more often __init__.py than emphasis
            text.append("__", " ".join(styles))
        elif token.nesting > 0:
            styles.append(_EMPHASIS[token.tag])
            if token.tag == "a":
                address, label_start = str(token.attrs["href"]), len(text)
        elif token.nesting < 0:
            styles.pop()
            if token.tag == "a" and text.plain[label_start:] != address:
                text.append(f" ({address})", QUIET)
        else:
            text.append(token.content, " ".join([*styles, ACCENT] if token.tag == "code" else styles))
    return text


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without HTML, so that List<T> and &amp; stay as they were written.
    return MarkdownIt("zero").enable(["backticks", "emphasis", "escape", "link", "strikethrough"])


@cache
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language, stripnl=False) if language else None
    except ClassNotFound:
        return None
