"""A private twin of an untracked folder of hooks in the working tree, such as Husky's `.husky/_`."""

import hashlib
import os
from pathlib import Path

from robota.execution.sandbox.git_copy.folder import Folder
from robota.execution.sandbox.git_copy.slot import store_of
from robota.system.paths import shorten


class HooksFolder:
    def __init__(self, common: Path, tree: Path, hooks: Path) -> None:
        """The worktrees of a repository share it. A hook that the user installs later replaces its twin."""
        key = hashlib.sha256(os.fsencode(os.path.relpath(hooks, tree))).hexdigest()[:16]
        self._real, self.twin = Folder(hooks), Folder(store_of(common) / f"hooks-{key}")
        self.twin.path.mkdir(parents=True, exist_ok=True)
        self._stamps = self.twin.stamps()
        for name, stamp in self._real.stamps().items():
            if stamp > self._stamps.get(name, "") and (content := self._real.read(name)):
                self._stamps[name] = self.twin.write(name, content)

    def report(self) -> list[str]:
        changed = (name for name, stamp in self.twin.stamps().items() if stamp != self._stamps.get(name))
        if any(self.twin.data(name) != self._real.data(name) for name in changed):
            return [f"The hooks that were installed in {shorten(self._real.path)} run in the sandbox only."]
        return []
