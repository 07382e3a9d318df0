"""Changing a settings file, and leaving every other byte of it alone."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from robota.core.errors import RobotaError
from robota.settings import jsonc
from robota.settings.environment import DotEnv, expand
from robota.settings.fields import Trait, declared
from robota.settings.layers import LOCAL, USER, is_home
from robota.settings.reading import read_text, read_whole
from robota.settings.schema import Entry, Key, SettingsFile
from robota.settings.trust import digest, editing
from robota.system.atomic import write_atomically
from robota.system.encoding import Encoding, encoding_of
from robota.system.paths import real, user_dir
from robota.system.projects import in_project
from robota.system.text import clean, decode


def add_rules(root: Path, rules: Mapping[str, Sequence[str]], file: str = LOCAL) -> dict[str, list[str]]:
    """Add to the lists under `permissions` and trust just these entries. Returns those that were new."""
    wanted = (Entry(("permissions", name), clean(item), file) for name in rules for item in rules[name])
    new: dict[str, list[str]] = {}
    for entry in add_entries(root, list(dict.fromkeys(wanted)), file):
        new.setdefault(entry.key[1], []).append(entry.value)
    return new


def add_entries(root: Path, entries: Sequence[Entry], file: str) -> list[Entry]:
    """Each is an item for a list, or the value of a key that the file lacks. Returns those that were new."""
    if not entries:
        return []
    root = _holder(root, file)
    path = _place(root, file)
    with editing(root) as record:
        data = read_whole(path) if path.exists() else b""
        present = SettingsFile(decode(data, western=True), file).entries
        new = [entry for entry in entries if entry not in present]
        edited = _edited(data, file, partial(_added, new))
        if file == LOCAL:
            _keep_out_of_git(path)
        if new:
            write_atomically(path, edited)
        grants = (digest(root, [expand(it, DotEnv(root))]) for it in entries if it.has(Trait.GRANTS))
        record.saved = sorted({*record.saved, *grants})
    return new


def local_files(root: Path) -> list[Path]:
    """Those that saving in LOCAL may write."""
    path = _holder(root, LOCAL) / LOCAL
    return [real(path), real(path.with_name(".gitignore"))]


def has_key(root: Path, key: Key, file: str) -> bool:
    path = user_dir() / "settings.json" if file == USER else _holder(root, file) / file
    if not path.exists() or (file != USER and is_home(root)):
        return False
    return any(entry.key == key for entry in SettingsFile(read_text(path, file), file).entries)


def remove_key(root: Path, key: Key, file: str) -> None:
    """One that the file has."""

    def removed(text: str, expected: dict[str, Any]) -> str:
        del _section(expected, key)[key[-1]]
        return _without(text, key)

    path = _place(_holder(root, file), file)
    with editing(root):
        write_atomically(path, _edited(read_whole(path), file, removed))


def _holder(root: Path, file: str) -> Path:
    """A linked worktree saves in the main tree's file, but for a shared one that is its own."""
    root, project = real(root), in_project(real(root))
    inherited = os.path.lexists(project / file) and not os.path.lexists(root / file)
    return project if file == LOCAL or inherited else root


def _place(root: Path, file: str) -> Path:
    """Where to write `file`, which is a name such as LOCAL."""
    if file == USER:
        return real(user_dir() / "settings.json")
    path = root / file
    if is_home(root):
        raise RobotaError(
            "The home directory has no project settings. Start robota in a project, "
            "or add it to ~/.robota/settings.json to have it everywhere."
        )
    for target in (path, path.with_name(".gitignore")):
        if real(target) != target:
            raise RobotaError(
                f"{target} is reached through a link, so robota will not write it. Edit it by hand."
            )
    return path


def _keep_out_of_git(path: Path) -> None:
    """By an ignore file beside it, which also holds in a worktree and before `git init`."""
    ignore, line = path.with_name(".gitignore"), path.name.encode()
    # One of our making ignores itself too, so that `git status` stays as it was.
    old = read_whole(ignore) if os.path.exists(ignore) else b".gitignore\n"
    if line not in old.splitlines():
        write_atomically(ignore, old + (b"" if old.endswith(b"\n") else b"\n") + line + b"\n")


def _edited(data: bytes, file: str, change: Callable[[str, dict[str, Any]], str]) -> bytes:
    """`change` returns the new text, and makes the same change in the parsed data. The two must agree."""
    encoding = encoding_of(data, western=True) or Encoding()
    if encoding.codec == "cp1252":  # only a guess, so its bytes pass through undecoded and new text is ASCII
        encoding = Encoding()
    expected = jsonc.parse(decode(data, western=True), file)
    try:
        edited = encoding.encode(change(encoding.decode(data), expected))
        if jsonc.parse(decode(edited, western=True), file) == expected:
            return edited
    except (ValueError, RobotaError):
        pass
    raise RobotaError(f"Cannot change {file} without disturbing the rest of it. Edit it by hand.")


def _added(new: Sequence[Entry], text: str, expected: dict[str, Any]) -> str:
    for key, group in groupby(new, lambda entry: entry.key):
        items, is_list = [entry.value for entry in group], Trait.JOINS in declared(key).traits
        text = _with_value(text, key, items if is_list else items[-1])
        section = _section(expected, key)
        section[key[-1]] = [*(section.get(key[-1]) or ()), *items] if is_list else items[-1]
    return text


def _section(data: dict[str, Any], key: Key) -> dict[str, Any]:
    """The object that holds `key`, made if need be."""
    for name in key[:-1]:
        data[name] = data.get(name) or {}
        data = data[name]
    return data


def _without(text: str, key: Key) -> str:
    """Less one member, its comma and, if it had lines to itself, those."""
    span, bare = jsonc.locate(jsonc.plain_json(text), key)[0], jsonc.blank_comments(text)
    before, after = text[: span.label], text[span.end :]
    if comma := re.match(r"\s*,", bare[span.end :]):
        after = after[: comma.end() - 1] + after[comma.end() :]
    elif (earlier := bare[: span.label].rstrip()).endswith(","):
        before = before[: len(earlier) - 1] + before[len(earlier) :]
    if re.match(r"[ \t]*[\r\n]", after):
        before = re.sub(r"(\r\n|\r|\n)[ \t]*\Z", "", before)
    return before + after


def _with_value(text: str, key: Key, value: Any) -> str:
    newline = next(iter(re.findall(r"\r\n|\r|\n", text)), "\n")
    if not jsonc.plain_json(text).strip():
        text += (newline if text and not text.endswith(newline) else "") + "{}" + newline
    plain = jsonc.plain_json(text)
    step = next(iter(re.findall(r'[\r\n]([ \t]+)"', text)), "  ")
    span, depth = jsonc.locate(plain, key)
    for missing in reversed(key[depth:]):
        value = {missing: value}
    # Text outside ASCII is escaped unless the file is known to be Unicode.
    block = json.dumps(value, indent=step, ensure_ascii=clean(text) != text)
    block = block.replace("\n", newline + step * depth)
    if plain[span.start] not in "{[":  # null
        return text[: span.start] + block + text[span.end :]
    closing = span.end - 1
    members = list(jsonc.children(plain, span))
    last = members[-1][1].end if members else span.start + 1
    comma = "," if members and "," not in jsonc.blank_comments(text)[last:closing] else ""
    end = last + len(text[last:closing].rstrip())  # after any comment on the last member
    inner = block[1:-1] if end == closing else block[1:-1].rstrip()
    return text[:last] + comma + text[last:end] + inner + text[end:]
