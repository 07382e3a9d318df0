"""Restricted files that a command may reach through a folder, and that could not be put back afterwards."""

import os
from collections.abc import Iterator

from robota.core.access import ReadPath
from robota.execution.changes.limits import MAX_DATA_BYTES, MAX_FILES
from robota.permissions.path_judge import INSTALLED, MAX_ENTRIES, Files
from robota.permissions.path_patterns import PathPattern, below, fold
from robota.permissions.rules import Rule
from robota.permissions.ruleset import RuleSet
from robota.shell.syntax import Unreadable


def lasting_harm(files: Files, rules: RuleSet, folder: str, *, moves: bool) -> str:
    """A cause for asking before a command changes things in `folder`, or `moves` them away. Empty if none."""
    folder = os.path.realpath(folder)
    is_outside = below(folder, files.root) is None
    patterns = [pair for pair in rules.path_restrictions if pair[1].may_match_below(fold(folder).rstrip("/"))]
    for rule, pattern in patterns if is_outside else ():
        if not pattern.floats:  # a file that does not exist yet may be created
            return (
                f"could change what {rule.describe()} covers outside the project, where nothing is put back"
            )
    total = 0
    for count, (path, size, rule) in enumerate(_restricted_files(folder, patterns)):
        total += size
        what = f"{files.show(path)}, which matches {rule.describe()}"
        if moves and rule.governs is ReadPath:
            return f"could move {what}, to where it can be read"
        if is_outside:
            return f"could change {what}, outside the project, where nothing is put back"
        if total > MAX_DATA_BYTES or count >= MAX_FILES:
            return f"could change {what}, and there is too much to put back"
    return ""


def _restricted_files(
    start: str, patterns: list[tuple[Rule, PathPattern]]
) -> Iterator[tuple[str, int, Rule]]:
    entries, passed_over = 0, (*INSTALLED, ".git")
    for folder, folders, names in (
        os.walk(start) if patterns and os.path.basename(start) not in passed_over else ()
    ):
        if (entries := entries + len(folders) + len(names)) > MAX_ENTRIES:
            raise Unreadable("reaches too many files")
        folders[:] = [
            name
            for name in folders
            if name not in passed_over
            and any(it.may_match_below(fold(f"{folder}/{name}")) for _, it in patterns)
        ]
        for path in (os.path.join(folder, name) for name in names):
            rule = next((rule for rule, pattern in patterns if pattern.matches(fold(path))), None)
            if rule and os.path.lexists(path):
                yield path, os.lstat(path).st_size, rule
