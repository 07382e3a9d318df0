"""Text with stars in it, as in the patterns for commands, hosts and searches."""

import re

_STARS = re.compile(r"((?<!\\)\*+)")


class Wildcard:
    """`*` is any text, `**` any that is not empty, and `\\*` a star. Matching never backtracks."""

    def __init__(self, pattern: str) -> None:
        split = _STARS.split(pattern)
        self.pieces = [piece.replace("\\*", "*") for piece in split[::2]]
        self._gaps = [int(len(stars) > 1) for stars in split[1::2]]  # the fewest characters for each
        self.exact = len(split) == 1
        self._bare = Wildcard(pattern[:-2]) if pattern.endswith(" *") else None  # `ls *` covers `ls`
        self._start: str = self._bare._start if self._bare else self.pieces[0]

    def matches(self, text: str) -> bool:
        if not text.startswith(self._start):  # most rules end here
            return False
        if self.exact:
            return text == self.pieces[0]
        return self._fits(text) or bool(self._bare and self._bare.matches(text))

    def _fits(self, text: str) -> bool:
        first, *middle, last = self.pieces
        if not text.startswith(first):
            return False
        at = len(first)
        for piece, gap in zip(middle, self._gaps, strict=False):
            if (at := text.find(piece, at + gap)) < 0:
                return False
            at += len(piece)
        return text.endswith(last) and len(text) - len(last) >= at + self._gaps[-1]
