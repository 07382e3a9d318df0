"""Searching one folder for certain files after every command, without a look at each of its subfolders."""

import os
from collections.abc import Callable
from contextlib import suppress

from robota.system.journal import Journal
from robota.system.scanning import Entries, Picked, Scanner

_WORTH_A_JOURNAL = range(100, 20_000)  # folders. The user's other programs need watches too


class FolderSearch:
    def __init__(
        self, root: str, pick: Callable[[str, Entries], Picked], matters: Callable[[str], bool]
    ) -> None:
        """`matters` says whether `pick` would find a file of this path."""
        self._root, self._pick, self._matters = os.path.join(root, ""), pick, matters
        self._scanner = Scanner(self._pick_and_watch)
        self._folders: set[str] = set()
        self._found: list[str] = []
        self._journal: Journal | None = None
        self._tried = False

    def find(self) -> list[str]:
        if self._journal and self._journal.complete:
            touched = self._journal.take()
            if touched is not None and not any(self._matters(self._root + path) for path in touched):
                return self._found
        elif not self._tried and len(self._folders) in _WORTH_A_JOURNAL:
            self._start_journal()
        self._found = list(self._scanner.scan([self._root.rstrip("/") or "/"]))
        return self._found

    def close(self) -> None:
        if self._journal:
            self._journal.close()
        self._journal = None

    def _start_journal(self) -> None:
        self._tried = True
        with suppress(OSError):
            self._journal = Journal(self._root)
        for folder in self._folders:
            self._watch(folder)

    def _pick_and_watch(self, folder: str, entries: Entries) -> Picked:
        self._folders.add(folder)
        self._watch(folder)
        return self._pick(folder, entries)

    def _watch(self, folder: str) -> None:
        if self._journal:
            self._journal.watch(os.path.join(folder, "").removeprefix(self._root))
