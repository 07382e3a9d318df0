"""Searching files in Python. What it prints has the form that ripgrep is asked for."""

import codecs
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TextIO

from robota.system.encoding import Encoding, detect

if TYPE_CHECKING:
    import regex

Mode = Literal["content", "files_with_matches", "count"]

MAX_COLUMNS = 2_000  # of a line as a child prints it; fewer are shown
MAX_HELD = 32_000_000  # characters of one line, or of one file in a multiline search

_SNIFFED_BYTES = 8_000
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_POSIX_CLASSES = {  # ASCII only, as in ripgrep
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r"\t\x20",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": r"!-\x7e",
    "lower": "a-z",
    "print": r"\x20-\x7e",
    "punct": r"!-/:-@\[-`{-\x7e",
    "space": r"\t-\r\x20",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
}
_DIALECT = re.compile(
    r"\\[xuU]\{(?P<code>[0-9a-fA-F]{1,8})\}|(?<!^)\[:(?P<posix>[a-z]+):\]|\\[pPNg]\{[^}]*\}|\\.|\{(?![\d,]+\})"
)
_SPELLINGS = {r"\z": r"\Z", r"\<": r"\m", r"\>": r"\M", "{": r"\{"}  # a bare {e} would match fuzzily


@dataclass(frozen=True, slots=True)
class Query:
    pattern: str
    mode: Mode = "content"
    ignore_case: bool = False
    before: int = 0
    after: int = 0
    multiline: bool = False
    only_matching: bool = False


class TooLargeError(Exception):
    """The rest of a file would not fit in the memory that a search may use."""


def _is_binary(start: bytes) -> bool:
    """This is ripgrep's rule, so that both searches pass over the same files."""
    start = start[:_SNIFFED_BYTES]
    return "\0" in start.decode("utf-16", "replace") if start.startswith(_UTF16_MARKS) else b"\0" in start


def is_binary(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            return _is_binary(file.read(_SNIFFED_BYTES))
    except OSError:
        return False  # the search itself will report it


def is_in_code_page(path: str) -> bool:
    """Whether it is in an encoding that ripgrep would not recognise."""
    try:
        with open(path, "rb") as file:
            return not (detect(file) or Encoding()).codec.startswith("utf-")
    except OSError:
        return False


def compile_query(query: Query) -> "regex.Pattern[str]":
    """Raises ValueError for a malformed pattern."""
    import regex

    pattern = _DIALECT.sub(_respell, query.pattern)
    flags = regex.IGNORECASE if query.ignore_case else 0
    if query.multiline:
        flags |= regex.MULTILINE | regex.DOTALL
    try:
        return regex.compile(f"(?V1)(?-f){pattern}", flags)  # nested sets, and simple case folding
    except regex.error:
        try:
            return regex.compile(pattern, flags)  # in which a [ inside a set is itself
        except regex.error as error:
            raise ValueError(str(error).partition(" at position")[0]) from error


def _respell(match: re.Match[str]) -> str:
    if match["code"]:
        return f"\\U{match['code']:0>8}"
    return _POSIX_CLASSES.get(match["posix"]) or _SPELLINGS.get(match[0], match[0])


def scan(path: str, pattern: "regex.Pattern[str]", query: Query) -> Iterator[str]:
    """`NUMBER:line` for a match and `NUMBER-line` beside one, or else the count alone."""
    with io.BufferedReader(io.FileIO(path), 2 * _SNIFFED_BYTES) as raw:
        if _is_binary(raw.peek()):
            return
        encoding = detect(raw) or Encoding()
        raw.seek(len(encoding.mark))
        file = io.TextIOWrapper(raw, encoding.codec, "replace", newline="\n")
        # CRLF counts as a line ending, except to a pattern that looks for the CR.
        keeps_cr = bool(re.search(r"\r|\\r|\\x0[dD]", query.pattern))
        lines = (_across_lines if query.multiline else _line_by_line)(file, pattern, keeps_cr)
        if query.mode == "count":
            if total := sum(matches for _, matches in lines):
                yield str(total)
        elif query.mode == "files_with_matches":
            if any(matches for _, matches in lines):
                yield "1"
        elif query.only_matching:
            for number, (line, matches) in enumerate(lines, 1):
                parts = pattern.finditer(line) if matches else ()
                yield from (f"{number}:{part[0][:MAX_COLUMNS]}" for part in parts)
        else:
            yield from _with_context(lines, query)


def _line_by_line(file: TextIO, pattern: "regex.Pattern[str]", keeps_cr: bool) -> Iterator[tuple[str, bool]]:
    search: Callable[[str], object] = pattern.search
    while line := file.readline(MAX_HELD):
        if len(line) == MAX_HELD:
            raise TooLargeError
        line = line.removesuffix("\n") if keeps_cr else line.removesuffix("\n").removesuffix("\r")
        yield line, search(line) is not None


def _across_lines(file: TextIO, pattern: "regex.Pattern[str]", keeps_cr: bool) -> Iterator[tuple[str, bool]]:
    text = file.read(MAX_HELD)
    if len(text) == MAX_HELD:
        raise TooLargeError
    text = text if keeps_cr else text.replace("\r\n", "\n")
    spans = ((match.start(), max(match.end(), match.start() + 1)) for match in pattern.finditer(text))
    span = next(spans, None)
    for line in re.finditer(r"[^\n]*\n|[^\n]+", text if span else ""):
        while span and span[1] <= line.start():
            span = next(spans, None)
        yield line[0].removesuffix("\n"), span is not None and span[0] < line.end()


def _with_context(lines: Iterable[tuple[str, bool]], query: Query) -> Iterator[str]:
    earlier = deque[str](maxlen=query.before)
    shown_until = 0
    for number, (line, matches) in enumerate(lines, 1):
        if matches:
            yield from earlier
            earlier.clear()
            yield f"{number}:{line[:MAX_COLUMNS]}"
            shown_until = number + query.after
        elif number <= shown_until:
            yield f"{number}-{line[:MAX_COLUMNS]}"
        elif query.before:
            earlier.append(f"{number}-{line[:MAX_COLUMNS]}")
