"""Changing a file that the model has seen only with masks in it."""

import itertools
import re

from robota.core.errors import ToolError
from robota.masking.masker import MASK, MASK_START, Masker
from robota.system.text import ESCAPED_TAG, escape_notes

_TOKENS = range(0x20000, 0x2A6D6)  # rare ideographs: printable, and alike in every normal form


class MaskedFile:
    """While a change is worked out, each secret is one character, so that no edit can reach into it."""

    def __init__(self, text: str, masker: Masker, *, is_for_secrets: bool) -> None:
        """A file that `is_for_secrets`, such as `.env`, may also be given those of other places."""
        self._original, self._masker, self._is_for_secrets = text, masker, is_for_secrets
        self._unused = (char for char in map(chr, _TOKENS) if char not in text)
        self._tokens: dict[str, str] = {}  # by the tag of their mask
        self._secrets: dict[int, str] = {}
        self._masks: dict[int, str] = {}
        self.text = masker.replace(text, self._token_for)

    def typed(self, text: str) -> str:
        """Text of the model's, in the terms of `self.text`. Raises ToolError for a mask of unknown value."""
        text = MASK.sub(self._for_mask, self._masker.replace(text, self._token_for))
        for rest in re.findall(f"{re.escape(MASK_START)}.{{0,70}}?(?:\\]|$)", text, re.MULTILINE):
            if rest not in self._original:
                raise ToolError(
                    f"{rest} is a mask, and stands for no secret that this file may be given.",
                    "Copy a mask whole, from the file as it is now. Code should read a secret from its "
                    "variable or its file; only a file such as .env can be given one from elsewhere.",
                )
        return self._with_tags(text)

    def real(self, text: str) -> str:
        return text.translate(self._secrets) if self._secrets else text

    def explain(self, error: ToolError) -> ToolError:
        return ToolError(error.cause.translate(self._masks), error.advice.translate(self._masks))

    def _for_mask(self, mask: re.Match[str]) -> str:
        if token := self._tokens.get(mask[1]):
            return token
        hidden = self._masker.hidden_by(mask[1]) if self._is_for_secrets else None
        return self._token_for(mask[0].split(":")[1], hidden) if hidden else mask[0]

    def _token_for(self, name: str, secret: str) -> str:
        mask = self._masker.mask_of(name, secret)
        tag = mask[-7:-1]
        if tag not in self._tokens:
            self._tokens[tag] = next(self._unused, "")
        token = self._tokens[tag]
        if not token or self._secrets.setdefault(ord(token), secret) != secret:
            raise ToolError("Its secrets cannot be told apart by their masks.", "Change it through Bash.")
        self._masks[ord(token)] = mask
        return token

    def _with_tags(self, text: str) -> str:
        """The model was shown each `<robota` of the file escaped, and may quote it that way."""
        if not ESCAPED_TAG.search(text) or (shown := escape_notes(self.text)) == self.text:
            return text
        if not ESCAPED_TAG.search(self.text):
            return ESCAPED_TAG.sub("<", text)
        # The file has both spellings, so each line goes by the one that it comes from.
        pairs = [it for it in zip(shown.split("\n"), self.text.split("\n"), strict=True) if it[0] != it[1]]
        return "\n".join(itertools.starmap(_as_in_file, ((it, pairs, self.text) for it in text.split("\n"))))


def _as_in_file(line: str, pairs: list[tuple[str, str]], file: str) -> str:
    if line in file:
        return line
    whole = next((real for shown, real in pairs if shown.rstrip("\r") == line.rstrip("\r")), None)
    return ESCAPED_TAG.sub("<", line) if whole is None else whole.rstrip("\r")
