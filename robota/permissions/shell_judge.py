"""All that the gate asks about a shell line. It loads this, and the parser with it, for the first one."""

import os
from collections.abc import Callable, Mapping
from functools import partial

from robota.core.access import ShellLine
from robota.core.decisions import Part
from robota.core.modes import Mode
from robota.permissions import placing, propose
from robota.permissions.coverage import Coverage
from robota.permissions.line_judge import LineJudge
from robota.permissions.path_judge import Files
from robota.permissions.placement import OUTSIDE, PLAIN, Placement
from robota.permissions.ruleset import RuleSet
from robota.permissions.scope import Approval
from robota.shell.lines import Command, Line, read_line
from robota.shell.operands import targets
from robota.shell.syntax import Unreadable


class ShellJudge:
    def __init__(
        self, files: Files, excluded: RuleSet, leaving_auto: RuleSet, auto_allows: Callable[[Mode], bool]
    ) -> None:
        """`excluded` permits the commands that leave the sandbox; `leaving_auto` does so for `auto`."""
        self._files, self._auto_allows = files, auto_allows
        self._excluded, self._leaving_auto = excluded, leaving_auto

    def read(self, access: ShellLine, environment: Mapping[str, str]) -> Line:
        # The shell starts where the directory really is, so that is what `..` is relative to.
        return read_line(access.command, os.path.realpath(access.directory), environment)

    def place(self, access: ShellLine, line: Line, mode: Mode) -> Placement:
        """For a mode in which the sandbox is on."""
        leaving = self._leaving_auto if mode.sandboxed else self._excluded
        if access.outside or leaving.bare("Bash", permits=True):
            return OUTSIDE
        if not mode.sandboxed:
            return OUTSIDE if self._wholly(line, access.directory, _is_excluded, ()) else PLAIN
        coverage = Coverage(line, leaving, self._files)
        try:
            return placing.by_credentials(coverage) or placing.inside(coverage)
        except (Unreadable, OSError, ValueError):
            return Placement(confined=True)

    def parts(
        self, tool: str, access: ShellLine, line: Line, place: Placement, rules: RuleSet
    ) -> tuple[list[Part], list[Part]]:
        """The objections to the place of a line, and the verdicts on what it holds."""
        judge = self._line_judge(tool, line, place, rules)
        verdicts = [finding.part for finding in judge.findings(access.directory, tool)]
        return list(placing.objections(access, place, judge)), verdicts

    def proposals(
        self, tool: str, access: ShellLine, line: Line, place: Placement, rules: RuleSet
    ) -> list[str]:
        return propose.for_line(self._line_judge(tool, line, place, rules), access.directory)

    def approval(self, tool: str, line: Line, rules: RuleSet, *, approved: bool) -> Approval:
        judge = self._line_judge(tool, line, OUTSIDE, rules)
        return Approval(line.text, judge.written_paths()) if approved or judge.exact else Approval()

    def only_reads(self, access: ShellLine, line: Line) -> bool:
        return self._wholly(line, access.directory, partial(Coverage.only_reads, anywhere=True), ("Read",))

    def _line_judge(self, tool: str, line: Line, place: Placement, rules: RuleSet) -> LineJudge:
        sandboxed = self._auto_allows(rules.mode) and place.confined
        whole = rules.bare(tool, permits=True)
        return LineJudge(line, rules, self._files, whole, confined=place.confined, sandboxed=sandboxed)

    def _wholly(
        self,
        line: Line,
        directory: str,
        test: Callable[[Coverage, Command], bool],
        redirects: tuple[str, ...],
    ) -> bool:
        """Whether each command passes a test or is free, with no redirections but those of one kind."""
        try:
            coverage = Coverage(line, self._excluded, self._files)
            commands = [command for command in line.commands if not coverage.is_free(command)]
            return (
                bool(commands)
                and not line.problem
                and coverage.within_reach(directory)
                and all(test(coverage, command) for command in commands)
                and all(t.tools == redirects for command in line.commands for t in targets(command, line))
            )
        except (Unreadable, OSError, ValueError):
            return False


def _is_excluded(coverage: Coverage, command: Command) -> bool:
    return bool(coverage.permit(command) or (coverage.rules.readonly and coverage.only_reads(command)))
