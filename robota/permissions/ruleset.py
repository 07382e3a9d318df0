"""The rules in force in one mode, compiled and sorted by the question that they answer."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from robota.core.access import READING, Access, Address, ReadPath, ShellLine, WritePath
from robota.core.decisions import Part, Verdict
from robota.core.modes import Mode
from robota.permissions.path_patterns import PathPattern
from robota.permissions.rules import READONLY, Rule
from robota.permissions.tool_patterns import matcher

if TYPE_CHECKING:
    from robota.permissions.shell_patterns import ShellRules


class RuleSet:
    def __init__(self, rules: Sequence[Rule], mode: Mode, root: str, workspace: Sequence[str]) -> None:
        self.mode, self._root = mode, root
        self.rules = sorted(rules, key=lambda rule: -rule.verdict)  # so the first match decides
        self.path_permits: list[tuple[Rule, PathPattern]] = []
        self.path_restrictions: list[tuple[Rule, PathPattern]] = []
        self._bare = [rule for rule in self.rules if rule.pattern is None]
        self._for_shell: list[Rule] = []
        self._others: list[Rule] = []
        for rule in self.rules:
            if rule.pattern is None:
                continue
            if rule.names_paths:
                pattern = PathPattern(rule.pattern, str(rule.root or root), workspace, not rule.permits)
                (self.path_permits if rule.permits else self.path_restrictions).append((rule, pattern))
            elif rule.governs is ShellLine:
                self._for_shell.append(rule)
            else:
                self._others.append(rule)
        self.read_restrictions = [pair for pair in self.path_restrictions if pair[0].governs is ReadPath]
        self.read_denials = [pattern for rule, pattern in self.read_restrictions if rule.kind == "deny"]
        self.readonly = next((rule for rule in self._for_shell if rule.pattern == READONLY), None)

    @cached_property
    def shell(self) -> "ShellRules":
        """Compiled for the first shell line, since that loads the parser."""
        from robota.permissions.shell_patterns import ShellRules

        return ShellRules(self._for_shell)

    def bare(self, tool: str, permits: bool) -> Rule | None:
        """The rule that names the whole tool. One that restricts may be a glob, such as `*`."""
        return next((rule for rule in self._bare if rule.permits == permits and rule.names(tool)), None)

    def by_pattern(self, tool: str, access: Access) -> tuple[Rule, str] | None:
        """The strictest rule for this tool or this address whose pattern applies, and how it does."""
        for rule in self._others:
            if rule.names(tool) or (rule.governs is Address and isinstance(access, Address)):
                try:
                    if matcher(rule, type(access), self._root)(access):
                        return rule, "matches"
                except ValueError:
                    if not rule.permits:
                        return rule, "the pattern cannot be checked, so it counts as matching"
        return None

    def policy(self, kind: type[Access]) -> Verdict:
        """What the mode says of such a call inside the workspace."""
        if self.mode.bypasses or kind in READING:
            return Verdict.ALLOW
        if self.mode.read_only:
            return Verdict.DENY
        return Verdict.ALLOW if self.mode.policy == "acceptEdits" and kind is WritePath else Verdict.ASK

    def by_rule(self, subject: str, kind: type[Access], rule: Rule, how: str = "matches") -> Part:
        cause = f"{how} {rule.describe()}"
        if rule.kind == "ask":
            return self.at_best_ask(subject, kind, cause)
        return Part(subject, rule.verdict, cause)

    def at_best_ask(self, subject: str, kind: type[Access], cause: str) -> Part:
        if self.policy(kind) is Verdict.DENY or not self.mode.asks:
            return Part(subject, Verdict.DENY, f"{cause}, and {self.mode.name} mode denies it")
        return Part(subject, Verdict.ASK, cause)

    def by_mode(self, subject: str, verdict: Verdict, reason: str = "no rule covers it") -> Part:
        if verdict is Verdict.ASK and not self.mode.asks:
            verdict = Verdict.DENY
        action = ("allows it", "asks", "denies it")[verdict]
        return Part(subject, verdict, f"{reason}, so {self.mode.name} mode {action}")
