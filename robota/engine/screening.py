"""The one point at which text enters a conversation. It masks secrets, and disarms what imitates a note."""

from dataclasses import replace
from typing import Any, TypeVar

from robota.core.messages import Prefix, ToolResult, UserMessage
from robota.engine.policy import Policy
from robota.sessions.entries import Entry, NewPrefix, Note
from robota.system.nested import map_texts
from robota.system.text import escape_notes

E = TypeVar("E", bound=Entry)

_TOLD = (
    "A secret was masked, so the model sees its name and not its value. Files and programs keep it. "
    'To show it, list its variable or its file in settings: "secrets": {"reveal": ["NAME"]}.'
)


class Screen:
    """A session passes each entry through it, so no tool, hook or attachment has a way round."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def __call__(self, entry: E) -> E:
        if not isinstance(entry, ToolResult | UserMessage | Note | NewPrefix):
            return entry
        secrets = self._policy.secrets
        if isinstance(entry, UserMessage) and entry.typed:
            secrets.expect()
        secrets.refresh()
        return replace(entry, **self._screened(entry))

    def _screened(self, entry: Entry) -> dict[str, Any]:
        match entry:
            case ToolResult():
                return self._result(entry)
            case UserMessage():
                own = len(entry.notes) - entry.attached  # `wrap_note` has escaped what is inside these
                notes = (*map(self._mask, entry.notes[:own]), *map(self._outside, entry.notes[own:]))
                return {"text": self._outside(entry.text), "notes": notes}
            case Note():
                return {"text": self._mask(entry.text)}
            case NewPrefix(prefix):
                tools = tuple(map_texts(tool, self._outside) for tool in prefix.tools)
                return {"prefix": Prefix(self._mask(prefix.system), tools)}
        return {}

    def _result(self, result: ToolResult) -> dict[str, Any]:
        """People get the text that the model got, less the escapes, and the real diff."""
        mask = self._policy.secrets.masker.mask
        masked = self._mask(result.text)
        text, shown = escape_notes(masked), masked if result.shown is None else mask(result.shown)
        diff = mask(result.diff)
        return {
            "text": text,
            "shown": None if shown == text else shown,
            "masked_diff": None if diff == result.diff else diff,
        }

    def _outside(self, text: str) -> str:
        return escape_notes(self._mask(text))

    def _mask(self, text: str) -> str:
        secrets = self._policy.secrets
        masked = secrets.masker.mask(text)
        if masked != text:
            secrets.say_once(_TOLD)
        return masked
