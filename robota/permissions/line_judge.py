"""Judging a line of shell: one restricted part decides, and every part must be covered."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from robota.core.access import ShellLine
from robota.core.decisions import Part, Verdict
from robota.core.modes import MODES
from robota.permissions.coverage import Coverage
from robota.permissions.irreversible import lasting_harm
from robota.permissions.path_judge import Files
from robota.permissions.path_patterns import PathPattern, ends
from robota.permissions.rules import Rule
from robota.permissions.ruleset import RuleSet
from robota.permissions.shell_patterns import Reading, Restriction, readings
from robota.shell.lines import Command, Line
from robota.shell.operands import Target, changed, named, swept_folders, targets
from robota.shell.syntax import MAX_LENGTH, Unreadable

_MAX_PATHS = 20_000


@dataclass(frozen=True, slots=True)
class Finding:
    part: Part
    about: Command | Target | None = None  # set where all that it lacks is an allow rule


class LineJudge:
    def __init__(
        self, line: Line, rules: RuleSet, files: Files, whole: Rule | None, *, confined: bool, sandboxed: bool
    ) -> None:
        """`whole` allows the whole tool. `sandboxed` says that the sandbox stands in for allow rules."""
        self.line, self.rules, self.files = line, rules, files
        self.confined, self.sandboxed = confined, sandboxed
        self.coverage = Coverage(line, rules, files)
        self.text = line.text.strip(" \t\n")
        self.subject = self.text if len(self.text) <= 2_000 else self.text[:200] + "..."
        self.exact = self._exact_rule()
        self.whole, self.blanket = whole, self.exact or whole
        self._readings = (
            {c: readings(c) for c in (*line.commands, *line.behind)} if rules.shell.restrictions else {}
        )
        self._paths = 0

    def findings(self, directory: str, tool: str = "Bash") -> list[Finding]:
        if self.line.refusal:
            return [Finding(Part(self.subject, Verdict.DENY, self.line.refusal))]
        found = [Finding(part) for part in self._restricted_as_a_whole(directory, tool)]
        problem = self.line.problem
        try:
            self._judge_commands(found)
        except Unreadable as error:
            problem = f"the line {error}"
        if problem:  # the commands found are only a guess: they may restrict the line, but never allow it
            found = [finding for finding in found if finding.part.verdict and finding.about is None]
            found.append(Finding(self._unseen(self.subject, problem, files_too=True)))
        return list({finding.part: finding for finding in found}.values())

    def written_paths(self) -> tuple[str, ...]:
        """Those that the line names for writing, and that a question about it would name."""
        paths = []
        with suppress(Unreadable):
            for command in self.line.commands:
                paths += [path for action, path in named(command, self.line) if action != "Read"]
                paths += [
                    path for it in targets(command, self.line) if "Write" in it.tools for path in it.paths
                ]
        files = self.files
        asked = (it for it in paths if files.is_protected(it) or files.restriction(self.rules, "Remove", it))
        return tuple(dict.fromkeys(end for path in asked for end in ends(path)))

    def _judge_commands(self, found: list[Finding]) -> None:
        needs_rule = {c for c in self.line.commands if not self.coverage.is_free(c)}
        for command in self.line.commands:
            if part := self._restricted(command):
                found.append(Finding(part))
            elif command in needs_rule:
                found.append(self._covered(command))
            elif command.subject:
                found.append(Finding(Part(command.subject, Verdict.ALLOW, "needs no rule of its own")))
            found += [self._redirection(target) for target in targets(command, self.line)]
        found += [Finding(part) for command in self.line.behind if (part := self._restricted(command))]
        if not needs_rule:  # a line of nothing but free commands still needs a rule
            rule = next((p[0] for c in self.line.commands if (p := self.coverage.permit(c))), None)
            rule = rule or self.rules.readonly
            part = (
                self.rules.by_rule(self.subject, ShellLine, rule) if rule else self._uncovered(self.subject)
            )
            found[:] = [f for f in found if f.part.subject != self.subject or f.part.verdict]
            found += [] if self.line.problem else [Finding(part, next(iter(self.line.commands), None))]

    def _exact_rule(self) -> Rule | None:
        first = self.text[:200].split(maxsplit=1)[:1]
        for key in {*first, ""} if len(self.text) <= MAX_LENGTH else ():
            for rule, permit in self.rules.shell.permits.get(key, ()):
                if permit.exact and permit.written.matches(self.text):
                    return rule
        return None

    def _restricted_as_a_whole(self, directory: str, tool: str) -> Iterator[Part]:
        rules = self.rules
        if rule := rules.bare("Bash", permits=False) or rules.bare(tool, permits=False):
            yield rules.by_rule(self.subject, ShellLine, rule)
        if directory != self.files.cwd:
            subject = f"cd {self.files.show(directory)}"
            if rule := self.files.restriction(rules, "Read", directory):
                yield rules.by_rule(subject, ShellLine, rule)
            elif not self.coverage.within_reach(directory):
                yield self._uncovered(subject, "it is outside the workspace", exact=False)
        pipelines: dict[int, dict[int, list[Reading]]] = defaultdict(lambda: defaultdict(list))
        for command, each in self._readings.items():
            for pipeline, position in command.stages:
                pipelines[pipeline][position] += each
        spaced = " ".join(self.text.split())
        for rule, pattern in rules.shell.restrictions:
            piped = pattern.stages and any(
                pattern.matches_pipeline([*p.values()]) for p in pipelines.values()
            )
            # Where one command matches, it is the better thing to name.
            if piped or (pattern.written.matches(spaced) and not self._matches_a_part(pattern)):
                yield rules.by_rule(self.subject, ShellLine, rule)
                return

    def _matches_a_part(self, pattern: Restriction) -> bool:
        return any(pattern.matches(reading) for each in self._readings.values() for reading in each)

    def _restricted(self, command: Command) -> Part | None:
        rules, parts = self.rules, []
        each = self._readings.get(command, [])
        programs = {"", *(reading.program for reading in each)}
        for rule, pattern in rules.shell.restrictions:
            if pattern.program not in programs:
                continue
            if any(map(pattern.matches, each)):
                parts.append(rules.by_rule(command.subject, ShellLine, rule))
            elif any(map(pattern.may_match, each)):
                cause = f"a computed word could make it match {rule.describe()}"
                parts.append(rules.at_best_ask(command.subject, ShellLine, cause))
        parts += self._restricted_files(command) if rules.path_restrictions else ()
        return max(parts, key=lambda part: part.verdict, default=None)

    def _restricted_files(self, command: Command) -> Iterator[Part]:
        rules, files = self.rules, self.files
        touched = [named(command, self.line)]
        if command in self.line.behind:  # its redirections are judged nowhere else
            touched += [
                ((tool, path) for t in targets(command, self.line) for tool in t.tools for path in t.paths)
            ]
        for action, path in itertools.chain(*touched):
            self._paths += 1
            if self._paths > _MAX_PATHS:
                raise Unreadable("names too many files")
            if found := files.restriction(rules, action, path):
                how = f"names {files.show(os.path.normpath(path))}, which matches"
                yield rules.by_rule(command.subject, ShellLine, found, how)
                if found.verdict is Verdict.DENY:
                    return
        # In the sandbox, what is outside the project or denied cannot be changed at all.
        for folder, moves in () if self.confined else swept_folders(command, self.line):
            if cause := lasting_harm(files, rules, folder, moves=moves):
                yield rules.at_best_ask(command.subject, ShellLine, cause)
                return

    def _covered(self, command: Command) -> Finding:
        rules, subject = self.rules, command.subject
        permit = self.coverage.permit(command)
        if command.hides and (rules.shell.restrictions or not permit):
            return Finding(self._unseen(subject, command.hides))
        exact = permit and permit[1].exact
        if not exact and (path := self._protected_operand(command)):
            reason = f"it changes the protected path {self.files.show(os.path.normpath(path))}"
            return Finding(rules.by_mode(subject, rules.policy(ShellLine), reason))
        if permit:
            return Finding(rules.by_rule(subject, ShellLine, permit[0]))
        reason = command.alters or self.coverage.views(command)[-1].reason
        if rules.readonly and not self.blanket:
            if (beyond := self.coverage.beyond_reading(command)) is None:
                return Finding(rules.by_rule(subject, ShellLine, rules.readonly))
            reason = f"{rules.readonly.text} does not cover {beyond}" if beyond else reason
        if command.moves_to and not all(map(self.coverage.within_reach, command.moves_to)):
            reason = "it may leave the workspace"
        return Finding(self._uncovered(subject, reason), command)

    def _protected_operand(self, command: Command) -> str | None:
        if self.exact or self.rules.mode.bypasses:
            return None
        for place, change in changed(command, self.line):
            path = os.path.join(place, change.name)
            protected = self.files.is_protected(path, removed=change.deep or change.action == "Remove") or (
                bool(change.source) and self.files.plants(os.path.join(place, change.source), path)
            )
            if protected and not self.files.permit(self.rules, "Write", path, exact=True):
                return path
        return None

    def _uncovered(self, subject: str, reason: str = "", exact: bool = True) -> Part:
        if rule := self.blanket if exact else self.whole:
            return self.rules.by_rule(subject, ShellLine, rule)
        if self.sandboxed:
            mode = self.rules.mode
            why = f"so {mode.name} mode allows it" if mode.sandboxed else "and sandbox.autoAllow is on"
            return Part(subject, Verdict.ALLOW, f"runs in the sandbox, {why}")
        return self.rules.by_mode(subject, self.rules.policy(ShellLine), reason or "no rule covers it")

    def _unseen(self, subject: str, reason: str, files_too: bool = False) -> Part:
        """What the rules cannot read must not slip past one that restricts."""
        restricting = [
            *self.rules.shell.restrictions,
            *self._unmasked(self.rules.path_restrictions if files_too else []),
        ]
        if not restricting:
            return self._uncovered(subject, reason)
        cause = f"{reason}, so {restricting[0][0].describe()} cannot be checked"
        return self.rules.at_best_ask(subject, ShellLine, cause)

    def _unmasked(self, patterns: list[tuple[Rule, PathPattern]]) -> list[tuple[Rule, PathPattern]]:
        """Less `auto`'s own denials, which the sandbox enforces whatever the line turns out to name."""
        own = MODES["auto"].deny if self.sandboxed and self.rules.mode.sandboxed else ()
        return [pair for pair in patterns if pair[0].text not in own]

    def _redirection(self, target: Target) -> Finding:
        rules, files, subject = self.rules, self.files, target.subject
        findings = []
        for tool in target.tools:
            for path in target.paths:
                part = files.judge(rules, tool, tool, path, subject, None)
                restricted = rules.bare(tool, permits=False) or files.restriction(rules, tool, path)
                protected = tool == "Write" and not self.exact and files.is_protected(path)
                if restricted or protected or not part.verdict:
                    findings.append(Finding(part))
                elif self.blanket or self.sandboxed:
                    findings.append(Finding(self._uncovered(subject)))
                else:
                    findings.append(Finding(part, target))
        if not target.certain:
            findings.append(Finding(self._unknown_file(target)))
        return max(findings, key=lambda finding: finding.part.verdict)

    def _unknown_file(self, target: Target) -> Part:
        patterns = self.rules.path_restrictions if "Write" in target.tools else self.rules.read_restrictions
        patterns = self._unmasked(patterns)
        reason = "the file is known only when the line runs"
        if patterns and (not target.paths or any("$" in os.path.basename(path) for path in target.paths)):
            cause = f"{reason}, so {patterns[0][0].describe()} cannot be checked"
            return self.rules.at_best_ask(target.subject, ShellLine, cause)
        return self._uncovered(target.subject, reason)
