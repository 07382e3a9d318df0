"""Guarding tracked hooks, and tracked scripts that git's configuration names.

They cannot be read-only, or git could not check out a branch on which they differ. So afterwards each must
hold what it held before, or what a commit had that was there before.
"""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from robota.execution.changes import writers
from robota.execution.changes.contents import content_id
from robota.execution.sandbox.git_copy.folder import Content, Folder
from robota.execution.sandbox.git_copy.plumbing import GitDirectory
from robota.system.paths import data_dir, shorten


class ProgramGuard:
    def __init__(
        self, tree: Path, directory: GitDirectory, paths: Collection[Path], mounted: Collection[Path]
    ) -> None:
        """`mounted` lie within `paths`, and need no guard. Call `remember` unless the tree is new."""
        self._files, self._directory = Folder(tree), directory
        self._names = [str(path.relative_to(tree)) for path in paths]
        self._mounted = {str(path.relative_to(tree)) for path in mounted if tree in path.parents}
        self._before: dict[str, Content] = {}
        self._tips: Sequence[str] = ["HEAD"]
        self._since = time.time_ns()

    def remember(self, tips: Sequence[str]) -> None:
        self._before, self._tips, self._since = self._read(), tips, time.time_ns()

    def check(self) -> list[str]:
        """Put back what a command changed by other means than a checkout, and say so."""
        now, notices = self._read(), []
        for name in sorted({*self._before, *now}):
            old, new = self._before.get(name), now.get(name)
            if (old and old[:2]) != (new and new[:2]) and not self._is_accepted(name, new):
                notices.append(self._put_back(name, old, new))
        self.remember(self._tips)
        return notices

    def _read(self) -> dict[str, Content]:
        names = []
        for name in self._names:
            parents = [str(parent) for parent in Path(name).parents][:-1]
            names += [it for it in (name, *parents) if self._files.stamp(it)]  # a parent, if it is a link
            names += self._files.stamps(f"{name}/", lambda folder: folder not in self._mounted)
        return {name: content for name in names if (content := self._files.read(name))}

    def _is_accepted(self, name: str, new: Content | None) -> bool:
        path, git = str(self._files.path / name), self._directory
        if writes := writers.writes_during(self._since).get(path):  # Edit and Write have passed the gate
            before = content_id(old.data) if (old := self._before.get(name)) else None
            if writers.after_writes(before, writes, self._since) == (new and content_id(new.data)):
                return True
        with suppress(OSError):
            if not new:
                return not git.present([f"HEAD:{name}"])
            id = git.run("hash-object", "--no-filters", "--stdin", stdin=new.data).strip()
            options = ("--format=", "--raw", "--no-abbrev", "--root", "-m", "--no-show-signature")
            return bool(self._tips) and id in git.run("log", *options, *self._tips, "--", name)
        return False

    def _put_back(self, name: str, old: Content | None, new: Content | None) -> str:
        path = shorten(self._files.path / name)
        told = f"{path} changed during a sandboxed command, and git would run it outside."
        if new:
            # Not beside the hook, where the next `git add -A` would commit it.
            (folder := data_dir() / "displaced" / f"hook-{os.urandom(4).hex()}").mkdir(0o700, parents=True)
            Folder(folder).write(os.path.basename(name), new)
            told += f" That version is now in {shorten(folder)}, and in any commit that has it."
        if not old:
            self._files.remove(name)
            return told
        self._files.write(name, old._replace(written=None))
        return f"{told} The earlier one is back. Only Edit or Write can change it."
