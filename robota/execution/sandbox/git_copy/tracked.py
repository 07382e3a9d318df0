"""Which paths git may have to rewrite in a checkout. A read-only mount on one would stop it half-way."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from robota.execution.sandbox.git_copy import names
from robota.execution.sandbox.git_copy.folder import Folder
from robota.execution.sandbox.git_copy.plumbing import GitDirectory

_MOST_TIPS = 100
_MOST_QUESTIONS = 20_000


class TrackedPaths:
    """Of one working tree. Git is asked again only when the repository or the question has changed."""

    def __init__(self, tree: Path, directory: GitDirectory) -> None:
        self._tree, self._directory = tree, directory
        self.tips: list[str] = []  # of the branches, at the last look
        self._asked: object = None
        self._found: set[Path] = set()
        self._in_commit: dict[str, bool] = {}  # by COMMIT:PATH

    def among(self, paths: Collection[Path]) -> set[Path]:
        """Those that are, or hold, a file of the index or of a branch."""
        top = os.path.join(self._tree, "")  # as text, since this runs before every command
        inside = {name[len(top) :]: path for path in paths if (name := str(path)).startswith(top)}
        inside = {name: path for name, path in inside.items() if ".git" not in name.split("/")}
        if inside and (asked := (inside, names.glance(Folder(self._directory.common)))) != self._asked:
            self._asked, self._found = asked, set()
            with suppress(OSError):  # a damaged index must not stop every command
                found = self._in_index(inside.keys())
                self._found = {inside[name] for name in found | self._in_branches(inside.keys() - found)}
        return self._found if inside else set()

    def _in_index(self, wanted: Collection[str]) -> set[str]:
        found = set()
        for name in self._directory.run("ls-files", "-z", "--", *wanted).split("\0"):
            while name and name not in found:
                found.add(name)
                name = name.rpartition("/")[0]
        return found.intersection(wanted)

    def _in_branches(self, wanted: Collection[str]) -> set[str]:
        options = (f"--count={_MOST_TIPS}", "--sort=-committerdate", "--format=%(objectname)")
        self.tips = self._directory.run("for-each-ref", *options, "refs/heads", "refs/remotes").split()
        questions = [f"{tip}:{name}" for tip in self.tips for name in wanted][:_MOST_QUESTIONS]
        present = self._directory.present(new := [it for it in questions if it not in self._in_commit])
        self._in_commit |= {question: question in present for question in new}
        return {question.partition(":")[2] for question in questions if self._in_commit[question]}
