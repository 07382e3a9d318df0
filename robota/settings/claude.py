"""Claude Code's settings files, read in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robota.core.errors import UsageError
from robota.settings.claude_rules import LISTS, translate
from robota.settings.fields import Trait, declared
from robota.settings.jsonc import parse
from robota.settings.reading import read_text
from robota.settings.schema import Entry, SettingsFile, spellings

CLAUDE_USER = "~/.claude/settings.json"
CLAUDE_SHARED = ".claude/settings.json"
CLAUDE_LOCAL = ".claude/settings.local.json"
CLAUDE_SERVERS = ".mcp.json"

_TURNED_OFF = "disabledMcpjsonServers"
# Someone may rely on these for safety, so every start says that they have no effect.
_GUARDS = ("sandbox", "allowedMcpServers", "deniedMcpServers", "permissions.disableBypassPermissionsMode")


class ClaudeFile:
    """With `whole`, all that carries over is read, and a broken file raises UsageError.

    Without it only what restricts is, and what is broken becomes a notice.
    """

    def __init__(self, path: Path, source: str, *, whole: bool) -> None:
        self._source, self._whole = source, whole
        self.text = ""
        self.entries: list[Entry] = []
        self.turned_off: list[str] = []  # names of servers in .mcp.json
        self.notices: list[str] = []
        self.unread: list[str] = []  # the keys and rules that were passed over
        held = "servers" if path.name == CLAUDE_SERVERS else "deny and ask rules"
        with self._tolerating(f"Its {held} are not in force."):
            self.text = read_text(path, source)
            data = {key: value for key, value in parse(self.text, source).items() if _is_set(key, value)}
            if path.name == CLAUDE_SERVERS:
                data = self._only_servers(data)
            self._take_permissions(data.pop("permissions", {}))
            self._take_turned_off(data.pop(_TURNED_OFF, []))
            self._take_keys(data)
        if whole and (guards := [key for key in self.unread if key in _GUARDS]):
            self.notices.append(f"Not enforced from {source}: {', '.join(guards)}.")
            self.unread = [key for key in self.unread if key not in guards]

    @contextmanager
    def _tolerating(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            if self._whole:
                raise
            self.notices.append(f"{error} {consequence}")

    def _only_servers(self, data: dict[str, Any]) -> dict[str, Any]:
        if data and "mcpServers" not in data:
            self.notices.append(f'{self._source} names no server: they belong inside "mcpServers".')
        return {key: data[key] for key in data.keys() & {"mcpServers"}}

    def _take_permissions(self, permissions: object) -> None:
        if not isinstance(permissions, dict):
            raise UsageError(f"{self._source}: permissions must be an object. Correct the file.")
        for name in filter(permissions.get, permissions):
            if name in (LISTS if self._whole else ("deny", "ask")):
                with self._tolerating("That list is not in force."):
                    self._take_list(permissions, name)
            else:
                self.unread.append(f"permissions.{name}")

    def _take_list(self, permissions: dict[str, Any], name: str) -> None:
        for each in translate(permissions, name, self._source, users=self._source == CLAUDE_USER):
            key = ("permissions", each.list)
            self.entries += [
                Entry(key, it, self._source, from_claude_code=True)
                for item in each.items
                for it in spellings(key, item)
            ]
            if not each.items and name in ("deny", "ask"):
                self.notices.append(f"Skipped {each.label} in {self._source}: {each.why}.")
            elif not each.items:
                self.unread.append(f"{each.label} ({each.why})")

    def _take_turned_off(self, names: object) -> None:
        with self._tolerating("That list is not in force."):
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise UsageError(f"{self._source}: {_TURNED_OFF} must be a list of names. Correct the file.")
            self.turned_off = names

    def _take_keys(self, data: dict[str, Any]) -> None:
        shared = {key: value for key, value in data.items() if Trait.CLAUDE in declared((key,)).traits}
        self.unread += [key for key in data if not (self._whole and key in shared)]
        if self._whole:
            file = SettingsFile(self.text, self._source, shared)
            self.entries += file.entries
            self.notices += file.warnings


def _is_set(key: str, value: object) -> bool:
    return key != "$schema" and value not in (None, {}, [])
