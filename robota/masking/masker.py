"""Finding every known secret in a text in one pass, and putting a mask in its place."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from ahocorasick_rs import AhoCorasick, Implementation

from robota.masking import shapes
from robota.masking.shapes import Span
from robota.masking.values import Secret, is_made_up, is_random, random_words
from robota.system.atomic import write_atomically
from robota.system.paths import data_dir
from robota.system.text import clean

MASK_START = "[masked:"
MASK = re.compile(r"\[masked:[\w.-]+:([0-9a-f]{6})\]")
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_.-]")
PIECE = 12  # characters of a random secret that are masked by themselves, as after `head -c`
_LONGEST_IN_PIECES = 200  # a private key would make thousands
_PIECES_IN_ALL = 50_000
_KEY_BYTES = 32

Public = Callable[[set[str]], set[str]]  # picks the texts that the project's readable files hold too


class Masker:
    """It forgets nothing: a secret stays one after its file has been changed or moved."""

    def __init__(self, public: Public = lambda texts: set()) -> None:
        self._public = public
        self._secrets: dict[str, Secret] = {}  # by needle
        self._pieces: dict[str, Secret] = {}
        self._is_public: dict[str, bool] = {}  # of doubtful needles
        self._revealed: frozenset[str] = frozenset()
        self._hidden: dict[str, str] = {}  # what each mask that was handed out stands for, by its tag
        self._search: tuple[AhoCorasick, list[str]] | None = None

    def learn(self, secrets: Iterable[Secret]) -> None:
        for secret in secrets:
            known = self._secrets.get(secret.needle)
            if secret.needle == clean(secret.needle) and (not known or known.doubtful > secret.doubtful):
                self._secrets[secret.needle], self._search = secret, None
                if len(self._pieces) < _PIECES_IN_ALL:
                    self._pieces |= {it: secret for it in _pieces(secret) if it not in self._pieces}

    def reveal(self, values: Iterable[str]) -> None:
        """These, and all that lies within them, are not masked."""
        self._revealed = frozenset(values)

    def mask(self, text: str) -> str:
        return self.replace(text, self.mask_of)

    def replace(self, text: str, stand_in: Callable[[str, str], str]) -> str:
        """`stand_in` gets each secret's name and text."""
        parts, position = [], 0
        for start, end, name in self.spans(text):
            parts += [text[position:start], stand_in(name, text[start:end])]
            position = end
        return "".join([*parts, text[position:]]) if parts else text

    def mask_of(self, name: str, hidden: str) -> str:
        """Equal values get equal tags, also after a resume. The key keeps a tag from confirming a guess."""
        tag = hashlib.blake2s(clean(hidden).encode(), key=self._key, digest_size=3).hexdigest()
        self._hidden[tag] = hidden
        return f"{MASK_START}{_NOT_IN_NAMES.sub('_', name)[:60]}:{tag}]"

    @cached_property
    def _key(self) -> bytes:
        path = data_dir() / "mask-key"
        with suppress(OSError):
            if len(key := path.read_bytes()) == _KEY_BYTES:
                return key
        key = os.urandom(_KEY_BYTES)
        with suppress(OSError):  # masks then differ after a resume, and a file has to be read again
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path, key, mode=0o600, sync=False)
        return key

    def hidden_by(self, tag: str) -> str | None:
        return self._hidden.get(tag)

    def spans(self, text: str) -> list[Span]:
        """In order. Those that overlap are one, named after the longest."""
        merged: list[Span] = []
        longest = 0
        for span in sorted(self._found(clean(text))):
            if merged and span.start < (last := merged[-1]).end:
                name = span.name if span.end - span.start > longest else last.name
                merged[-1] = Span(last.start, max(last.end, span.end), name)
                longest = max(longest, span.end - span.start)
            else:
                merged.append(span)
                longest = span.end - span.start
        return [span for span in merged if not self._is_revealed(text[span.start : span.end])]

    def unfinished(self, text: str) -> int:
        """How many characters at the end may be the start of a secret whose rest has yet to come."""
        line = text[text.rfind("\n") + 1 :][-_LONGEST_IN_PIECES * 5 :]
        word = line[max(line.rfind(" "), line.rfind("\t")) + 1 :]
        if not line:
            return 0
        lengths = [len(word)] if any(start in word for start in shapes.STARTS) else []
        for needle in (*self._secrets, *shapes.STARTS):
            start = line.find(needle[0], max(0, len(line) - len(needle)))
            while start >= 0 and not needle.startswith(line[start:]):
                start = line.find(needle[0], start + 1)
            lengths += [len(line) - start] if start >= 0 else []
        return max(lengths, default=0)

    def _found(self, text: str) -> Iterator[Span]:
        search, needles = self._search = self._search or self._build()
        shaped_until, run = 0, (0, 0, "")  # the pieces of one secret follow each other, and are joined
        for index, start, end in search.find_matches_as_indexes(text, overlapping=True):
            needle = needles[index]
            if index < len(shapes.STARTS):
                for span in shapes.at(text, start, needle) if start >= shaped_until else ():
                    yield span
                    shaped_until = span.end
            elif (secret := self._secrets.get(needle)) and self._counts(secret, text[end : end + 1]):
                yield Span(start + len(secret.before), end - len(secret.after), secret.name)
            elif whole := self._pieces.get(needle):
                if start >= run[1] > 0:
                    yield Span(*run)
                run = (run[0] if start < run[1] else start, end, whole.name)
        if run[1]:
            yield Span(*run)

    def _build(self) -> tuple[AhoCorasick, list[str]]:
        needles = [*shapes.STARTS, *(self._pieces | self._secrets)]
        # A table is some times faster to search, but slow to build and large for many needles.
        kind = Implementation.DFA if len(needles) < 200 else Implementation.ContiguousNFA
        return AhoCorasick(needles, implementation=kind, store_patterns=False), needles

    def _counts(self, secret: Secret, following: str) -> bool:
        if secret.before and not secret.after and following.isalnum():
            return False
        if secret.doubtful and secret.needle not in self._is_public:
            unsettled = {
                it for it, each in list(self._secrets.items()) if each.doubtful
            } - self._is_public.keys()
            public = self._public(unsettled)
            self._is_public |= {needle: needle in public for needle in unsettled}
        return not (secret.doubtful and self._is_public[secret.needle])

    def _is_revealed(self, text: str) -> bool:
        return text in self._revealed or (len(text) >= PIECE and any(text in it for it in self._revealed))


def _pieces(secret: Secret) -> Iterator[str]:
    if secret.doubtful or secret.name == "private-key" or len(secret.text) > _LONGEST_IN_PIECES:
        return
    for word in random_words(secret.text):
        pieces = (word[start : start + PIECE] for start in range(len(word) - PIECE + 1))
        # A vendor's prefix is no secret.
        yield from (it for it in pieces if (it.isalnum() or is_random(it)) and not is_made_up(it))


class MaskedStream:
    """Text that arrives in pieces, any of which may end inside a secret. Such an end is held back."""

    def __init__(self, masker: Masker, take: Callable[[str], None]) -> None:
        self._masker, self._take, self._held = masker, take, ""

    def add(self, text: str) -> None:
        text = self._held + text
        ready = len(text) - self._masker.unfinished(text)
        ready = min([ready, *(span.start for span in self._masker.spans(text) if span.end > ready)])
        self._held = text[ready:]
        if ready:
            self._take(self._masker.mask(text[:ready]))
