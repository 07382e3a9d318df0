"""Finding the files that hold secrets, and reading each again when it has changed."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ahocorasick_rs import AhoCorasick

from robota.masking import contents, places
from robota.masking.folders import FolderSearch
from robota.masking.places import Reader
from robota.masking.values import Secret, named
from robota.settings.reading import read_start
from robota.system.scanning import Entries, Picked, Scanner, is_settled
from robota.system.text import decode

MAX_FILE_BYTES = 1_000_000
MAX_PRIVATE_BYTES = 1_000_000  # of all files that count line by line, the smallest first
MAX_ENTRIES = 300_000
_MAX_COMPARED_BYTES = 100_000_000
_TOO_MUCH = (
    f"The files that Read rules deny, or secrets.files lists, hold over {MAX_PRIVATE_BYTES // 10**6} MB. "
    "If a program prints one of the largest, that is not masked."
)

Matches = Callable[[str], bool]


@dataclass(frozen=True, slots=True)
class Whereabouts:
    """Where the settings say to look."""

    workspace: Sequence[str]
    elsewhere: Sequence[str]  # more files and folders
    own: Sequence[str]  # robota's credentials, as files and folders
    is_private: Matches  # denied to Read, or listed in `secrets.files`
    is_revealed: Matches
    has_patterns: bool  # or neither of those holds for any path


class SecretFiles:
    def __init__(self, where: Whereabouts, began: int, warn: Callable[[str], None]) -> None:
        """A file that was changed after `began` may be the agent's copy of a private one."""
        self._where, self._began, self._warn = where, began, warn
        self._starts = [*where.own, str(Path.home() / ".ssh"), *where.workspace, *where.elsewhere]
        self._searches = [FolderSearch(start, self._pick, self._matters) for start in self._starts]
        self._own = tuple(f"{place}/" for place in where.own)
        self._at_home = places.at_home()
        self._watched: dict[str, None] = {}  # those that are looked at between searches too
        self._folder_sizes: dict[str, int] = {}
        self._entries = 0
        self._versions: dict[str, tuple[int, ...]] = {}
        self._texts: dict[str, int] = {}  # their hashes
        self._private_sizes: dict[str, int] = {}
        self._private_bytes = 0
        self._first_size = cache(_size)
        self._words: dict[str, set[str]] = {}  # by file, the values that count only beside their names
        self._placeholders: set[str] = set()
        self.revealed: dict[str, str] = {}  # the text of each file that `secrets.reveal` lists

    def search(self) -> Iterator[Secret]:
        """The secrets of the files that are new or have changed."""
        found = list(filter(os.path.isfile, (*self._at_home, *self._starts)))
        found += [path for search in self._searches for path in search.find()]
        # Samples come first, since they say which values of the others are placeholders.
        found.sort(key=lambda path: (not places.is_sample(path), self._first_size(path)))
        self._watched |= dict.fromkeys(filter(places.reader_for, found))
        return self._news(dict.fromkeys([*found, *self._watched]))

    def close(self) -> None:
        for search in self._searches:
            search.close()

    def check(self) -> Iterator[Secret]:
        """As `search`, but only of files such as `.env` that are known by now."""
        return self._news(self._watched)

    def consider(self, path: str) -> None:
        """A file that a tool has touched, in the project or not."""
        if places.reader_for(path) or self._is_listed(path):
            self._watched[path] = None

    def _news(self, paths: Iterable[str]) -> Iterator[Secret]:
        for path in paths:
            if (size := self._new_size(path)) is None:
                continue
            is_revealed, is_sample = self._where.is_revealed(path), places.is_sample(path)
            read = None if is_revealed or is_sample else self._reader(path, size)
            if not (read or is_revealed or is_sample) or (text := self._new_text(path)) is None:
                continue
            if read:
                yield from self._secrets_in(path, text, read)
            elif is_revealed:
                self.revealed[path] = text
            else:
                self._placeholders |= contents.placeholders(text)

    def _secrets_in(self, path: str, text: str, read: Reader) -> list[Secret]:
        found = list(read(path, text))
        words = {secret.text for secret in found if secret.before}
        # A plain word stays a secret when its variable is given a harmless name.
        if gone := self._words.setdefault(path, set()) - words:
            found += [it for pair in contents.assignments(text) if pair[1] in gone for it in named(*pair)]
        self._words[path] |= words
        return [secret for secret in found if secret.text not in self._placeholders]

    def is_for_secrets(self, path: str) -> bool:
        return places.reader_for(path) in (contents.in_credentials, contents.in_key_file)

    def public(self, texts: set[str]) -> set[str]:
        """Those that an ordinary file of the project held before the agent began."""
        needles, room = list(texts), _MAX_COMPARED_BYTES
        search, found = AhoCorasick(needles), set[str]()
        for path in Scanner(self._pick_ordinary).scan(self._where.workspace):
            try:
                status = os.stat(path)
                if status.st_ctime_ns < self._began and status.st_size <= MAX_FILE_BYTES:
                    room -= status.st_size
                    text = read_start(Path(path), MAX_FILE_BYTES).decode(errors="replace")
                    found |= {needles[hit[0]] for hit in search.find_matches_as_indexes(text, True)}
            except OSError:
                continue
            if room < 0:
                break
        return found

    def _reader(self, path: str, size: int) -> Reader | None:
        usual = places.reader_for(path) or self._at_home.get(path)
        usual = usual or (contents.in_settings if self._is_own(path) else None)
        if not self._is_listed(path):
            return usual
        if (total := self._private_bytes + size - self._private_sizes.get(path, 0)) <= MAX_PRIVATE_BYTES:
            self._private_bytes, self._private_sizes[path] = total, size
            return places.private_reader_for(path)
        self._warn(_TOO_MUCH)
        return usual

    def _new_size(self, path: str) -> int | None:
        """None unless it is a regular file that may have changed since it was last asked about."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        version = (status.st_ino, status.st_ctime_ns, status.st_size)
        if self._versions.get(path) == version or not stat.S_ISREG(status.st_mode):
            return None
        self._versions[path] = version if is_settled(status.st_ctime_ns) else ()
        return status.st_size

    def _new_text(self, path: str) -> str | None:
        try:
            data = read_start(Path(path), MAX_FILE_BYTES + 1)
        except OSError:
            return None  # what robota cannot read, its commands cannot either
        if self._texts.get(path) == hash(data):
            return None
        self._texts[path] = hash(data)
        text = decode(data[:MAX_FILE_BYTES], partial=True, western=True)
        if len(data) > MAX_FILE_BYTES and "\0" not in text:
            self._warn(f"Only the first {MAX_FILE_BYTES // 10**6} MB of {path} is masked.")
        return None if "\0" in text else text

    def _pick(self, folder: str, entries: Entries) -> Picked:
        files = [entry.path for entry in entries if self._matters(entry.path) and not entry.is_dir()]
        self._entries += len(entries) - self._folder_sizes.get(folder, 0)
        if self._entries > MAX_ENTRIES and folder not in self._folder_sizes:
            self._entries -= len(entries)
            self._warn(f"Only {MAX_ENTRIES:,} files are searched for secrets. Name others in secrets.files.")
            return Picked(files, [])
        self._folder_sizes[folder] = len(entries)
        return Picked(files, _folders(entries))

    def _matters(self, path: str) -> bool:
        if places.MAY_MATTER.fullmatch(path, path.rfind("/") + 1) and (
            places.reader_for(path) or places.is_sample(path)
        ):
            return True
        return self._is_own(path) or (self._where.has_patterns and self._is_listed(path))

    def _pick_ordinary(self, folder: str, entries: Entries) -> Picked:
        files = (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
        ordinary = [it for it in files if it not in self._versions or places.is_sample(it)]
        folders = _folders(entries) if folder in self._folder_sizes else []
        return Picked([it for it in ordinary if not it.endswith(".log")], folders)

    def _is_listed(self, path: str) -> bool:
        where = self._where
        is_private = where.is_private(path) and not places.is_bulk(path.removeprefix(where.workspace[0]))
        return is_private or where.is_revealed(path)

    def _is_own(self, path: str) -> bool:
        return f"{path}/".startswith(self._own)


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _folders(entries: Entries) -> list[str]:
    return [
        entry.path
        for entry in entries
        if entry.name not in places.GENERATED_FOLDERS and entry.is_dir(follow_symlinks=False)
    ]
