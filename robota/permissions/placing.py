"""Working out the `Placement` of a shell line, and what that adds to the verdict."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from robota.core.access import ShellLine
from robota.core.decisions import Part, Verdict
from robota.permissions.coverage import Coverage
from robota.permissions.line_judge import LineJudge
from robota.permissions.placement import ONLY_GIT, OUTSIDE, Placement
from robota.shell.git_lines import GitCommand, read_git
from robota.shell.lines import Command
from robota.shell.operands import targets
from robota.system.text import one_line

_SPLIT = "Split it into separate calls"


def by_credentials(coverage: Coverage) -> Placement | None:
    """For `auto`, where what `coverage` permits runs outside, with any reading commands around it."""
    commands = _acting(coverage)
    if coverage.line.problem or not (leaving := [each for each in commands if coverage.permit(each)]):
        return None
    if not (staying := [each for each in commands if each not in leaving]):
        return OUTSIDE
    cause = f"`{_short(leaving[0])}` runs outside the sandbox and `{_short(staying[0])}` inside. {_SPLIT}"
    return Placement(confined=True, mixed=cause)


def inside(coverage: Coverage) -> Placement:
    """In `auto`, git's data is writable only for a line of nothing but git and reading commands."""
    line, acting = coverage.line, _acting(coverage)
    gits = {command: git for command in acting if (git := read_git(command))}
    losing = tuple((command, git.loses) for command, git in gits.items() if git.loses)
    everyday = {
        command: git
        for command, git in gits.items()
        if git.is_everyday and all(map(coverage.files.inside, git.places))
    }
    writers = {command: git for command, git in everyday.items() if git.writes}
    read_only = Placement(confined=True, git_limit=_git_limit(gits), losing=losing)
    if not writers or line.problem:
        return read_only
    others = [_short(command) for command in acting if command not in everyday]
    others += [t.subject for command in line.commands for t in targets(command, line) if "Write" in t.tools]
    if not others:
        places = frozenset(place for git in writers.values() for place in git.places)
        return Placement(True, places, git_limit="", tracking=_tracking([*everyday.values()]), losing=losing)
    if _may_make_a_repository([*gits.values()], [*writers.values()]):
        return read_only
    cause = (
        f"`{_short(next(iter(writers)))}` writes to .git, which the sandbox allows only in a line of nothing "
        f"but everyday git and reading commands, and `{others[0]}` is neither. {_SPLIT}"
    )
    return replace(read_only, mixed=cause)


def objections(access: ShellLine, place: Placement, judge: LineJudge) -> Iterator[Part]:
    """What the place of a line adds to the verdict on its commands."""
    rules = judge.rules
    if access.outside and not judge.exact:
        yield rules.at_best_ask(judge.subject, ShellLine, "it would run outside the sandbox")
    if place.mixed:
        yield Part(judge.subject, Verdict.DENY, place.mixed)
    for command, cause in place.losing if judge.sandboxed and not judge.blanket else ():
        if not judge.coverage.permit(command):
            yield rules.at_best_ask(command.subject, ShellLine, cause)


def _acting(coverage: Coverage) -> list[Command]:
    """The commands that do more than read or print."""

    def prints(command: Command) -> bool:
        is_echo = bool(command.words) and command.words[0].text == "echo"
        return is_echo and not (command.assignments or command.hides)

    return [
        command
        for command in coverage.line.commands
        if not (coverage.is_free(command) or prints(command) or coverage.only_reads(command, anywhere=True))
    ]


def _git_limit(gits: Mapping[Command, GitCommand]) -> str:
    for command, git in gits.items():
        if git.writes and not git.is_known:
            return (
                f"`{_short(command)}` has a computed word, or an option or setting that could run a program. "
                "Spell it out plainly"
            )
    if odd := [command for command, git in gits.items() if not git.is_everyday]:
        return f"`{_short(odd[0])}` is not among the everyday git commands, which alone may write there"
    return ONLY_GIT


def _tracking(gits: list[GitCommand]) -> frozenset[str]:
    """Empty also if one of them could write the configuration as it would any other file."""
    if any(git.tracks_branches for git in gits) and not any(git.writes_named_files for git in gits):
        return frozenset(git.verb for git in gits)
    return frozenset()


def _may_make_a_repository(gits: list[GitCommand], writers: list[GitCommand]) -> bool:
    """A repository that the line itself makes is writable like any other directory."""
    places = (place for git in writers for place in git.places)
    return any(git.verb in ("init", "clone") for git in gits) or not any(map(os.path.isdir, places))


def _short(command: Command) -> str:
    return one_line(command.subject, 60)
