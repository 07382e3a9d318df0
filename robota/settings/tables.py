"""The tables of modes and models, with the settings laid over the built-in ones."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_snake

from robota.core.errors import UsageError
from robota.core.models import MODELS, ModelInfo, Price, model_info
from robota.core.modes import MODES, POLICIES, Mode, find_mode
from robota.settings.fields import Values
from robota.settings.schema import Entry
from robota.system.text import nearest

_BUILT_IN = {word.casefold(): mode.name for mode in MODES.values() for word in (mode.name, *mode.aliases)}


def mode_table(entries: Sequence[Entry]) -> dict[str, Mode]:
    table = dict(MODES)
    for given in _by_mode(entries).values():
        # A denial applies without trust, so a denial alone must not define a new mode.
        changes = [entry for entry in given if entry.key[2] != "deny"]
        name = _BUILT_IN.get(given[0].key[1].casefold()) or (changes and _new_name(changes[0]))
        if not name:
            continue
        values = {entry.key[2]: _mode_value(entry) for entry in changes}
        denials = [entry.value for entry in given if entry.key[2] == "deny"]
        if values.pop("enabled", True):
            table[name] = _changed(table.get(name) or Mode(name, "default"), values, denials)
        else:
            table.pop(name, None)
    return table


def mode_warnings(entries: Sequence[Entry]) -> list[str]:
    """A misspelt name would otherwise define a new mode in silence."""
    warnings = []
    for name, given in _by_mode(entries).items():
        fields, guess = {entry.key[2] for entry in given}, nearest(name, _BUILT_IN)
        if name not in _BUILT_IN and "policy" not in fields and (guess or fields == {"deny"}):
            hint = f"Did you mean {guess}? " if guess else ""
            warnings.append(f"{given[0].where}: {name} is no built-in mode. {hint}Give a new mode a policy.")
    return warnings


def _by_mode(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.key[0] == "modes":
            groups.setdefault(folded_mode(entry), []).append(entry)
    return groups


def folded_mode(entry: Entry) -> str:
    """One spelling for the mode that an entry under `modes` names, in any case or by an alias."""
    word = entry.key[1].casefold()
    return _BUILT_IN.get(word, word).casefold()


def _new_name(entry: Entry) -> str:
    name = entry.key[1]
    if name.casefold() == "back" or not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"{entry.where}: a mode cannot be called {name!r}. Use one word, other than back.")
    return name


def _mode_value(entry: Entry) -> Any:
    if entry.key[2] != "policy":
        return entry.value
    policy = _BUILT_IN.get(entry.value.strip().casefold())
    if policy not in POLICIES:
        raise UsageError(f"{entry.where}: unknown policy {entry.value!r}. Use one of: {', '.join(POLICIES)}.")
    return policy


def _changed(mode: Mode, values: dict[str, Any], denials: Sequence[str]) -> Mode:
    extra = values.pop("extraInstructions", [])
    parts = [values.pop("instructions", mode.instructions), *([extra] if isinstance(extra, str) else extra)]
    deny = tuple(dict.fromkeys([*mode.deny, *denials]))
    return replace(mode, instructions="\n".join(filter(None, parts)), deny=deny, **_fields(values))


def _fields(values: dict[str, Any]) -> dict[str, Any]:
    """From the spelling of JSON to that of the frozen dataclasses."""
    return {
        to_snake(name): tuple(value) if isinstance(value, list) else value for name, value in values.items()
    }


def named_mode(entry: Entry, table: dict[str, Mode]) -> Mode:
    try:
        return find_mode(entry.value, table)
    except UsageError as error:
        raise UsageError(f"{entry.where}: {error}") from None


def model_table(values: Values, entries: Sequence[Entry]) -> dict[str, ModelInfo]:
    table = dict(MODELS)
    for name, entry in {entry.key[1]: entry for entry in entries if entry.key[0] == "models"}.items():
        changes = {field: value for field, value in values.models[name] if value is not None}
        price = {field: value for field, value in changes.pop("price") if value is not None}
        info = replace(model_info(name), **_fields(changes))
        if price:
            if not info.price and not {"input", "output"} <= price.keys():
                raise UsageError(f"{entry.where}: the price of {name} needs both input and output.")
            info = replace(info, price=replace(info.price or Price(0, 0, price["input"] / 10), **price))
        table[name] = info
    return table
