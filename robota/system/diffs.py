"""Comparing two versions of a text in time that grows with its length, not with the square of it."""

import difflib
import re
from collections.abc import Iterator, Sequence

from robota.system.text import whole_words

_WINDOW = 1_000
_CONTEXT = 3
_MARGIN = 200  # how much of a very long line's unchanged text is shown
_LONG_LINE = 2_000

Change = tuple[int, int, int, int]  # old[a:b] became new[c:d]


def split_lines(text: str) -> list[str]:
    """Lines with their endings. Only LF ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def changes(old: Sequence[str], new: Sequence[str]) -> Iterator[Change]:
    """Where the two differ. difflib is quadratic, so it gets one window at a time."""
    i = j = 0
    while True:
        same = _shared_start(old, new, i, j)
        i, j = i + same, j + same
        if i == len(old) and j == len(new):
            return
        size = _WINDOW
        # After a long insertion or removal, the two sides only meet again in a larger window.
        while size < 16 * _WINDOW and not _overlap(old[i : i + size], new[j : j + size]):
            size *= 4
        steps = difflib.SequenceMatcher(None, old[i : i + size], new[j : j + size]).get_opcodes()
        if i + size < len(old) or j + size < len(new):
            steps = [step for step in steps if step[1] <= size // 2 and step[3] <= size // 2]
        yield from ((i + a, i + b, j + c, j + d) for tag, a, b, c, d in steps if tag != "equal")
        i, j = i + steps[-1][2], j + steps[-1][4]


def _overlap(old: Sequence[str], new: Sequence[str]) -> bool:
    kinds, other_kinds = set(old), set(new)
    return len(kinds & other_kinds) * 4 >= min(len(kinds), len(other_kinds))


def _shared_start(old: Sequence[str], new: Sequence[str], i: int = 0, j: int = 0) -> int:
    size, most = 0, min(len(old) - i, len(new) - j)
    for step in (256, 1):
        while size + step <= most and old[i + size : i + size + step] == new[j + size : j + size + step]:
            size += step
    return size


def diff(name: str, before: str, after: str) -> str:
    """A unified diff. In a very long line, only unchanged text is shortened."""
    old, new = split_lines(before), split_lines(after)
    hunks: list[list[Change]] = []
    for change in changes(old, new):
        if hunks and change[0] - hunks[-1][-1][1] <= 2 * _CONTEXT:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    body = "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for hunk in hunks
        for line in _hunk(old, new, hunk)
    )
    return body and f"--- {name}\n+++ {name}\n{body}"


def _hunk(old: list[str], new: list[str], hunk: list[Change]) -> Iterator[str]:
    (old_start, _, new_start, _), (_, old_end, _, new_end) = hunk[0], hunk[-1]
    above, below = min(_CONTEXT, old_start), min(_CONTEXT, len(old) - old_end)
    ranges = _range(old_start - above, old_end + below), _range(new_start - above, new_end + below)
    yield f"@@ -{ranges[0]} +{ranges[1]} @@\n"
    position = old_start - above
    for a, b, c, d in [*hunk, (old_end + below, old_end + below, 0, 0)]:
        yield from (f" {_shorten(line)}" for line in old[position:a])
        removed, added = old[a:b], new[c:d]
        if len(removed) == len(added):
            pairs = [_shorten_pair(*pair) for pair in zip(removed, added, strict=True)]
            removed, added = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        yield from (f"-{line}" for line in removed)
        yield from (f"+{line}" for line in added)
        position = b


def _range(start: int, end: int) -> str:
    return str(start + 1) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _shorten(text: str) -> str:
    if len(text) <= _LONG_LINE:
        return text
    head, tail = whole_words(text, 0, _MARGIN), whole_words(text, len(text) - _MARGIN, len(text))
    return f"{head}[… {len(text) - len(head) - len(tail):,} unchanged characters …]{tail}"


def _shorten_pair(old: str, new: str) -> tuple[str, str]:
    if len(old) <= _LONG_LINE:
        return old, new
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    head, tail = _shorten(old[:start]), _shorten(old[len(old) - end :])
    return head + old[start : len(old) - end] + tail, head + new[start : len(new) - end] + tail


def keep_unchanged(originals: Sequence[str], old: Sequence[str], new: Sequence[str], ending: str) -> str:
    """Join `new`. A piece that is unchanged from `old` is taken from `originals`, its form on disk."""
    pieces: list[str] = []
    position = 0
    for a, b, c, d in changes(old, new):
        pieces += originals[position:a]
        for offset, piece in enumerate(new[c:d]):
            replaced = originals[a + offset] if a + offset < b else ""
            pieces.append(piece.replace("\n", ending_at(replaced, 0) if "\n" in replaced else ending))
        position = b
    return "".join([*pieces, *originals[position:]])


def ending_at(text: str, position: int) -> str:
    """The ending of the line at `position`, or of the line before if it has none."""
    index = text.find("\n", position)
    if index < 0:
        index = text.rfind("\n")
    return "\r\n" if index > 0 and text[index - 1] == "\r" else "\n"
