"""Whether an allow rule covers one command of a line, and what needs no rule."""

import os
import re
from dataclasses import dataclass
from functools import cached_property

from robota.permissions.path_judge import Files
from robota.permissions.rules import Rule
from robota.permissions.ruleset import RuleSet
from robota.permissions.searched_files import opens_restricted
from robota.permissions.shell_patterns import Permit, join, spell
from robota.shell.lines import ANYWHERE, DECLARATIONS, Command, Line
from robota.shell.operands import expanded, targets
from robota.shell.readonly import Reads, is_reader, reads
from robota.shell.syntax import ASSIGNMENT, VARIABLE, Word
from robota.shell.wrappers import Words, is_free_wrapper, split_git

HARMLESS_VARIABLES = frozenset(
    {
        *("CI", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "TERM", "COLUMNS", "LINES", "LANG", "LC_ALL", "TZ"),
        *("NODE_ENV", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "RUST_BACKTRACE", "RUST_LOG"),
        *("CGO_ENABLED", "GOOS", "GOARCH"),
    }
)
_HARMLESS_VALUE = re.compile(r"[\w.,:=+-]*|[A-Z]\w+/[A-Z]\w+")  # no path, but a time zone
_NUMBER = re.compile(r"\$[?$#!]|\$\{([?$#!]|PIPESTATUS\[[\d@*]\])\}")  # expansions that give only digits
_MAX_GIT_OPTIONS = 8
_HARMLESS_GIT = {"--no-pager", "-P", "--no-optional-locks", "--version"}


@dataclass(frozen=True, slots=True)
class View:
    """One way to write a command, for comparison with allow rules."""

    words: Words
    fixed: str  # the start of it that no wildcard stands for
    reason: str = ""  # why that start has to be spelled out


def _harmless(assignment: Word) -> bool:
    name, _, value = assignment.text.partition("=")
    return name in HARMLESS_VARIABLES and bool(_HARMLESS_VALUE.fullmatch(value))


def _printed(command: Command) -> Words:
    """The words, with a digit for each `$?` of an `echo` or `printf` in which nothing else is computed."""
    if command.program not in ("echo", "printf") or re.search(
        r"[$`{]|[<>]\(", _NUMBER.sub("", command.subject)
    ):
        return command.words
    return tuple(Word(word.raw, VARIABLE.sub("0", word.shape)) for word in command.words)


class Coverage:
    def __init__(self, line: Line, rules: RuleSet, files: Files) -> None:
        self.line, self.rules, self.files = line, rules, files
        self._permits: dict[Command, tuple[Rule, Permit] | None] = {}

    def within_reach(self, path: str) -> bool:
        return path != ANYWHERE and (self.files.allow_outside or self.files.inside(path))

    def is_free(self, command: Command) -> bool:
        if command.hides or command.alters or not all(map(_harmless, command.assignments)):
            return False
        if command.moves_to is not None:
            return command.program == "cd" and all(map(self.within_reach, command.moves_to))
        texts = [word.text for word in command.words]
        if texts in ([], ["true"], [":"]):
            return True
        if texts[0] == "export":
            return len(texts) > 1 and all(map(_harmless, command.words[1:]))
        return is_free_wrapper(command.words)

    def views(self, command: Command) -> list[View]:
        """The command as written, and last, without whatever is free in it."""
        assignments = tuple(word for word in command.assignments if not _harmless(word))
        written = self._view(command, command.assignments, command.words)
        words = command.words
        if words and words[0].text == "git":
            options, rest = split_git(words[1:])
            if self._harmless_git_options(command, options):
                words = (words[0], *rest)
        if (assignments, words) == (command.assignments, command.words):
            return [written]
        return [written, self._view(command, assignments, words)]

    def _view(self, command: Command, assignments: Words, words: Words) -> View:
        whole = (*assignments, *words)
        texts = [word.text for word in whole]
        count, reason = 0, ""
        if assignments:
            count, reason = len(assignments), "a wildcard does not cover an assignment"
        if command.program in DECLARATIONS and any(ASSIGNMENT.match(w.text) or w.computed for w in words):
            count, reason = len(whole), "a wildcard does not cover an assignment"
        if command.program == "git":
            options, rest = split_git(words[1:])
            if rest and (rest[0].computed or rest[0].globs):
                count, reason = len(whole), "git's subcommand is computed"
            elif not self._harmless_git_options(command, options):
                count, reason = len(whole) - len(rest), "a wildcard does not cover these options of git"
        fixed = join(texts[:count]) + (" " if 0 < count < len(whole) else "")
        if words and "/" in words[0].text and count <= len(assignments):
            fixed += join([words[0].text.rpartition("/")[0] + "/"])
        return View(whole, fixed, reason)

    def _harmless_git_options(self, command: Command, options: list[Words]) -> bool:
        places = command.places
        if len(options) > _MAX_GIT_OPTIONS:
            return False
        for option in options:
            if option[0].text == "-C" and len(option) == 2 and not (option[1].computed or option[1].globs):
                places = frozenset(place and os.path.join(place, option[1].text) for place in places)
                if not all(map(self.within_reach, places)):
                    return False
            elif option[0].text not in _HARMLESS_GIT:
                return False
        return True

    def permit(self, command: Command) -> tuple[Rule, Permit] | None:
        """The rule with a pattern that covers the command; an exact one if there is one."""
        if command not in self._permits:
            self._permits[command] = self._own_permit(command) or self._wrappers_permit(command)
        return self._permits[command]

    def _own_permit(self, command: Command) -> tuple[Rule, Permit] | None:
        found = [
            (rule, permit)
            for view in (self.views(command) if self.rules.shell.permits else ())
            for texts in [spell(view.words)]
            for key in ({view.words[0].text, ""} if view.words else ())
            for rule, permit in self.rules.shell.permits.get(key, ())
            if permit.covers(view.words, texts, view.fixed) and (permit.exact or not command.hides)
        ]
        return max(found, key=lambda pair: (pair[1].exact, len(pair[1].spelled)), default=None)

    def _wrappers_permit(self, command: Command) -> tuple[Rule, Permit] | None:
        """`Bash(sudo apt *)` covers the `apt` that it spells out, and `Bash(sudo *)` does not."""
        if command.wrapper is None or not command.words or not (found := self.permit(command.wrapper)):
            return None
        view = self.views(command)[0]
        start = max(view.fixed, join([w.text for w in view.words[: len(command.assignments) + 1]]), key=len)
        spelled = f" {start.rstrip()} " in found[1].spelled
        return found if found[1].exact or (spelled and not command.hides) else None

    def only_reads(self, command: Command, anywhere: bool = False) -> bool:
        """Whether the table covers it. With `anywhere`, it does not matter which files it reads."""
        return self.beyond_reading(command, anywhere) is None

    def beyond_reading(self, command: Command, anywhere: bool = False) -> str | None:
        """What in it the table does not cover: None if nothing, and "" if it is no reader to begin with."""
        view = self.views(command)[-1]
        if command.hides or command.alters or view.fixed or not view.words:
            return ""
        if not is_reader([word.text for word in view.words[:2]]):
            return ""
        if ANYWHERE in command.places:
            return "a directory that is known only when the line runs"
        given = _printed(command)
        if any(word.computed for word in given):
            return "a computed argument"
        if not anywhere and command.program in ("echo", "printf") and any(w.globs for w in given):
            return "a glob here"  # it lists files, and the table does not say where
        for start in command.places:
            words, place = expanded(given, start, self.line)
            if (found := reads(words)) is None:
                return "these arguments"
            if words[0] == "git" and self._in_bare_repository(place):
                return "a bare repository"
            if not anywhere and (unseen := self._out_of_sight(command, found, place)):
                return unseen
        return None

    def _in_bare_repository(self, place: str) -> bool:
        """Plain files can make up one, and its configuration can name programs for git to run."""
        place = os.path.realpath(place)
        while place != "/" and not os.path.lexists(os.path.join(place, ".git")):
            if os.path.lexists(os.path.join(place, "HEAD")):
                return True
            place = os.path.dirname(place)
        return False

    def _out_of_sight(self, command: Command, found: Reads, place: str) -> str:
        files, rules = self.files, self.rules
        paths = [os.path.join(place, name) for name in found.paths if name != "/dev/null"]
        for path in (place, *paths):
            if not (
                files.allow_outside or files.inside(path, reading=True) or files.permit(rules, "Read", path)
            ):
                return f"{os.path.realpath(path)}, which is outside the workspace"
        if found.tracked and rules.read_restrictions:
            # Only what follows `--`, or is a file of a revision, is sure to narrow what git shows.
            texts = [word.text for word in command.words]
            narrowed = texts[texts.index("--") + 1 :] if "--" in texts else []
            if found.paths and all(re.fullmatch(r"[^:]+:[^:]+", name) for name in found.paths):
                tops = [os.path.join(files.root, name.partition(":")[2]) for name in found.paths]
                if not any(os.path.isdir(path) or files.restriction(rules, "Read", path) for path in tops):
                    return ""
            exposes = files.tracks_restricted(rules, place, narrowed)
            return "output that could hold a restricted file (name paths after `--`)" if exposes else ""
        exposes = found.recursive and any(self._exposes(command, found, name, place) for name in found.paths)
        return "a search that could reach a restricted or outside file (narrow its path)" if exposes else ""

    def _exposes(self, command: Command, found: Reads, name: str, place: str) -> bool:
        directory = os.path.join(place, name)
        if not os.path.isdir(directory):
            return False
        if found.follows_links or not self.rules.read_restrictions or not self._changes_nothing:
            return self.files.exposes(self.rules, directory, found.follows_links)
        patterns = [pattern for _, pattern in self.rules.read_restrictions]
        return opens_restricted(command.program, found, name, place, patterns, self.line.environment)

    @cached_property
    def _changes_nothing(self) -> bool:
        """Whether the ignore files will still say what they say now, when a search in the line starts."""
        return all(
            (self.is_free(command) or self.only_reads(command, anywhere=True))
            and all(target.tools == ("Read",) for target in targets(command, self.line))
            for command in self.line.commands
        )
