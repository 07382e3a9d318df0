"""Globs as ripgrep reads them, turned into regular expressions that cannot backtrack for long."""

import re
from collections.abc import Iterable

_MAX_ALTERNATIVES = 256
_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+[^\]]*\]|.", re.DOTALL)


def expand(glob: str) -> list[str]:
    """One glob for each choice that its braces offer. Raises ValueError for a malformed one."""
    groups = [([""], list[str]())]  # for each open brace: the choice being read, and the finished ones
    for token in _TOKEN.findall(glob):
        if token == "[":
            raise ValueError("a [ is never closed")
        if token == "{":
            groups.append(([""], []))
        elif token == "," and len(groups) > 1:
            current, finished = groups.pop()
            groups.append(([""], finished + current))
        else:
            endings = [token]
            if token == "}" and len(groups) > 1:
                current, finished = groups.pop()
                endings = finished + current
            starts = groups[-1][0]
            if len(starts) * len(endings) > _MAX_ALTERNATIVES:
                raise ValueError(f"its braces offer over {_MAX_ALTERNATIVES} choices")
            starts[:] = [start + ending for start in starts for ending in endings]
    if len(groups) > 1:
        raise ValueError("a { is never closed")
    return groups[0][0]


def translate(glob: str, *, anchored: bool) -> str:
    """A regex for the whole of a relative path. Unless `anchored`, it may start in any directory."""
    runs: list[list[str]] = [[]] if anchored else [[], []]  # the segments between one ** and the next
    for segment in glob.split("/"):
        if segment == "**":
            runs.append([])
        elif segment not in ("", "."):
            runs[-1].append(_segment(segment))
    if len(runs) == 1:
        return "/".join(runs[0])
    first, *middle = ("".join(f"{segment}/" for segment in run) for run in runs[:-1])
    # The earliest place that a middle run fits is always the best, so it is never tried again.
    between = "".join(f"(?>(?:[^/]*+/)*?{run})" for run in middle if run)
    last = "/".join(runs[-1]) or "[^/]+"
    skip = "(?s:.*/)?" if len(runs[-1]) > 1 else "(?s:.*/)?+"
    return first + between + skip + last


def matcher(globs: Iterable[str], *, anchored: bool = False) -> re.Pattern[str]:
    """Use its `fullmatch`. The globs are free of braces; one with no slash matches at any depth."""
    options = (translate(glob, anchored=anchored or "/" in glob) for glob in globs)
    return re.compile("|".join(options) or "(?!)")


def _segment(segment: str) -> str:
    pieces = [""]  # the text between one * and the next
    for token in _TOKEN.findall(segment):
        if token == "*":
            pieces.append("")
        elif token == "?":
            pieces[-1] += "[^/]"
        elif token[0] == "[" and len(token) > 1:
            pieces[-1] += _class(token[1:-1])
        else:
            pieces[-1] += re.escape(token[-1])
    if len(pieces) == 1:
        return pieces[0]
    between = "".join(f"(?>[^/]*?{piece})" for piece in pieces[1:-1] if piece)
    return f"{pieces[0]}{between}[^/]*{pieces[-1]}"


def _class(body: str) -> str:
    negated = body[0] in "!^"
    members = ""
    for low, high in re.findall(r"(.)(?:-(.))?", body[negated:], re.DOTALL):
        if high and high < low:
            raise ValueError(f"the range {low}-{high} runs backwards")
        members += re.escape(low) + (f"-{re.escape(high)}" if high else "")
    return f"[^/{members}]" if negated else f"(?!/)[{members}]"
