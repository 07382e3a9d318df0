"""Finding the settings files, and reading them as layers."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from robota.core.errors import UsageError
from robota.core.mcp_names import plain
from robota.settings.claude import CLAUDE_LOCAL, CLAUDE_SERVERS, CLAUDE_SHARED, CLAUDE_USER, ClaudeFile
from robota.settings.claude_rules import READING_COMMANDS
from robota.settings.environment import (
    KEY_VARIABLE,
    DotEnv,
    expand,
    from_environment,
    is_url,
    looks_secret,
    mask_url,
)
from robota.settings.fields import Trait
from robota.settings.flag_lists import split_items
from robota.settings.given import GIVEN, given_file, given_path
from robota.settings.mcp import MCP_FLAG, SERVERS, masked
from robota.settings.reading import is_unicode, read_text
from robota.settings.resolved import FileSetting, Flags, UnreadFile
from robota.settings.schema import MODE, Entry, Key, SettingsFile
from robota.settings.tables import mode_warnings
from robota.settings.trust import DIRECTORIES, directory
from robota.settings.trust_filter import TrustFilter
from robota.system import git
from robota.system.paths import real, shorten, up_to, user_dir
from robota.system.projects import in_project

USER = "~/.robota/settings.json"
SHARED = ".robota/settings.json"
LOCAL = ".robota/settings.local.json"

SWITCH = ("claudeCode",)
APPROVED = ("permissions", "approved")
API_KEY = ("provider", "apiKey")
BASE_URL = ("provider", "baseUrl")

# A path rule that starts at the root, and so means other files in another tree.
_FROM_ROOT = re.compile(r"(?i)\s*(read|edit|write)\s*\((?!~|//|\*\*/).*/.*.\)")
_WEAKEST_FIRST = (
    *SWITCH,
    CLAUDE_USER,
    USER,
    CLAUDE_SERVERS,
    CLAUDE_SHARED,
    SHARED,
    CLAUDE_LOCAL,
    LOCAL,
    GIVEN,
)


def find_root(cwd: Path) -> Path:
    """The nearest directory upward with `.git` or a project's `.robota`, else `cwd`."""
    cwd = real(cwd)
    marked = (path for path in (cwd, *cwd.parents) if os.path.exists(path / ".git") or _has_settings(path))
    return next(marked, cwd)


def is_home(path: Path) -> bool:
    return path == real(Path.home())


def _has_settings(path: Path) -> bool:
    places = (path, in_project(path))
    return any(os.path.isdir(place / ".robota") and not is_home(place) for place in places)


def _is_missing(path: Path) -> bool:
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:
        pass  # the file may exist and hold denials, so let reading it report the error
    return False


def _is_left_out(entry: Entry, flags: Flags) -> bool:
    if flags.strict_mcp_config and entry.key[0] == SERVERS:
        return entry.source != MCP_FLAG
    return flags.bare and entry.key[0] in ("hooks", SERVERS) and entry.source not in (GIVEN, MCP_FLAG)


def _switch(entries: Sequence[Entry]) -> bool:
    return next((entry.value for entry in reversed(entries) if entry.key == SWITCH), False)


class Layers:
    """`entries` holds what applies, weakest first, and `waiting` what does not until it is trusted."""

    def __init__(self, cwd: Path, flags: Flags) -> None:
        root = find_root(cwd)
        self.root, self._cwd = root, real(cwd)
        self.project = in_project(root)  # `root`, unless that is in a linked worktree
        self.dotenv = DotEnv(self._place(".env").parent)
        self.notices: list[str] = []
        self.unread: list[UnreadFile] = []  # of Claude Code's files: what `claudeCode` would add
        self.unused: list[str] = []  # and sentences on what it would not
        self._turned_off: set[str] = set()
        self.paths = {USER: user_dir() / "settings.json"}
        self._trust_filter = TrustFilter(root, self.paths, (CLAUDE_USER, USER, GIVEN), flags.trust)
        self.waiting, self.fingerprint = self._trust_filter.waiting, self._trust_filter.fingerprint
        if _has_settings(root):
            self.paths |= {name: self._place(name) for name in (SHARED, LOCAL)}
        files = list(self.paths.items())
        if LOCAL in self.paths and self.paths[LOCAL] != self.project / LOCAL and not is_home(self.project):
            files.insert(-1, (LOCAL, self.project / LOCAL))  # rules are saved there, so it always counts
        found = [entry for source, path in files for entry in self._read(path, source)]
        found += self._given(flags.settings)
        self.notices += mode_warnings(found)
        self.dotenv_key = self.dotenv.get(KEY_VARIABLE)
        expanded = self._check_dotenv([expand(entry, self.dotenv) for entry in found])
        admitted = self._trust_filter.admit(expanded)
        overrides = _overrides(flags)
        self.enclosing = list(self._enclosing(root, self._cwd))
        of_main_tree = list(self._of_main_tree())  # read first, since these files may turn a server off
        admitted += self._claude_code(on=_switch([*admitted, *overrides]), asked=_switch(self.waiting))
        admitted += [replace(e, value=None) for e in self.waiting if e.source in (USER, GIVEN)]
        admitted.sort(key=lambda entry: _WEAKEST_FIRST.index(entry.source))
        self.written = admitted + overrides  # with None where a variable is unset, or is in an untrusted .env
        self.entries = [e for e in self.written if e.value is not None or e.has(Trait.NULL_CLEARS)]
        rooted = (*self.enclosing, *((root, entry) for entry in self.entries))
        known = [(start, entry.key, entry.value) for start, entry in rooted]
        self.enclosing += [(start, e) for start, e in of_main_tree if (start, e.key, e.value) not in known]
        # `waiting` stays whole: whoever is asked for trust must see all that the answer records.
        self.entries = [entry for entry in self.entries if not _is_left_out(entry, flags)]

    def _given(self, argument: str | None) -> list[Entry]:
        if argument is None:
            return []
        if path := given_path(argument):
            self.paths[GIVEN] = path
        file = given_file(read_text(path, f"{GIVEN} {path}") if path else argument)
        self.notices += file.warnings
        return file.entries

    def _place(self, name: str) -> Path:
        """A linked worktree has the main tree's file, unless it has one of its own."""
        inherits = _is_missing(self.root / name) and not is_home(self.project)
        return (self.project if inherits else self.root) / name

    def _read(self, path: Path, source: str, *, quiet: bool = False) -> list[Entry]:
        if _is_missing(path):
            return []
        text = read_text(path, source)
        file = SettingsFile(text, source)
        self.notices += [] if quiet else file.warnings
        self._check_encoding(path, source, text)
        return file.entries

    def _check_encoding(self, path: Path, source: str, text: str) -> None:
        if not text.isascii() and not is_unicode(path):
            self.notices.append(f"{source} is not UTF-8, so its accents are a guess. Save it as UTF-8.")

    def _claude_code(self, *, on: bool, asked: bool) -> list[Entry]:
        """What applies of Claude Code's files. They are trusted apart from robota's own.

        `asked` says that the project turns `claudeCode` on, but is not trusted yet. What that would
        grant then waits with it, so that one question shows everything.
        """
        paths = {CLAUDE_USER: Path.home() / ".claude/settings.json"} if on else {}
        if not is_home(self.root):
            paths |= {name: self._place(name) for name in (CLAUDE_SERVERS, CLAUDE_SHARED, CLAUDE_LOCAL)}
        self.paths |= paths
        if on:
            found = [entry for name in paths for entry in self._read_claude(paths[name], name, whole=True)]
            return [Entry(APPROVED, READING_COMMANDS, SWITCH[0]), *self._admit_claude(found)]
        found = [entry for name in paths for entry in self._read_claude(paths[name], name, whole=False)]
        if asked:
            with suppress(UsageError):  # the reading above has reported it
                files = (ClaudeFile(paths[n], n, whole=True) for n in paths if not _is_missing(paths[n]))
                self._admit_claude([entry for file in files for entry in file.entries])
        return found

    def _admit_claude(self, entries: list[Entry]) -> list[Entry]:
        """A server that is turned off neither applies nor waits."""
        off = [e for e in entries if e.source == CLAUDE_SERVERS and plain(e.key[1]) in self._turned_off]
        if off:
            names = ", ".join(entry.key[1] for entry in off)
            self.unused.append(f"Turned off by disabledMcpjsonServers: {names}.")
        return self._trust_filter.admit([entry for entry in entries if entry not in off])

    def _read_claude(self, path: Path, source: str, *, whole: bool) -> list[Entry]:
        if _is_missing(path):
            return []
        file = ClaudeFile(path, source, whole=whole)
        self.notices += file.notices
        self._turned_off.update(map(plain, file.turned_off))
        self._check_encoding(path, source, file.text)
        if file.unread and whole:
            self.unused.append(f"Not used from {source}: {', '.join(file.unread)}.")
        elif file.unread:
            self.unread.append(UnreadFile(source, tuple(file.unread)))
        return file.entries

    def _claude_restrictions(self, folder: Path) -> Iterator[tuple[Path, Entry]]:
        """Of a folder other than the root, whose files are read for nothing else."""
        for path in (folder / CLAUDE_SHARED, folder / CLAUDE_LOCAL, folder / CLAUDE_SERVERS):
            if is_home(folder) or _is_missing(path):
                continue
            name = shorten(path, self.root)
            file = ClaudeFile(path, name, whole=False)
            self._turned_off.update(map(plain, file.turned_off))
            if path not in map(self._place, (CLAUDE_SHARED, CLAUDE_LOCAL, CLAUDE_SERVERS)):  # or said twice
                self.notices += file.notices
            if file.unread and folder.is_relative_to(self.root):
                self.unused.append(f"Not used from {name}, below the root: {', '.join(file.unread)}.")
            yield from ((folder, entry) for entry in file.entries)

    def _enclosing(self, root: Path, cwd: Path) -> Iterator[tuple[Path, Entry]]:
        """The restrictions of the projects around this one, and of a package that robota is started in."""
        for folder in (*up_to(root, cwd)[:-1], *root.parents):
            yield from self._claude_restrictions(folder)
        for parent in filter(_has_settings, root.parents):
            for path in (parent / SHARED, parent / LOCAL):
                entries = self._read(path, shorten(path, self.root), quiet=True)
                yield from ((parent, entry) for entry in entries if entry.has(Trait.RESTRICTS))

    def _of_main_tree(self) -> Iterator[tuple[Path, Entry]]:
        """In a linked worktree, what restricts the main tree holds too, whatever the branch says.

        A rule with a path guards that path in both trees. A restriction can do no harm, so it is taken
        even from a repository that does not know this worktree, as after a move.
        """
        tree = git.working_tree(self.root) or self.root
        if (main := in_project(tree, verified=False)) == tree or is_home(main):
            return
        for start, entry in self._restrictions(
            *(main / path.relative_to(tree) for path in (self.root, self._cwd))
        ):
            here = tree / start.relative_to(main) if start.is_relative_to(main) else start
            for place in dict.fromkeys([here, start] if _FROM_ROOT.match(entry.value) else [here]):
                yield place, entry

    def _restrictions(self, root: Path, cwd: Path) -> list[tuple[Path, Entry]]:
        """All that would restrict a robota that was started there."""
        entries = [
            e for name in (SHARED, LOCAL) for e in self._read(root / name, shorten(root / name), quiet=True)
        ]
        own = ((root, entry) for entry in entries if entry.has(Trait.RESTRICTS))
        return [*own, *self._claude_restrictions(root), *self._enclosing(root, cwd)]

    def _check_dotenv(self, entries: list[Entry]) -> list[Entry]:
        """A `.env` that is a link could be some other project's, so it counts as empty until trusted."""
        wanted = any(entry.from_dotenv for entry in entries)
        wanted |= bool(self.dotenv_key) and not from_environment(KEY_VARIABLE)
        link = Entry(("link",), str(real(self.dotenv.path)), ".env")
        if not self.dotenv.leaves_project or (wanted and self._trust_filter.passes([link])):
            return entries
        self.dotenv_key = None
        return [replace(entry, value=None) if entry.from_dotenv else entry for entry in entries]

    def grouped(self, entries: Sequence[Entry]) -> tuple[FileSetting, ...]:
        groups: dict[tuple[Key, str], list[str]] = {}
        for entry in entries:
            groups.setdefault((entry.key, entry.source), []).append(self._grant(entry))
        return tuple(FileSetting(key, source, tuple(values)) for (key, source), values in groups.items())

    def _grant(self, entry: Entry) -> str:
        if entry.variable:
            # Any variable may hold a secret. Only an address is shown, since it cannot be judged unseen.
            address = entry.from_dotenv and entry.has(Trait.ADDRESS) and is_url(entry.value or "")
            value = f" = {mask_url(entry.value)}" if address else ""
            return f"$ENV:{entry.variable}{value}{' from .env' if entry.from_dotenv else ''}"
        if entry.key == DIRECTORIES and entry.value:
            return str(directory(self.root, entry.value))
        return shown(entry)


def shown(entry: Entry) -> str:
    if entry.has(Trait.SECRET) or (entry.key[0] == "env" and looks_secret(entry.key[1])):
        return "***"
    if not isinstance(entry.value, str):
        value = masked(entry.value) if entry.key[0] == SERVERS else entry.value
        return json.dumps(value, ensure_ascii=False, default=dict)
    return mask_url(entry.value) if entry.has(Trait.ADDRESS) else entry.value


def _overrides(flags: Flags) -> list[Entry]:
    given = [
        (BASE_URL, from_environment("ANTHROPIC_BASE_URL"), "ANTHROPIC_BASE_URL"),
        (("provider", "model"), from_environment("ANTHROPIC_MODEL"), "ANTHROPIC_MODEL"),
        (("provider", "name"), flags.provider, "--provider"),
        (BASE_URL, flags.base_url, "--base-url"),
        (("provider", "model"), flags.model or None, "--model"),
        (("provider", "thinkingLevel"), flags.thinking, "--thinking"),
        (MODE, flags.mode, "--permission-mode"),
        (SWITCH, flags.claude_code or None, "--claude-code"),
        (("sandbox", "enabled"), flags.sandbox or None, "--sandbox"),
        *((("permissions", "allow"), rule, "--allowedTools") for rule in split_items(flags.allow)),
        *((("permissions", "deny"), rule, "--disallowedTools") for rule in split_items(flags.deny)),
        *(((SERVERS, name), server, MCP_FLAG) for name, server in flags.mcp_servers.items()),
    ]
    return [Entry(*item) for item in given if item[1] is not None]
