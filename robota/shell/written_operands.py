"""Which of the paths that it names a well-known program writes.

This spares a run that would be put back. It need not be complete, as what a command changed is checked too.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from robota.shell.options import Arguments, parse_loosely

_REMOVES = {"rm", "rmdir", "unlink", "shred", "trash", "rimraf"}
_WRITES = {"tee", "truncate", "touch", "mkdir", "sponge"}
_SETS_ATTRIBUTES = {"chmod", "chown", "chgrp", "chattr", "chflags", "setfacl"}
_COMPRESSES = {"gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz"}
_ARCHIVES_AND_REMOVES = {"zip": "-m --move", "tar": "--remove-files"}
# For each copier, the flags that take a value.
_COPIES = dict.fromkeys(("cp", "mv", "ln"), "-tS --target-directory") | {
    "install": "-tSmog --target-directory",
    "rsync": "-efT --exclude --include --filter --exclude-from --files-from",
    "scp": "-PiFoJlc",
    "ditto": "",
}
_COPY_FLAGS = "--no-target-directory --parents --relative --remove-source-files"
# Editors and formatters rewrite the files that they name: always, or with one of these arguments.
_IN_PLACE = {
    **dict.fromkeys(("ed", "ex", "vi", "vim", "nvim", "patch", "sd", "rename", "dos2unix", "unix2dos"), ""),
    **dict.fromkeys(("black", "isort", "rustfmt", "strip"), ""),
    **dict.fromkeys(("sed", "gsed", "yq", "clang-format", "autopep8", "yapf"), r"-[a-zA-Z]*[iI].*|--i.*"),
    **dict.fromkeys(("perl", "ruby"), r"-(?![MmIre])\w*i.*"),
    **dict.fromkeys(("awk", "gawk"), r"(-i|--include=)?inplace(\.awk)?"),
    **dict.fromkeys(("gofmt", "goimports", "shfmt", "prettier"), "-w"),
    "ruff": "format",
}
_GIT_VALUED = {"checkout": "-bB --orphan", "restore": "-s --source"}
_ANY_IN_PLACE = {"--in-place", "--inplace", "--write", "--fix"}
_OUTPUT_FLAGS = {"sort": "-o", "shuf": "-o", "iconv": "-o", "curl": "-o", "wget": "-O", "patch": "-o"}


@dataclass(frozen=True, slots=True)
class Written:
    action: Literal["Write", "Remove"]
    name: str  # from where the command runs
    deep: bool = False  # it reaches everything below a directory
    source: str = ""  # what is copied there
    moves: bool = False  # its content goes elsewhere


def written(program: str, arguments: list[str], place: str) -> Iterator[Written]:
    if program == "git" and arguments:
        yield from _git(arguments[0], arguments[1:], place)
    elif program in _COPIES:
        yield from _copies(program, parse_loosely(arguments, _COPIES[program], _COPY_FLAGS), place)
    else:
        yield from _operands(program, arguments, place)
    valued = f"--output --output-document {_OUTPUT_FLAGS.get(program, '')}"
    outputs = parse_loosely(arguments, valued).values(valued)
    outputs += [word.removeprefix("of=") for word in arguments if word.startswith("of=")]
    yield from (Written("Write", os.path.expanduser(name)) for name in outputs if name)


def _operands(program: str, arguments: list[str], place: str) -> Iterator[Written]:
    given = parse_loosely(arguments, plain="--recursive")
    names = [name for name in given.operands if name not in ("", "-")]
    if program in _REMOVES:
        yield from (Written("Remove", name, deep=True) for name in names)
    elif program in _WRITES or program in _SETS_ATTRIBUTES:
        deep = program in _SETS_ATTRIBUTES and given.has("-R --recursive")
        yield from (Written("Write", name, deep) for name in names)
    elif program in _COMPRESSES and not given.has("-cklt --stdout --keep --list --test"):
        names += [re.sub(r"\.(gz|bz2|xz)$", "", name) for name in names]  # what unpacking makes
        deep = given.has("-r --recursive")
        yield from (Written("Write", name, deep, moves=True) for name in dict.fromkeys(names))
    elif program in _ARCHIVES_AND_REMOVES and given.has(_ARCHIVES_AND_REMOVES[program]):
        yield from (Written("Remove", name, deep=True, moves=True) for name in names)
    elif program == "uniq":
        yield from (Written("Write", name) for name in parse_loosely(arguments, "-fsw").operands[1:])
    elif _edits_in_place(program, arguments):
        yield from _files(names, place)


def _edits_in_place(program: str, arguments: list[str]) -> bool:
    if "--check" in arguments or "--dry-run" in arguments:
        return False
    if (sign := _IN_PLACE.get(program)) == "":
        return True
    return any(word in _ANY_IN_PLACE or (sign and re.fullmatch(sign, word)) for word in arguments)


def _files(names: list[str], place: str) -> Iterator[Written]:
    """Operands that are not all files: the others are scripts or revisions. `$` may be a computed name."""
    for name in names:
        if name.startswith("$") or os.path.lexists(os.path.join(place, name)):
            yield Written("Write", name)


def _git(verb: str, arguments: list[str], place: str) -> Iterator[Written]:
    given = parse_loosely(arguments, _GIT_VALUED.get(verb, ""))
    if verb == "mv":
        yield from _copies(verb, given, place)
    elif verb == "rm" and not given.has("--cached"):
        yield from (Written("Remove", name) for name in given.operands)
    elif verb in ("checkout", "checkout-index", "merge-file") or (
        verb == "restore" and _restores_files(given)
    ):
        # What becomes of a directory is for git's index to say.
        names = [name for name in given.operands if not os.path.isdir(os.path.join(place, name))]
        yield from _files(names, place)


def _restores_files(given: Arguments) -> bool:
    """Whether `git restore` goes beyond the index."""
    return given.has("-W --worktree") or not given.has("-S --staged")


def _copies(program: str, given: Arguments, place: str) -> Iterator[Written]:
    sources, rsync = given.operands, program == "rsync"
    if not sources or (rsync and given.has("-n --dry-run")):
        return
    if into := [] if rsync else given.values("-t --target-directory"):
        destination = into[-1]
    else:
        sources, destination = (sources[:-1], sources[-1]) if len(sources) > 1 else (sources, ".")
    yield Written("Write", destination)
    for source in sources:
        for target in _landing_places(program, given, source, destination, place):
            yield Written("Write", target, source=source)
        if program == "mv" or given.has("--remove-source-files"):
            yield Written("Remove", source, deep=True, moves=True)
        elif program == "ln":  # the file could be written through its second name, later in the line
            yield Written("Write", source)


def _landing_places(program: str, given: Arguments, source: str, destination: str, place: str) -> list[str]:
    rsync = program == "rsync"
    if given.has("-R --relative" if rsync else "--parents"):
        return [os.path.join(destination, source.lstrip("/"))]
    inside = os.path.join(destination, os.path.basename(source.rstrip("/")))
    merges = source.endswith("/") if rsync else given.has("-T --no-target-directory")
    if merges or program == "ditto":
        return [destination]
    if os.path.isdir(os.path.join(place, destination)):
        # On macOS, `cp -R a/ b` copies what is in a.
        return [inside, destination] if program == "cp" and source.endswith("/") else [inside]
    return [destination, inside]  # an earlier command of the line may make the directory
