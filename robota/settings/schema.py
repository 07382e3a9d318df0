"""From a settings file to a flat list of checked entries, and from the entries of all layers to `Values`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from robota.core.errors import UsageError
from robota.settings.fields import Trait, declared
from robota.settings.jsonc import line_of, parse
from robota.system.text import nearest

Key = tuple[str, ...]
Place = tuple[str | int, ...]  # a key that may lead into a list

MODE = ("defaultMode",)
_CLAUDE_MODE = ("permissions", "defaultMode")
# Other agents' names for a denial, and robota's own when they stand outside `permissions`.
_DENIALS = ("deny", "ask", "disallowedtools", "blocktools", "denylist")
_NEXT_STEP = "Correct the file and try again."


@dataclass(frozen=True, slots=True)
class Entry:
    """One value, or one item of a list that joins across layers."""

    key: Key
    value: Any = field(repr=False)
    source: str
    text: str = field(default="", repr=False, compare=False)  # of its file, to find the line for an error
    variable: str | None = None  # the NAME, if the value was written as $ENV:NAME
    from_dotenv: bool = False
    from_claude_code: bool = False  # a rule from one of its files

    @property
    def name(self) -> str:
        return ".".join(self.key)

    @property
    def where(self) -> str:
        return f"{self.source}, line {line_of(self.text, self.key)}" if self.text else self.source

    def has(self, trait: Trait) -> bool:
        return trait in declared(self.key).traits


class SettingsFile:
    """Raises UsageError, with the line, for whatever is more than a harmless unknown key."""

    def __init__(self, text: str, source: str, part: dict[str, Any] | None = None) -> None:
        """`part` is what to take of the parsed text, if not all of it."""
        self._text, self._source = text, source
        data = parse(text, source) if part is None else part
        self.warnings: list[str] = []
        # Claude Code's spelling comes first, so that robota's own wins where a file has both.
        entries = sorted(self._walk((), data), key=lambda entry: entry.key != _CLAUDE_MODE)
        self.entries = [replace(entry, key=MODE) if entry.key == _CLAUDE_MODE else entry for entry in entries]

    def _walk(self, key: Key, value: Any) -> Iterator[Entry]:
        place = declared(key)
        if place.is_object:
            if not isinstance(value, dict):
                raise UsageError(f"{self._at(key)} should be a valid object. {_NEXT_STEP}")
            for name, member in self._members(key, value):
                yield from self._walk((*key, name), member)
            return
        checked = self._check(key, self._pruned(key, value))
        for item in checked if Trait.JOINS in place.traits else [checked]:
            yield from (Entry(key, each, self._source, self._text) for each in spellings(key, item))

    def _pruned(self, key: Place, value: Any) -> Any:
        if isinstance(value, list) and declared((*key, 0)).is_object:
            return [self._pruned((*key, index), item) for index, item in enumerate(value)]
        if isinstance(value, dict) and declared(key).is_object:
            return {name: self._pruned((*key, name), member) for name, member in self._members(key, value)}
        return value

    def _members(self, key: Place, value: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Without comments, nulls and unknown keys."""
        names = declared(key).members
        for name, member in value.items():
            if name.startswith(("$schema", "$comment", "_comment", "//")):
                continue
            if names and name not in names:
                self._unknown((*key, name), member, names)
            elif member is not None or Trait.NULL_CLEARS in declared((*key, name)).traits:
                yield name, member

    def _unknown(self, key: Place, value: Any, names: Iterable[str]) -> None:
        name = str(key[-1])
        guess = nearest(name, names)
        hint = f"Did you mean {guess}?" if guess else f"The keys here are: {', '.join(names)}."
        message = f"{self._at(key)} is not a setting. {hint}"
        if key[0] == "permissions" or guess in ("permissions", "deny") or _may_deny(name, value):
            raise UsageError(f"{message} Correct or remove it, since a denial could be lost.")
        self.warnings.append(message)

    def _check(self, key: Key, value: Any) -> Any:
        info = declared(key).field
        kind = list[str] if isinstance(value, list) and set(map(type, value)) <= {str} else type(value)
        if info.annotation in (kind, kind | None) and all(isinstance(mark, Trait) for mark in info.metadata):
            return value  # most files hold only such plain values, and a first validator delays the start
        try:
            return TypeAdapter(info.rebuild_annotation()).validate_python(value, strict=True)
        except ValidationError as error:
            problems = error.errors()
        inner = problems[0]["loc"] if Trait.JOINS in declared(key).traits else ()
        missing = [p["loc"][-1] for p in problems if p["type"] == "missing" and p["loc"][:-1] == inner[:-1]]
        if missing:
            raise UsageError(f"{self._at(key + inner[:-1])} needs {' and '.join(sorted(map(str, missing)))}.")
        cause = re.sub("dictionary.*", "object", problems[0]["msg"].removeprefix("Input "))
        raise UsageError(f"{self._at(key + inner)} {cause}. {_NEXT_STEP}")

    def _at(self, key: Place) -> str:
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in key)
        return f"{self._source}, line {line_of(self._text, key)}: {name[1:]}"


def spellings(key: Key, item: Any) -> list[Any]:
    """A no-break space in a denial was probably pasted from a web page, but a file's name may hold one."""
    doubtful = Trait.RESTRICTS in declared(key).traits and "\xa0" in str(item)
    return [item, item.replace("\xa0", " ")] if doubtful else [item]


def _may_deny(name: str, value: Any) -> bool:
    if name.strip().casefold() in _DENIALS or name.casefold().startswith("permission"):
        return True
    return isinstance(value, dict) and any(_may_deny(*member) for member in value.items())


def merge(entries: Sequence[Entry], key: Key = ()) -> Any:
    """The entries, weakest first, laid over the defaults: `Values`, or its part at `key`."""
    place = declared(key)
    if not place.is_object:
        return [entry.value for entry in entries] if Trait.JOINS in place.traits else entries[-1].value
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.key[len(key)], []).append(entry)
    members = {name: merge(group, (*key, name)) for name, group in groups.items()}
    kind: Any = place.field.annotation
    return kind.model_construct(**members) if place.members else members


def default_entries(key: Key = ()) -> Iterator[Entry]:
    place = declared(key)
    if not place.is_object and key != _CLAUDE_MODE:
        yield Entry(key, place.field.default, "default")
    for name in place.members:
        yield from default_entries((*key, name))
