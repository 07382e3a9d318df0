"""Where a search looks: a directory or one file, and a filter on names."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, islice
from pathlib import Path

from robota.core.errors import ToolError
from robota.system.encoding import shown
from robota.tools.base import Workspace
from robota.tools.files.opening import explained, label, open_regular
from robota.tools.search.excludes import global_excludes
from robota.tools.search.globs import Matcher, matcher, meanings
from robota.tools.search.walk import Tree, is_ignored, walk

SURVEYED_ENTRIES = 2_000


@dataclass(frozen=True, slots=True)
class Filter:
    globs: Sequence[str] = ()  # free of braces; none means every file
    required: Sequence[Matcher] = ()
    unwanted: Matcher | None = None

    def select(self, names: Iterable[str]) -> Iterator[str]:
        for matches in self.required:
            names = filter(matches, names)
        return filterfalse(self.unwanted, names) if self.unwanted else iter(names)


def name_filter(globs: Iterable[str], *, anchored: bool = False, kinds: Sequence[str] = ()) -> Filter:
    """A file must fit one of `globs` and one of `kinds`, where there are any, and no glob after a `!`."""
    wanted: list[str] = []
    unwanted: list[str] = []
    for glob in globs:
        try:
            choices = meanings(glob.removeprefix("!"))
        except ValueError as error:
            raise ToolError(
                f"The glob {glob!r} is malformed: {error}.", "Escape a literal one with \\."
            ) from None
        if any(choice.startswith(("/", "~/")) or ".." in choice.split("/") for choice in choices):
            raise ToolError(
                f"The glob {glob!r} leaves the directory searched.", "Give the directory as path."
            )
        if glob.startswith("!"):
            unwanted += choices + [f"{'' if '/' in one[:-1] else '**/'}{one}/**" for one in choices]
        else:
            wanted += [f"{choice}**" if choice.endswith("/") else choice for choice in choices]
    required = [matcher(wanted, anchored=anchored)] if wanted else []
    required += [matcher(kinds)] if kinds else []
    return Filter(kinds or wanted, required, matcher(unwanted) if unwanted else None)


@dataclass(frozen=True, slots=True)
class Survey:
    """What the first entries of a tree show, by their names alone."""

    ignored: list[str]
    denied: bool  # a permission rule hides one of the files
    complete: bool  # the tree has no further entries


@dataclass(frozen=True, slots=True)
class Scope:
    workspace: Workspace
    directory: Path  # as the gate judged it
    tree: Tree
    filter: Filter
    file: str | None = None  # the one file in the directory that was named

    def allows(self, name: str) -> bool:
        return self.workspace.may_read(self.directory / name)

    def label(self, name: str) -> str:
        return shown(label(self.directory / name, self.workspace)).replace("\n", "␊")

    def survey(self, *, judging: bool) -> Survey:
        if self.file:
            return Survey([], denied=False, complete=True)
        found = list(islice(walk(self.tree), SURVEYED_ENTRIES + 1))
        files = self.filter.select(name for kind, name in found if kind == "file")
        ignored = (name for kind, name in found if kind == "ignored" and self.allows(name))
        denied = judging and not all(map(self.allows, files))
        return Survey(list(islice(ignored, 9)), denied, len(found) <= SURVEYED_ENTRIES)


def open_scope(path: Path, names: Filter, workspace: Workspace) -> Scope:
    name = label(path, workspace)
    real = Path(os.path.realpath(path))
    if ".git" in real.parts:
        raise ToolError(
            f"{name} is git's own data, which is never searched.", "Use Read, or git through Bash."
        )
    with explained(path, workspace):
        if not os.path.isdir(path):
            if not workspace.may_read(path):
                raise ToolError(f"Permission denied: a rule forbids reading {name}.")
            open_regular(path, name).close()
            return Scope(workspace, path.parent, Tree(os.path.realpath(path.parent)), names, path.name)
        os.scandir(path).close()
    tree = Tree(str(real), global_excludes=global_excludes(real))
    # An ignored directory that is asked for by name is searched in full.
    if path != workspace.root and is_ignored(tree):
        tree = replace(tree, ignoring=False)
    return Scope(workspace, path, tree, names)
