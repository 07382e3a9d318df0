"""Reading and writing a repository's objects, with none of its hooks or filters."""

import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from robota.execution.changes.contents import MAX_CONTENT_BYTES, read_in_place
from robota.execution.changes.git_state import SECONDS
from robota.system import git, git_config

_FILE, _EXECUTABLE, _LINK, _SUBMODULE = "100644", "100755", "120000", "160000"
_SIGNATURE = re.compile(r"^gpgsig.*\n(?: .*\n)*", re.MULTILINE)


class Blob(NamedTuple):
    """What a tree or the index has at a path."""

    mode: str
    id: str


Version = Blob | None  # None where there is no such path


class Commit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    authorship: str  # who and when. An amendment, a rebase and a cherry-pick keep it
    time: int  # when it was committed, in seconds
    header: str
    message: str


class Repository:
    """Paths are absolute. Every method may raise OSError."""

    def __init__(self, folder: str) -> None:
        self.top = str(git.working_tree(Path(folder)) or folder).rstrip("/")
        self._commits: dict[str, Commit] = {}
        self._trees: dict[str, dict[str, Blob]] = {"": {}}

    @cached_property
    def _settings(self) -> list[git_config.Setting]:
        return git_config.configuration(Path(self.top))

    def run(self, *arguments: str, stdin: str = "", index: str = "") -> str:
        converts = arguments[0] in ("hash-object", "update-index", "read-tree", "write-tree")
        environment = git_config.without_filters(self._settings if converts else ())
        # A reflog needs a name, which a machine that only runs agents may lack.
        environment |= {"GIT_COMMITTER_NAME": "robota", "GIT_COMMITTER_EMAIL": "robota@localhost"}
        environment |= {"GIT_INDEX_FILE": index} if index else {}
        options = ("--no-replace-objects", "--literal-pathspecs")
        return os.fsdecode(
            git.run((*options, *arguments), self.top, SECONDS, environment, os.fsencode(stdin))
        )

    def name(self, path: str) -> str:
        return path[len(self.top) + 1 :]

    def head(self) -> str:
        """Empty before the first commit."""
        return self.run("rev-list", "--ignore-missing", "--max-count=1", "HEAD", "--").strip()

    def commits(
        self, tips: Iterable[str], known: Iterable[str], paths: Iterable[str] = (), since: int = 0
    ) -> list[str]:
        """Those that lead to `tips` and not to `known`, parents first. With `paths`, those that touch one."""
        lines = [*filter(None, tips), *(f"^{commit}" for commit in known if commit)]
        options = ["--ignore-missing", "--topo-order", "--reverse", "--full-history", "--stdin"]
        options += [f"--max-age={since}"] if since else []
        return self.run("rev-list", *options, "--", *map(self.name, paths), stdin="\n".join(lines)).split()

    def commit(self, id: str) -> Commit:
        if id not in self._commits:
            header, _, message = self.run("cat-file", "commit", id).partition("\n\n")
            fields = [line.split(" ", 1) for line in header.split("\n") if not line.startswith(" ")]
            values = dict(field for field in fields if len(field) == 2)
            parents = tuple(field[1] for field in fields if field[0] == "parent")
            time = int(values["committer"].split()[-2])
            self._commits[id] = Commit(id, parents, values["author"], time, header, message)
        return self._commits[id]

    def tree(self, commit: str) -> Mapping[str, Blob]:
        """Empty for ""."""
        if commit not in self._trees:
            rows = (row.split("\t", 1) for row in self.run("ls-tree", "-r", "-z", commit).split("\0")[:-1])
            self._trees[commit] = {f"{self.top}/{name}": Blob(*it.split()[::2]) for it, name in rows}
        return self._trees[commit]

    def diff(self, old: str, new: str) -> dict[str, tuple[Version, Version]]:
        """Between two commits. `old` may be "", for nothing."""
        if not old:
            return {path: (None, blob) for path, blob in self.tree(new).items()}
        fields = self.run("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
        changed: dict[str, tuple[Version, Version]] = {}
        for details, name in zip(*[iter(fields.split("\0")[:-1])] * 2, strict=True):
            old_mode, new_mode, old_id, new_id, _ = details[1:].split()
            changed[f"{self.top}/{name}"] = _version(old_mode, old_id), _version(new_mode, new_id)
        return changed

    def copy_of(self, commit: Commit, parents: Iterable[str], versions: Mapping[str, Version]) -> str:
        """A new commit with other parents, and with these versions in its tree. It is not signed."""
        with tempfile.TemporaryDirectory() as folder:
            self.run("read-tree", commit.id, index=f"{folder}/index")
            self.stage(versions, index=f"{folder}/index")
            tree = self.run("write-tree", "--missing-ok", index=f"{folder}/index").strip()
        rest = re.sub(
            r"^(tree|parent) .*\n", "", _SIGNATURE.sub("", commit.header + "\n"), flags=re.MULTILINE
        )
        links = "".join(f"parent {parent}\n" for parent in parents)
        text = f"tree {tree}\n{links}{rest}\n{commit.message}"
        return self.run("hash-object", "-t", "commit", "-w", "--stdin", stdin=text).strip()

    def tag_on(self, tag: str, old: str, new: str) -> str:
        """What a tag's ref has to hold so that it leads to the commit `new` in place of `old`."""
        if tag == old:
            return new
        text = self.run("cat-file", "tag", tag).replace(old, new, 1).partition("-----BEGIN ")[0]
        return self.run("hash-object", "-t", "tag", "-w", "--stdin", stdin=text).strip()

    def stage(self, versions: Mapping[str, Version], index: str = "") -> None:
        if gone := [self.name(path) for path, blob in versions.items() if not blob]:
            self.run("update-index", "--force-remove", "-z", "--stdin", stdin=_ended(gone), index=index)
        if rows := [f"{blob.mode} {blob.id}\t{self.name(path)}" for path, blob in versions.items() if blob]:
            self.run("update-index", "-z", "--index-info", stdin=_ended(rows), index=index)

    def file_holds(self, path: str, version: Version) -> bool:
        """Whether the working file is what git would make of this version."""
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return version is None
        if version is None or stat.S_ISDIR(status.st_mode):
            return stat.S_ISDIR(status.st_mode) and (version is None or version.mode == _SUBMODULE)
        if not self._has_mode(status.st_mode, version):
            return False
        if status.st_size <= MAX_CONTENT_BYTES and _is_blob(read_in_place(path, status), version):
            return True
        if stat.S_ISLNK(status.st_mode):
            return False
        if self.run("hash-object", "--", self.name(path)).strip() == version.id:
            return True
        return self._is_filtered(path) and self._is_as_git_wrote_it(path, status, version)

    def content_is(self, path: str, data: bytes, mode: int, version: Version) -> bool:
        """Likewise, for what the file held earlier. Where only a filter could tell, it counts as the same."""
        if version is None or not self._has_mode(mode, version):
            return False
        if _is_blob(data, version):
            return True
        converted = self.run("hash-object", "--stdin", f"--path={self.name(path)}", stdin=os.fsdecode(data))
        return converted.strip() == version.id or self._is_filtered(path)

    def _has_mode(self, mode: int, version: Blob) -> bool:
        if stat.S_ISLNK(mode) or not stat.S_ISREG(mode):
            return stat.S_ISLNK(mode) and version.mode == _LINK
        values = [each.value for each in self._settings if each.key == "core.filemode"]
        return values[-1:] == ["false"] or version.mode == (_EXECUTABLE if mode & stat.S_IXUSR else _FILE)

    def _is_filtered(self, path: str) -> bool:
        return self.run("check-attr", "-z", "filter", "--", self.name(path)).split("\0")[2] != "unspecified"

    def _is_as_git_wrote_it(self, path: str, status: os.stat_result, version: Blob) -> bool:
        """For a file that a filter makes, as with Git LFS. The index has the time when git saw it."""
        facts = self.run("ls-files", "--stage", "--debug", "--", self.name(path))
        return version.id in facts and "ctime: {}:{}\n".format(*divmod(status.st_ctime_ns, 10**9)) in facts


def _version(mode: str, id: str) -> Version:
    return Blob(mode, id) if int(mode) else None


def _ended(rows: Iterable[str]) -> str:
    return "".join(f"{row}\0" for row in rows)


def _is_blob(data: bytes, version: Blob) -> bool:
    algorithm = "sha1" if len(version.id) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest() == version.id
