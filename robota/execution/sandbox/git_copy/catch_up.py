"""Bringing a copy up to date with the real repository, once all that was new in it has been carried over."""

import os
from contextlib import suppress
from pathlib import Path

from robota.execution.sandbox.git_copy import config, index, names
from robota.execution.sandbox.git_copy.folder import Content, Folder
from robota.execution.sandbox.git_copy.names import Kind, kind_of, split
from robota.execution.sandbox.git_copy.plumbing import GitDirectory, snapshot
from robota.execution.sandbox.git_copy.slot import Record, Slot
from robota.system import git

_EXCLUDE, _SPARSE = "info/exclude", "info/sparse-checkout"


def add_to_snapshot(folder: Folder, name: str, content: Content | None) -> None:
    """Robota runs git on a snapshot, so it gets refs and the index as plain files, and nothing else."""
    if kind_of(name) not in (Kind.REFS, Kind.INDEX):
        return
    if not content or content.is_link:
        folder.remove(name)
        return
    folder.write(name, content._replace(mode=0o100600))
    if (prefix := split(name)[0]) and name == f"{prefix}HEAD":
        folder.write(f"{prefix}commondir", Content(b"../..\n"))


class CatchUp:
    def __init__(self, common: Path, slot: Slot, record: Record) -> None:
        self._slot, self._record = slot, record
        self._real, self._private = Folder(common), Folder(slot.store / "private")
        self._copy, self._base = Folder(slot.path / "git"), Folder(slot.path / record.base)

    def run(self) -> None:
        record = self._record
        self._make_folders()
        real, private = names.listing(self._real, whole=False), self._private.stamps()
        real = {name: stamp for name, stamp in real.items() if kind_of(name) is not Kind.TRANSIENT}
        # A stamp starts with a time: a hook that the user installs later replaces the sandbox's.
        newer = {name: stamp for name, stamp in private.items() if stamp > real.get(name, "")}
        sources = real | newer
        sources["config"] = f"{real.get('config')} {Folder(self._slot.store).stamp('config.json')}"
        if record.excluded:
            sources[_EXCLUDE] = f"{sources.get(_EXCLUDE)} {record.excluded}"
        for prefix, hidden in record.hidden.items():
            sources["config"] += " sparse"
            sources[prefix + _SPARSE] = f"{real.get(prefix + 'index')} {real.get(prefix + _SPARSE)} {hidden}"
        for name in record.real.keys() - sources.keys():
            self._remove(name)
        due = [name for name, stamp in sources.items() if record.real.get(name) != stamp]
        for name in sorted(due, key=lambda name: (name != "config", name.endswith(("index", "tables.list")))):
            if self._copy.stamp(name) in (record.copy.get(name), None):  # or a job has just written it
                self._bring(name, (self._private if name in newer else self._real).read(name))
                record.real[name] = sources[name]

    def _make_folders(self) -> None:
        self._base.path.mkdir(exist_ok=True)
        self._base.make_folder("refs")
        for name in ("refs", "objects/pack"):
            self._copy.make_folder(name)
        if not os.path.islink(self._real.path / "hooks") and not self._copy.stamp("hooks"):
            self._copy.make_folder("hooks")
        # The links make the same paths work outside, for a clone that a command has made of the copy.
        for name in ("objects", "lfs"):
            with suppress(FileExistsError):
                (self._slot.store / "real" / name).symlink_to(self._real.path / name)
        borrowed = os.fsencode(self._slot.store / "real/objects") + b"\n"
        if self._copy.data("objects/info/alternates") != borrowed:
            self._copy.write("objects/info/alternates", Content(borrowed))

    def _remove(self, name: str) -> None:
        for folder in (self._copy, self._base):
            folder.remove(name)
            if not split(name)[1].startswith("refs/") or split(name)[0]:
                folder.remove_empty_parents(name)
        del self._record.real[name]
        self._record.copy.pop(name, None)

    def _bring(self, name: str, content: Content | None) -> None:
        record, (prefix, rest) = self._record, split(name)
        add_to_snapshot(self._base, name, content)
        data = content.data if content and not content.is_link else b""
        if name == "config":
            content = Content(self._config())
        elif name == _EXCLUDE and record.excluded:
            content = Content(data + index.patterns(record.excluded, b"/"))
        elif rest == _SPARSE and prefix in record.hidden:
            content = Content(self._sparse_patterns(prefix, data))
        elif rest == "index" and prefix in record.hidden:
            with suppress(git.GitError):  # a damaged index must not stop every command
                base = snapshot(self._base.path, self._real.path).of_tree(prefix)
                content = index.with_hidden_skipped(base, record.hidden[prefix])
        if content:
            record.copy[name] = self._copy.write(name, content)

    def _config(self) -> bytes:
        text = path.read_bytes() if (path := self._real.path / "config").is_file() else b""
        with suppress(git.GitError):  # then the user's git does not work here either
            self._base.write("config", Content(config.bare_minimum(text)))
            if private := config.load_private(self._slot.store / "config.json"):
                text = config.changed(text, private)
        text += index.SPARSE if self._record.hidden else b""
        self._record.config = os.fsdecode(text)
        return text

    def _sparse_patterns(self, prefix: str, users: bytes) -> bytes:
        hidden = self._record.hidden[prefix]
        with suppress(git.GitError):
            if users and self._is_sparse(prefix):
                return users + index.patterns(hidden, b"!/")
            hidden = [*hidden, *index.skipped(GitDirectory(self._real.path, prefix))]
        return b"/*" + index.patterns(hidden, b"!/")

    def _is_sparse(self, prefix: str) -> bool:
        values = config.parse(self._real.data("config") + b"\n" + self._real.data(f"{prefix}config.worktree"))
        return values.get("core.sparsecheckout", [])[-1:] == ["true"]
