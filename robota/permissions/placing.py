"""Working out the `Placement` of a shell line, and what that adds to the verdict."""

from collections.abc import Iterator

from robota.core.access import ShellLine
from robota.core.decisions import Part
from robota.execution.sandbox.backend import MayDrop
from robota.permissions.coverage import Coverage
from robota.permissions.line_judge import LineJudge
from robota.permissions.placement import OUTSIDE, Placement
from robota.shell.git_lines import read_git
from robota.shell.lines import Command
from robota.system.text import one_line


def by_credentials(coverage: Coverage) -> Placement | None:
    """For `auto`, where what `coverage` permits runs outside, with any reading commands around it."""
    commands = _acting(coverage)
    if coverage.line.problem or not (leaving := [each for each in commands if coverage.permit(each)]):
        return None
    if not (staying := [each for each in commands if each not in leaving]):
        return OUTSIDE
    cause = (
        f"`{_short(leaving[0])}` needs your credentials, so the whole line would run outside the sandbox, "
        f"`{_short(staying[0])}` too"
    )
    return Placement(confined=False, mixed=cause)


def inside(coverage: Coverage) -> Placement:
    """In `auto`, any line may use git. What it would destroy for good, it has to spell out and ask for."""
    gits = {command: git for command in _acting(coverage) if (git := read_git(command))}
    losing = tuple((command, git.loses) for command, git in gits.items() if git.loses)
    may_drop = MayDrop(
        any(git.drops_refs for git in gits.values()), sum(git.drops_stashes for git in gits.values())
    )
    return Placement(confined=True, irreversible_commands=losing, may_drop=may_drop)


def objections(access: ShellLine, place: Placement, judge: LineJudge) -> Iterator[Part]:
    """What the place of a line adds to the verdict on its commands."""
    rules = judge.rules
    if access.outside and not judge.exact:
        yield rules.at_best_ask(judge.subject, ShellLine, "it would run outside the sandbox")
    if place.mixed and not judge.exact:
        yield rules.at_best_ask(judge.subject, ShellLine, place.mixed)
    for command, cause in place.irreversible_commands if judge.sandboxed and not judge.blanket else ():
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


def _short(command: Command) -> str:
    return one_line(command.subject, 60)
