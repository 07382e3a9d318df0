"""Judging a path: the workspace, protected paths, and the rules that name files."""

import itertools
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from robota.core.access import WritePath
from robota.core.decisions import Part, Verdict
from robota.permissions.path_patterns import PathPattern, below, ends, fold
from robota.permissions.rules import SHARED, Rule
from robota.permissions.ruleset import RuleSet
from robota.settings.given import given_path
from robota.settings.resolved import Settings
from robota.system import git
from robota.system.paths import data_dir, names_in, user_dir
from robota.system.scanning import Entries, Picked, Scanner

_CLAUDE_FILES = (".mcp.json", ".claude.json")  # they name programs to start
if TYPE_CHECKING:
    from robota.execution.sandbox.visibility import Visibility

_PROTECTED_FOLDERS = (".robota", ".git", ".claude")
_START_UP_FILES = (
    *(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc", ".gitconfig"),
)
PROTECTED_NAMES = frozenset((*_PROTECTED_FOLDERS, *_START_UP_FILES, *_CLAUDE_FILES, ".envrc"))
_PER_PROCESS = re.compile(r"/(proc/|dev/(fd/|std))")  # these lead elsewhere for the command than for us
INSTALLED = ("node_modules", "site-packages")  # large, and replaced whole by their installers
MAX_ENTRIES = 200_000

_Pick = Callable[[Sequence[PathPattern], str, Entries], Picked]


class Files:
    def __init__(self, settings: Settings, scratch: Callable[[], str]) -> None:
        self.cwd, self.root = str(settings.cwd), str(settings.root)
        self._settings = settings
        self.allow_outside = settings.permissions.allow_outside
        self.workspace = settings.workspace
        self.folders = tuple(dict.fromkeys(end for path in self.workspace for end in ends(str(path))))
        self.opened: set[str] = set()
        self._scanners: WeakKeyDictionary[RuleSet, dict[_Pick, Scanner]] = WeakKeyDictionary()
        self._scratch = scratch  # the sandbox's /tmp, once there is one
        home, given = Path.home(), given_path(settings.flags.settings)
        self.protected = [
            *(folder / name for folder in self.workspace for name in _PROTECTED_FOLDERS),
            *(home / name for name in (*_START_UP_FILES, ".claude", ".config/fish", ".config/git")),
            user_dir(),
            data_dir(),
            *settings.credential_files,
            *([given.absolute()] if given else []),
        ]
        # A settings file or a hook may be a link into the project, and then its target is as precious.
        holders = [settings.root / ".robota", settings.root / ".claude", user_dir(), home / ".claude"]
        linked = [it / name for it in holders for name in ("settings.json", "settings.local.json", "hooks")]
        linked += [it / "hooks" / name for it in holders for name in names_in(it / "hooks")]
        linked += [settings.root / ".git" / "hooks", settings.root / ".mcp.json"]
        guarded = [path for path in self.protected if path not in settings.credential_files] + linked
        self._guarded = {fold(end) for path in guarded for end in ends(str(path))}

    def show(self, path: str) -> str:
        return below(path, self.root) or path

    def inside(self, path: str, reading: bool = False) -> bool:
        """Whether the path really leads into the workspace, or into a folder that was opened for reading."""
        both = ends(path)
        if _PER_PROCESS.match(both[0]):
            return False
        real = both[-1]
        if self._is_scratch(real):
            return True
        return any(below(real, f) is not None for f in (*self.folders, *(self.opened if reading else ())))

    def _is_scratch(self, real: str) -> bool:
        scratch = self._scratch()
        return bool(scratch) and below(real, scratch) is not None

    def is_protected(self, path: str, removed: bool = False) -> bool:
        if self._scratch() and self._is_scratch(ends(path)[-1]):
            return False
        for end in map(fold, ends(path)):
            # A project may itself live below such a folder, as worktrees in .claude do.
            rest = below(end, fold(self.root))
            if not PROTECTED_NAMES.isdisjoint((end if rest is None else rest).split("/")):
                return True
            for guarded in self._guarded:
                if below(end, guarded) is not None and (rest is None or not below(fold(self.root), guarded)):
                    return True
                if removed and below(guarded, end):
                    return True
        return False

    def protected_in_project(self) -> list[str]:
        """Folded, and but for those that their name protects."""
        inside = ((path, below(path, fold(self.root))) for path in self._guarded)
        return [path for path, rest in inside if rest and PROTECTED_NAMES.isdisjoint(rest.split("/"))]

    def plants(self, source: str, target: str) -> bool:
        """Whether copying the folder `source` over `target` writes a protected path outside the project."""
        outside = (end for path in self.protected for end in ends(str(path)) if below(end, self.root) is None)
        ways = (below(end, each) for end in outside for each in ends(target))
        return any(way and os.path.lexists(os.path.join(source, way)) for way in ways)

    def restriction(self, rules: RuleSet, action: str, path: str) -> Rule | None:
        """The deny or ask rule that covers "Read", "Write" or "Remove" of an absolute path."""
        patterns = rules.read_restrictions if action == "Read" else rules.path_restrictions
        if not patterns:
            return None
        folded, is_directory = [fold(end) for end in ends(path)], os.path.isdir(path)
        for rule, pattern in patterns:
            for end in folded:
                if pattern.matches(end, is_directory):
                    return rule
                if action == "Remove" and is_directory and pattern.lies_in(end):
                    return rule
        return None

    def permit(self, rules: RuleSet, action: str, path: str, exact: bool = False) -> Rule | None:
        """The allow rule that covers the path, provided that both ends of a link are covered."""
        patterns = [pair for pair in rules.path_permits if pair[0].governs is SHARED[action]]
        found, is_directory = None, bool(patterns) and os.path.isdir(path)
        for end in ends(path) if patterns else ():
            covering = (r for r, p in patterns if (p.names(end) if exact else p.matches(end, is_directory)))
            if (found := next(covering, None)) is None:
                break
        return found

    def judge(
        self, rules: RuleSet, tool: str, action: str, path: str, subject: str, blanket: Rule | None
    ) -> Part:
        """`blanket` allows the whole tool, which reaches neither outside nor to a protected path."""
        kind = SHARED[action]
        restricting = [rules.bare(tool, permits=False), self.restriction(rules, action, path)]
        if parts := [rules.by_rule(subject, kind, rule) for rule in restricting if rule]:
            return max(parts, key=lambda part: part.verdict)
        protected = action == "Write" and self.is_protected(path)
        if rule := self.permit(rules, action, path, exact=protected):
            return rules.by_rule(subject, kind, rule)
        policy = rules.policy(kind)
        if rules.mode.bypasses:
            return rules.by_mode(subject, policy)
        if protected:
            return rules.by_mode(subject, max(policy, Verdict.ASK), "it is a protected path")
        is_open = self.allow_outside or self.inside(path, reading=action == "Read")
        if not (is_open or (action == "Read" and rules.mode.sandboxed and self._commands_see(path))):
            return rules.by_mode(subject, max(policy, Verdict.ASK), "it is outside the workspace")
        return rules.by_rule(subject, kind, blanket) if blanket else rules.by_mode(subject, policy)

    def _commands_see(self, path: str) -> bool:
        """Where `cat` runs unasked, a question about Read would protect nothing."""
        return not _PER_PROCESS.match(path) and self._visibility.shows(Path(ends(path)[-1]))

    @cached_property
    def _visibility(self) -> "Visibility":
        from robota.execution.sandbox.visibility import Visibility

        settings = self._settings
        environment, hidden = settings.command_environment, settings.credential_files
        return Visibility(settings.root, environment, settings.sandbox_readable, hidden)

    def exposes(self, rules: RuleSet, directory: str, follows_links: bool) -> bool:
        """Whether reading all below a directory could show a restricted file, or one outside."""
        if not (rules.read_restrictions or follows_links):
            return False
        patterns = [pattern for _, pattern in rules.read_restrictions]
        for start in ends(directory):
            for count, (entry, denied) in enumerate(_walk(start, patterns)):
                if denied or count > MAX_ENTRIES:
                    return True
                followed = follows_links and entry.is_symlink()
                if followed and (
                    entry.is_dir()
                    or not self.inside(entry.path)
                    or self.restriction(rules, "Read", entry.path)
                ):
                    return True
        return False

    def tracks_restricted(self, rules: RuleSet, directory: str, paths: Sequence[str]) -> bool:
        """Whether git tracks a restricted file below `paths`, or anywhere if there are none."""
        if not rules.read_restrictions:
            return False
        try:
            listed = git.run(["ls-files", "-z", "--", *(paths or [":/"])], directory, timeout=10)
        except OSError:
            return True
        real = os.path.realpath(directory)
        names = (os.fsdecode(name) for name in listed.split(b"\0") if name)
        tracked = (fold(os.path.normpath(os.path.join(real, name))) for name in names)
        return any(pattern.matches(path) for path in tracked for _, pattern in rules.read_restrictions)

    def denied(self, rules: RuleSet) -> list[Path]:
        patterns = rules.read_denials
        found: set[str] = set()
        depths: dict[str, int] = {}
        for pattern in patterns:
            for base in filter(os.path.exists, pattern.bases):
                if pattern.matches(fold(base), os.path.isdir(base)):
                    found.add(base)
                else:
                    depth = sys.maxsize if pattern.floats or "**" in pattern.glob else pattern.glob.count("/")
                    depths[base] = max(depth, depths.get(base, 0))
        for start, depth in depths.items():
            if depth == sys.maxsize and self.inside(start):
                found.update(self._scanner(rules, _pick_denied, patterns).scan([start]))
                continue
            limit = None if self.inside(start) else MAX_ENTRIES
            walk = itertools.islice(_walk(start, patterns, depth), limit)
            found.update(entry.path for entry, denied in walk if denied)
        return [Path(path) for path in _outermost(map(os.path.realpath, found)) if os.path.exists(path)]

    def guarded(self, rules: RuleSet) -> Iterator[Path]:
        """What the workspace holds at any depth that is protected, or that a rule forbids to change."""
        patterns = [
            p for rule, p in rules.path_restrictions if rule.kind == "deny" and rule.governs is WritePath
        ]
        return map(Path, self._scanner(rules, self._pick_guarded, patterns).scan(self.folders))

    def _pick_guarded(self, patterns: Sequence[PathPattern], folder: str, entries: Entries) -> Picked:
        protected = [entry for entry in entries if entry.name[0] == "." and self.is_protected(entry.path)]
        found, folders = _pick_denied(
            patterns, folder, [entry for entry in entries if entry not in protected]
        )
        folders = [path for path in folders if os.path.basename(path) not in INSTALLED]
        return Picked([*found, *(entry.path for entry in protected)], folders)

    def _scanner(self, rules: RuleSet, pick: _Pick, patterns: Sequence[PathPattern]) -> Scanner:
        """The sandbox asks before every command, so what was seen is kept for as long as the rules are."""
        return self._scanners.setdefault(rules, {}).setdefault(pick, Scanner(partial(pick, patterns)))


def _pick_denied(patterns: Sequence[PathPattern], folder: str, entries: Entries) -> Picked:
    patterns, picked = [each for each in patterns if each.may_match_below(fold(folder))], Picked([], [])
    for entry in entries:
        is_directory = entry.is_dir(follow_symlinks=False)
        if any(pattern.matches(fold(entry.path), is_directory) for pattern in patterns):
            picked.found.append(entry.path)
        elif is_directory:
            picked.folders.append(entry.path)
    return picked


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not kept or below(path, kept[-1]) is None:
            kept.append(path)
    return kept


def _walk(
    start: str, patterns: Sequence[PathPattern], depth: int = sys.maxsize
) -> Iterator[tuple[os.DirEntry[str], bool]]:
    """Each entry below `start`, nearest first, and whether a pattern covers it. Such a one is not entered."""
    waiting = deque([(start, depth)])
    while waiting:
        directory, levels = waiting.popleft()
        try:
            with os.scandir(directory) as scan:
                entries = list(scan)
        except OSError:
            continue
        for entry in entries:
            path, is_directory = fold(entry.path), entry.is_dir(follow_symlinks=False)
            covered = any(pattern.matches(path, is_directory) for pattern in patterns)
            yield entry, covered
            if is_directory and not covered and levels > 1:
                waiting.append((entry.path, levels - 1))
