"""The files that a command names, and which of them it would change."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from robota.shell.expand import expand_braces, expand_tilde
from robota.shell.lines import ANYWHERE, Command, Line
from robota.shell.options import parse_loosely
from robota.shell.readonly import reads
from robota.shell.syntax import Redirect, Word, program_name
from robota.shell.wrappers import split_git
from robota.shell.written_operands import Written, written

_STREAMS = re.compile(r"/dev/(null|stdin|stdout|stderr|fd/[0-2])")
_LISTS = {"ls", "tree", "du", "find", "git ls-files", "git ls-tree", "git status", "git shortlog"}


@dataclass(frozen=True, slots=True)
class Target:
    """A redirection to or from a file."""

    subject: str
    tools: tuple[str, ...]  # the tools whose rules apply to it
    paths: tuple[str, ...]  # absolute
    certain: bool  # there is no other path that it could be


def targets(command: Command, line: Line) -> Iterator[Target]:
    for redirect in command.redirects:
        if not _opens_a_file(redirect, line):
            continue
        words = [expand_tilde(word) for word in expand_braces(redirect.target)[:2]]  # over one is an error
        lost = ANYWHERE in command.places and not all(word.text.startswith("/") for word in words)
        paths = [
            os.path.join(place, name)
            for place in command.places - {ANYWHERE}
            for word in line.variables.filled_in(words, {place})
            for name in line.globber.expand(word, place)
        ]
        tools = {"<": ("Read",), "<&": ("Read",), "<>": ("Read", "Write")}.get(redirect.operator, ("Write",))
        certain = bool(paths) and not lost and not any(word.computed for word in words)
        yield Target(f"{redirect.operator} {redirect.target.raw}", tools, tuple(paths), certain)


def _opens_a_file(redirect: Redirect, line: Line) -> bool:
    word = redirect.target
    if redirect.operator.startswith("<<") or word.text == "/dev/null":
        return False
    if _STREAMS.fullmatch(word.text):  # `< notes.txt > /dev/stdin` opens notes.txt again, for writing
        inputs = (r for command in line.commands for r in command.redirects if r.operator == "<")
        return any(not _STREAMS.fullmatch(r.target.text) for r in inputs)
    if word.raw.startswith(("<(", ">(")) and word.raw.endswith(")") and word.text == "$?":
        return False
    return not (redirect.operator.endswith("&") and re.fullmatch(r"[0-9]+-?|-", word.text))


def expanded(words: Sequence[Word], place: str, line: Line) -> tuple[list[str], str]:
    """The program's words in `place`, less git's global options, and the base of its relative paths."""
    if words[0].text.rpartition("/")[2] == "git":
        options, rest = split_git(words[1:])
        for option in options:
            place = os.path.join(place, option[-1].text) if option[0].text == "-C" else place
        words = (words[0], *rest)
    return [name for word in words for name in line.globber.expand(word, place)], place


def runs(command: Command, line: Line) -> Iterator[tuple[list[str], str]]:
    """Like `expanded`, for each place where it may run, with known values and the program's bare name."""
    for start in command.places - {ANYWHERE} if command.guess else ():
        (program, *arguments), place = expanded(command.guess, start, line)
        yield [program_name(program), *arguments], place


def named(command: Command, line: Line) -> Iterator[tuple[str, str]]:
    """Each path that the command may touch, as ("Read" | "Write" | "Remove", absolute path)."""
    prints = command.program in ("echo", "printf")
    lists_files = any(word.globs and not word.computed for word in command.guess)
    if not command.guess or (prints and not command.captured and not lists_files):
        return
    for start in command.places - {ANYWHERE}:
        words, place = expanded(command.guess, start, line)
        program = program_name(words[0])
        known = None if prints else reads([program, *_less_in_place(program, words[1:])])
        arguments = _less_exclusions(words[1:]) if program in ("tar", "rsync") else words[1:]
        if known and not known.opens and words[0] == program and _keeps_names_to_itself(line):
            names = _listed_folders(command, words, known.paths, place)
        else:
            names = [each for word in (known.paths if known else arguments) for each in _spellings(word)]
        for name in dict.fromkeys([*names, "."] if place != start else names):
            path = os.path.join(place, name)
            if known or os.path.lexists(path) or _looks_like_a_path(name, place):
                yield "Read", path
    yield from ((change.action, os.path.join(place, change.name)) for place, change in changed(command, line))


def changed(command: Command, line: Line) -> Iterator[tuple[str, Written]]:
    """Each change that the command's arguments spell out, with the directory that its names start in."""
    for words, place in runs(command, line):
        if not reads(words):
            found = written(words[0], words[1:], place)
            yield from ((place, change) for change in found if not _STREAMS.fullmatch(change.name))


def swept_folders(command: Command, line: Line) -> Iterator[tuple[str, bool]]:
    """Each folder in which the command may change files that it does not name, and whether it moves them."""
    for (program, *arguments), place in runs(command, line):
        yield from ((folder, False) for folder in _swept_by(program, arguments, place))
    for place, change in changed(command, line):
        path = os.path.join(place, change.name)
        if change.name.startswith("$") and not os.path.lexists(path):  # as after `find` or before `xargs`
            yield from ((folder, change.moves) for folder in _folders_in_line(line))
        elif change.source and os.path.isdir(os.path.join(place, change.source)):
            yield path, False
        elif change.deep and os.path.isdir(path) and not (change.action == "Remove" and os.path.islink(path)):
            yield path, change.moves


def _swept_by(program: str, arguments: list[str], place: str) -> list[str]:
    given, first = (
        parse_loosely(arguments, "" if program == "git" else "-Cd --directory"),
        "".join(arguments[:1]),
    )
    if program == "find" and "-delete" in arguments:
        return _folders_among(arguments, place) or [place]
    unpacks = program.endswith("tar") and (given.has("-x --extract") or re.match(r"[a-zA-Z]*x", first))
    if unpacks or program in ("unzip", "patch"):
        return [os.path.join(place, *given.values("-Cd --directory"))]
    takes_untracked = first == "clean" or (first == "stash" and given.has("-au --all --include-untracked"))
    return [place] if program == "git" and takes_untracked and not given.has("-n --dry-run") else []


def _folders_in_line(line: Line) -> list[str]:
    """Those that its listing commands name, or else run in."""
    listers = (
        run for each in line.commands if each.captured or each.program == "find" for run in runs(each, line)
    )
    return [folder for words, place in listers for folder in _folders_among(words[1:], place) or [place]]


def _folders_among(arguments: list[str], place: str) -> list[str]:
    return [path for name in arguments if name and os.path.isdir(path := os.path.join(place, name))]


def _keeps_names_to_itself(line: Line) -> bool:
    """Whether no command of the line could open a file whose name another prints, as `xargs cat` does."""
    for command in line.commands:
        texts = [word.text for word in command.words]
        computed = any(word.computed for word in (*command.words, *(r.target for r in command.redirects)))
        if computed and (command.program not in ("echo", "printf") or command.captured):
            return False
        if command.stages and texts and not reads(texts):
            return False
    return True


def _listed_folders(command: Command, words: list[str], paths: list[str], place: str) -> list[str]:
    """For a command that opens no file: the folders whose contents it would name."""
    lists = words[0] in _LISTS or " ".join(words[:2]) in _LISTS
    written = {word.text for word in command.guess if not word.globs}
    globbed = [os.path.dirname(name) or "." for name in paths if name not in written]
    return globbed + [name for name in paths if lists and os.path.isdir(os.path.join(place, name))]


def _less_in_place(program: str, arguments: list[str]) -> list[str]:
    """`sed -i` opens the same files as `sed`, whose script is known not to be one of them."""
    return [word for word in arguments if program != "sed" or word not in ("-i", "--in-place")]


def _less_exclusions(arguments: list[str]) -> list[str]:
    pairs = itertools.pairwise(["", *arguments])
    return [word for before, word in pairs if before != "--exclude" and not word.startswith("--exclude=")]


def _looks_like_a_path(name: str, place: str) -> bool:
    """For a word that names no file, so that `Read(*token*)` does not deny a package or a branch."""
    if re.search(r"\s|://", name):
        return False
    parent = os.path.dirname(name)
    return "." in name or (bool(parent) and os.path.isdir(os.path.join(place, parent)))


def _spellings(word: str) -> list[str]:
    """The word, and the path in `--file=p`, `-fp`, `@p` or `HEAD:p`."""
    if len(word) > 4096:
        return []
    names = [word] if not word.startswith("-") else [] if word.startswith("--") else [word[2:]]
    for mark in "=@:":
        if mark in word and " " not in word and ("://" not in word or word.startswith("file:")):
            names.append(os.path.expanduser(word.partition(mark)[2]))
    return [name for name in names if name]
