"""AGENTS.md, CLAUDE.md and rules, with their imports: which hold from the start, and which near a file."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path

from robota.context.front_matter import MAKERS, DocumentLoader, Folder, is_inside
from robota.context.rules import Rule, parse_rule
from robota.settings.layers import is_home
from robota.settings.reading import read_start
from robota.settings.resolved import Settings
from robota.system.paths import real, shorten, up_to, user_dir
from robota.system.text import decode

MOST_BYTES = 256_000  # of all files together
_MOST_HOPS = 4
_CODE = re.compile(r"^[ \t]*(`{3,}+|~{3,}+)[\s\S]*?(?:^[ \t]*\1|\Z)|`[^`\n]*`", re.MULTILINE)
_CODE_OR_COMMENT = re.compile(
    rf"{_CODE.pattern}|^ {{0,3}}<!--[\s\S]*?(?:(?P<closed>-->)\n?|\Z)", re.MULTILINE
)
_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |\S)+)")
_OTHER_PEOPLES = ("node_modules", "site-packages")  # a dependency's instructions are not the project's


@dataclass(frozen=True, slots=True)
class ContextFile:
    path: Path
    text: str

    def tagged(self) -> str:
        return f'<instructions path="{self.path}">\n{self.text}\n</instructions>'


class Instructions:
    """`files` hold from the start, weakest first. `near` gives those that hold for one file."""

    def __init__(self, settings: Settings, may_read: Callable[[Path], bool]) -> None:
        self._settings, self._may_read = settings, may_read
        self._room = MOST_BYTES
        self._seen: set[Path] = set()
        self._texts: set[str] = set()
        self._loader = DocumentLoader("rule", settings, may_read)
        self.notices = self._loader.notices
        rules = self._rules(self._loader.folders())
        self._with_paths = [pair for pair in rules if pair[0].covers]
        # The nearest files are read first, so that it is the most distant ones that run out of room.
        groups = [self._directory(folder) for folder in _directories(settings.cwd)]
        groups.append(self._take_rules(pair for pair in rules if not pair[0].covers))
        own = [
            user_dir() / "AGENTS.md",
            *([Path.home() / ".claude/CLAUDE.md"] if settings.claude_code else []),
        ]
        groups += [list(self._load(path, _beside(path))) for path in own if os.path.lexists(path)]
        self.files = tuple(file for group in reversed(groups) for file in group)

    def near(self, path: Path) -> list[ContextFile]:
        """Those of the subfolders that `path` lies in, and the rules whose `paths` match it."""
        # Each call starts from what the system prompt holds, whichever files were touched before.
        fresh = copy(self)
        fresh._seen, fresh._texts = set(self._seen), set(self._texts)
        downward = reversed(up_to(self._settings.root, path.parent))
        ours = takewhile(lambda folder: folder.name not in _OTHER_PEOPLES, downward)
        subfolders = [folder for folder in ours if not self._settings.cwd.is_relative_to(folder)]
        files = [file for folder in subfolders for file in fresh._directory(folder)]
        folders = (each.joinpath(maker, "rules") for each in subfolders for maker in MAKERS)
        nested = self._rules(Folder(folder, False) for folder in folders if os.path.lexists(folder))
        rules = (pair for pair in (*self._with_paths, *nested) if not pair[0].covers or pair[0].covers(path))
        return files + fresh._take_rules(rules)

    def _directory(self, folder: Path) -> list[ContextFile]:
        first = "AGENTS.override.md" if os.path.lexists(folder / "AGENTS.override.md") else "AGENTS.md"
        paths = [folder / name for name in (first, "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")]
        above = not folder.is_relative_to(self._settings.root)
        bounds = [*self._settings.workspace, real(user_dir() / "AGENTS.md"), *([folder] if above else [])]
        found: list[ContextFile] = []
        for path in filter(os.path.lexists, paths):
            if path.parent != folder and is_home(folder):
                continue  # ~/.claude is read only with `claudeCode`
            if above and (cause := _foreign(path, folder)):
                self._skip(path, cause)
            else:
                found += self._load(path, bounds)
        return found

    def _rules(self, folders: Iterable[Folder]) -> list[tuple[Rule, Folder]]:
        rules = []
        for folder in folders:
            start = self._settings.root if folder.own else folder.path.parent.parent
            rules += [(rule, folder) for rule in self._loader.load(partial(parse_rule, start), [folder])]
        return rules

    def _take_rules(self, rules: Iterable[tuple[Rule, Folder]]) -> list[ContextFile]:
        found: list[ContextFile] = []
        for rule, folder in rules:
            if real(rule.path) not in self._seen:
                bounds = _beside(folder.path) if folder.own else self._settings.workspace
                found += self._take(rule.path, self._fit(rule.path, rule.text.encode()), bounds)
        return found

    def _load(self, path: Path, bounds: Sequence[Path], hops: int = 0) -> Iterator[ContextFile]:
        if real(path) not in self._seen:
            yield from self._take(path, self._read(path, bounds), bounds, hops)

    def _take(self, path: Path, text: str, bounds: Sequence[Path], hops: int = 0) -> Iterator[ContextFile]:
        if text and text not in self._texts:
            self._texts.add(text)
            yield ContextFile(path, text)
        for imported in _imports(text, real(path).parent):
            if hops < _MOST_HOPS:
                yield from self._load(imported, bounds, hops + 1)
            elif real(imported) not in self._seen:
                self._skip(imported, f"imports go only {_MOST_HOPS} deep")

    def _read(self, path: Path, bounds: Sequence[Path]) -> str:
        if not is_inside(path, bounds):
            return self._skip(path, "it leads outside the workspace (see --add-dir)")
        if not (self._may_read(path) and self._may_read(real(path))):
            return self._skip(path, "a rule forbids reading it")
        try:
            return self._fit(path, read_start(path, self._room + 1))
        except OSError as error:
            return self._skip(path, str(error.strerror))

    def _fit(self, path: Path, data: bytes) -> str:
        """As much of the file as there is room for, as text."""
        self._seen.add(real(path))
        cut = len(data) > self._room
        if cut:
            data = data[: (data.rfind(b"\n", 0, self._room + 1) + 1) or self._room]
        text = decode(data, partial=cut).strip()
        if "\0" in text:
            return self._skip(path, "it is not text")
        if text in self._texts:
            return text
        self._room = max(0, self._room - len(data))
        if not path.name.startswith("AGENTS"):  # in Claude Code's files, HTML comments are for people only
            text = _CODE_OR_COMMENT.sub(lambda found: "" if found["closed"] else found[0], text).strip()
        if cut:
            self.notices.append(
                f"Only the first {len(data):,} bytes of {shorten(path, self._settings.cwd)} are sent: "
                f"instruction files may hold {MOST_BYTES:,} together. Shorten them."
            )
            text += "\n\n[The rest of this file did not fit. Read it when you need it.]"
        return text

    def _skip(self, path: Path, cause: str) -> str:
        self.notices.append(f"Skipped the instructions in {shorten(path, self._settings.cwd)}: {cause}.")
        return ""


def _beside(path: Path) -> list[Path]:
    """Where one of the user's own files may import from."""
    return [real(path.parent), real(path).parent]


def _directories(cwd: Path) -> list[Path]:
    """From `cwd` upward. A worktree has its own copy of the instructions of a checkout that it lies in."""
    upward = [cwd, *cwd.parents]
    checkouts = [folder for folder in upward if os.path.exists(folder / ".git")]
    same = [folder for folder in checkouts if _repository(folder) == _repository(checkouts[0])]
    around = up_to(same[-1], same[0])[1:] if same else []
    return [folder for folder in upward if folder not in around]


def _repository(checkout: Path) -> Path:
    """In a worktree, `.git` is a file that points to REPOSITORY/worktrees/NAME."""
    try:
        pointer = os.fsdecode(read_start(checkout / ".git", 4096)).removeprefix("gitdir:").strip()
        target = real(checkout / pointer)
    except (OSError, ValueError):
        return real(checkout / ".git")
    return target.parent.parent if target.parent.name == "worktrees" else target


def _foreign(path: Path, folder: Path) -> str | None:
    """Why somebody else could have put this file above the project."""
    if (folder.stat().st_mode | path.parent.stat().st_mode) & stat.S_IWOTH:
        return "anyone can write to its directory"
    if path.lstat().st_uid not in (0, os.getuid()):
        return "it belongs to another user"
    return None


def _imports(text: str, folder: Path) -> Iterator[Path]:
    """The files named as @path. Only those that exist, since @user and @scope/package look the same."""
    for word in dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text))):
        names = (word.replace("\\ ", " "), word.replace("\\ ", " ").rstrip(".,;:!?)'\""))
        paths = (Path(os.path.normpath(folder / os.path.expanduser(name))) for name in names)
        if path := next(filter(os.path.isfile, paths), None):
            yield path
