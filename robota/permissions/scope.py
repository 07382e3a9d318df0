"""The verdict on what a call has changed. `execution/scope.py` says what is asked of it."""

import os
import re
from dataclasses import dataclass

from robota.core.access import ReadPath
from robota.core.decisions import Verdict
from robota.execution.scope import Objection
from robota.permissions.path_judge import INSTALLED, PROTECTED_NAMES, Files
from robota.permissions.path_patterns import PathPattern, below, fold
from robota.permissions.rules import Rule
from robota.permissions.ruleset import RuleSet

# People deny reading these to spare the model their bulk, and still expect installs and builds to work.
_GENERATED = {
    *INSTALLED,
    ".venv",
    "venv",
    "__pycache__",
    ".next",
    "dist",
    "build",
    "out",
    "target",
    "coverage",
}
_OTHER_AGENTS = ".claude/worktrees"  # Claude Code's, each of which is a project of its own
_PROTECTED = "is a protected path, which only an approval or a rule such as Edit(/THAT/FILE) opens"
_AGENT_FOLDERS = (".claude", ".robota")
_LOADED = re.compile(  # what robota or Claude Code obeys in those folders
    r"(settings.*|mcp)\.json|(claude|agents).*\.md"
    r"|(agents|commands|skills|rules|hooks)(/.*)?(?<!\.log)(?<!\.jsonl)(?<!\.json)(?<!\.txt)(?<!\.lock)"
)


@dataclass(frozen=True, slots=True)
class Approval:
    """What the user saw of a call that they approved, or that a rule spells out in full."""

    text: str = ""
    paths: tuple[str, ...] = ()  # that it names, in whatever way

    def opens(self, path: str, name: str) -> bool:
        """`name` is the part of the path that makes it need an approval."""
        names = [name, *(["git config"] if name == ".git" and path.endswith("/config") else [])]
        mentioned = (re.search(rf"(?<![\w.-]){re.escape(each)}(?![\w.-])", self.text, re.I) for each in names)
        return any(mentioned) or any(below(path, each) is not None for each in self.paths)


class GuardedPaths:
    """What the rules of one mode keep from changing in the project."""

    def __init__(self, files: Files, rules: RuleSet) -> None:
        self.files, self.rules, self._root = files, rules, fold(files.root)
        self._patterns = [pair for pair in rules.path_restrictions if pair[1].may_match_below(self._root)]
        self._protects = not rules.mode.bypasses
        self._protected = files.protected_in_project()
        self.key = (*(rule for rule, _ in self._patterns), *([files.root] if self._protects else []))

    def restriction(self, path: str, *, is_folder: bool, ignored: bool) -> Rule | None:
        if not self._patterns or self._is_another_agents(folded := fold(path)):
            return None
        matching = (pair for pair in self._patterns if pair[1].matches(folded, is_folder))
        return next((rule for rule, it in matching if not self._spares(rule, it, folded, ignored)), None)

    def protected_name(self, path: str) -> str:
        """The name in the path that makes it protected, if one does."""
        if not self._protects:
            return ""
        if (rest := below(folded := fold(path), self._root)) is None:  # a linked worktree's repository
            return ".git" if self.files.is_protected(path) else ""
        for name in rest.split("/"):
            if name in INSTALLED:
                break
            if name in PROTECTED_NAMES:
                return "" if self._is_another_agents(folded) else name
        return next((os.path.basename(it) for it in self._protected if below(folded, it) is not None), "")

    def names_something_in(self, folder: str) -> bool:
        folded = fold(folder)
        return any(
            below(base, folded) is not None and not self._spares(rule, pattern, base, ignored=True)
            for rule, pattern in self._patterns
            for base in map(fold, pattern.bases)
        )

    def may_match_in(self, folder: str) -> bool:
        folded = fold(folder)
        return not self._is_another_agents(folded) and any(
            pattern.may_match_below(folded) and not self._spares(rule, pattern, folded, ignored=True)
            for rule, pattern in self._patterns
        )

    def _is_another_agents(self, folded: str) -> bool:
        return below(folded, f"{self._root}/{_OTHER_AGENTS}") is not None

    def _spares(self, rule: Rule, pattern: PathPattern, folded: str, ignored: bool) -> bool:
        """A rule reaches into installed packages only if it names them: `*.pem` is not about certifi's."""
        folder = self._root
        for name in (below(folded, folder) or "").split("/"):
            folder += f"/{name}"
            if name in _GENERATED:
                is_covered = pattern.matches(folder, True)
                if is_covered and ignored and rule.governs is ReadPath:
                    return True
                is_named = is_covered or any(below(fold(base), folder) for base in pattern.bases)
                if name in INSTALLED and not (is_named or folder in map(fold, pattern.bases)):
                    return True
        return False


@dataclass(frozen=True, slots=True)
class CallScope:
    paths: GuardedPaths
    approval: Approval = Approval()
    is_hook: bool = False

    @property
    def rules(self) -> object:
        return self.paths.key

    def guards(self, path: str, *, is_folder: bool = False, ignored: bool = False) -> bool:
        paths = self.paths
        return bool(
            paths.protected_name(path) or paths.restriction(path, is_folder=is_folder, ignored=ignored)
        )

    def names_something_in(self, folder: str) -> bool:
        return self.paths.names_something_in(folder)

    def may_match_in(self, folder: str) -> bool:
        return self.paths.may_match_in(folder)

    def objection(self, path: str, *, is_folder: bool = False, ignored: bool = False) -> Objection | None:
        if rule := self.paths.restriction(path, is_folder=is_folder, ignored=ignored):
            is_denial = rule.verdict is Verdict.DENY
            if is_denial or not self.approval.opens(path, os.path.basename(path)):
                return Objection(f"matches {rule.describe()}", is_denial)
        elif (name := self.paths.protected_name(path)) and not self._is_open(path, name):
            return Objection(_PROTECTED, is_denial=False)
        return None

    def _is_open(self, path: str, name: str) -> bool:
        if self.approval.opens(path, name) or self.paths.files.permit(
            self.paths.rules, "Write", path, exact=True
        ):
            return True
        # Hooks keep their logs and their state beside their settings.
        rest = fold(path).rpartition(f"/{name}/")[2]
        return self.is_hook and name in _AGENT_FOLDERS and not _LOADED.fullmatch(rest)
