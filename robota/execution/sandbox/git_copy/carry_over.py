"""Taking what commands did in a copy to the real repository: its data, and nothing that names a program.

Each step can be repeated, and the record changes only at the end. So after a kill it is simply done again.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from robota.execution.sandbox.backend import MayDrop
from robota.execution.sandbox.git_copy import config, index, names, objects, operations
from robota.execution.sandbox.git_copy.catch_up import add_to_snapshot
from robota.execution.sandbox.git_copy.folder import Content, Folder
from robota.execution.sandbox.git_copy.names import Kind, kind_of, split
from robota.execution.sandbox.git_copy.plumbing import GitDirectory, snapshot
from robota.execution.sandbox.git_copy.refs import NO_HEAD, RefCarrier
from robota.execution.sandbox.git_copy.slot import Record, Slot
from robota.system import git
from robota.system.paths import real, shorten

_MOST_NAMED = 8


class DamagedCopy(Exception):
    """Git can no longer read it."""


class CarryOver:
    def __init__(
        self, common: Path, slot: Slot, record: Record, may_drop: MayDrop, own: set[tuple[str, str]]
    ) -> None:
        self.notices: list[str] = []
        self._slot, self._record, self._may_drop, self._own = slot, record, may_drop, own
        self._copy, self._files, self._real = Folder(slot.path / "git"), Folder(common), GitDirectory(common)
        self._base = snapshot(slot.path / record.base, common)
        self._mine = snapshot(slot.path / ("base" if record.base != "base" else "base2"), common)
        self._trees = dict(record.trees)
        self._changed: list[str] = []
        self._settled: dict[str, str | None] = {}  # the real stamps of files that the copy keeps as they are
        self._private: list[str] = []

    def run(self, *, is_new_clone: bool = False) -> None:
        """Raises DamagedCopy, or OSError if the real repository cannot be written just now."""
        record, stamps = self._record, self._look()
        if not self._changed:
            self._carry_objects()
            return
        self._take_snapshot()  # first, so that every object that it refers to is there to be carried
        self._carry_shallow()
        self._carry_objects()
        self._check_snapshot()
        self._carry_worktrees()
        self._carry_refs()
        for prefix, tree in self._trees.items():
            self._carry_index(prefix, Path(tree))
            self._carry_operation(prefix)
        self._carry_config(is_new_clone)
        self._keep_private()
        for name in self._changed:
            if (stamp := self._settled.get(name, "")) is None:
                record.real.pop(name, None)
            else:
                record.real[name] = stamp  # if empty, the next catch-up makes it like the real one
        record.copy, record.base, record.trees = stamps, self._mine.common.name, self._trees
        self._slot.save(record)

    def _look(self) -> dict[str, str]:
        try:
            listed = names.listing(self._copy, whole=True)
        except OSError as error:
            raise DamagedCopy(str(error)) from None
        stamps = {name: stamp for name, stamp in listed.items() if kind_of(name) is not Kind.TRANSIENT}
        old = self._record.copy
        self._changed = sorted(name for name in {*old, *stamps} if old.get(name) != stamps.get(name))
        return stamps

    def _of_kind(self, kind: Kind) -> list[str]:
        return [name for name in self._changed if kind_of(name) is kind]

    def _take_snapshot(self) -> None:
        shutil.rmtree(self._mine.common, ignore_errors=True)
        shutil.copytree(self._base.common, self._mine.common, copy_function=_link)
        try:
            for name in self._changed:
                if kind_of(name) in (Kind.REFS, Kind.INDEX):
                    add_to_snapshot(Folder(self._mine.common), name, self._copy.read(name))
        except OSError as error:
            raise DamagedCopy(str(error)) from None

    def _check_snapshot(self) -> None:
        try:
            if self._of_kind(Kind.REFS):
                self._mine.run("for-each-ref", "--format=%(objectname)")
        except git.GitError as error:
            raise DamagedCopy(str(error)) from None

    def _carry_shallow(self) -> None:
        if "shallow" not in self._changed:
            return
        if operations.cuts_history(self._copy, self._real):
            self.notices.append(
                "The shallow fetch was not carried over: it would cut off the user's history."
            )
        elif data := self._copy.data("shallow"):
            self._files.write("shallow", Content(data))
        elif self._copy.stamps("objects/pack/"):  # the rest of the history has come
            self._carry_objects()
            with suppress(git.GitError):
                self._real.with_variables(GIT_SHALLOW_FILE="").run("rev-list", "--quiet", "--all")
                self._files.remove("shallow")

    def _carry_objects(self) -> None:
        damaged = objects.carry_objects(self._copy, self._real)
        for name in self._of_kind(Kind.LARGE_FILE):
            with suppress(FileNotFoundError):
                damaged += [] if objects.carry_large_file(self._copy, name, self._files.path) else [name]
        if damaged:
            self.notices.append(f"Damaged objects were not carried over: {_some(damaged)}.")

    def _carry_worktrees(self) -> None:
        for prefix in dict.fromkeys(split(name)[0] for name in self._of_kind(Kind.LINK)):
            link = os.fsdecode(self._copy.data(f"{prefix}gitdir")).strip()
            is_known = os.path.lexists(self._files.path / prefix)
            if is_known and prefix not in self._trees:
                continue  # someone else's, which a prune took for gone since the sandbox does not show it
            if link and self._is_worktree(mark := real(self._files.path / prefix / link), prefix):
                self._add_worktree(prefix, mark)
            elif is_known and not link and not os.path.lexists(Path(self._trees[prefix], ".git")):
                self._files.remove(prefix.rstrip("/"))
                del self._trees[prefix]
            elif link and not is_known:
                self._private.append(f"the worktree {os.path.dirname(link)}")
        for name in self._changed:
            if (prefix := split(name)[0]) and not os.path.lexists(self._files.path / prefix):
                self._settled[name] = None

    def _is_worktree(self, mark: Path, prefix: str) -> bool:
        is_inside = any(map(mark.is_relative_to, self._record.writable))
        return (
            is_inside
            and mark.name == ".git"
            and real(git.directories(mark.parent).own) == self._files.path / prefix
        )

    def _add_worktree(self, prefix: str, mark: Path) -> None:
        files = {"gitdir": os.fsencode(mark) + b"\n", "commondir": b"../..\n"}
        if not self._real.of_tree(prefix).exists:
            files |= {"reftable/tables.list": b""} if self._real.is_reftable else {}
            files["HEAD"] = f"{NO_HEAD}\n".encode()
            shutil.rmtree(self._base.common / prefix, ignore_errors=True)
        for name, data in files.items():
            self._files.write(prefix + name, Content(data))
        self._trees[prefix] = str(mark.parent)

    def _carry_refs(self) -> None:
        if not (changed := self._of_kind(Kind.REFS)):
            return
        logged = [name.removeprefix("logs/") for name in changed if name.startswith("logs/refs/")]
        prefixes = [prefix for prefix in self._trees if self._mine.of_tree(prefix).exists]
        for prefix in prefixes:
            base, mine, there = (each.of_tree(prefix) for each in (self._base, self._mine, self._real))
            carrier = RefCarrier(base, mine, there, self._may_drop, self._own, self.notices)
            carrier.carry(logged, shared=prefix == prefixes[0])
        if not prefixes:
            raise DamagedCopy("it has no HEAD")
        for name in changed:
            prefix, rest = split(name)
            if (
                rest == "HEAD"
                and prefix not in self._trees
                and name not in self._settled
                and self._copy.stamp(name)
            ):
                self.notices.append(
                    f".git/{name} was not carried over: its worktree is outside the workspace."
                )

    def _carry_index(self, prefix: str, tree: Path) -> None:
        if (name := f"{prefix}index") not in self._changed or not self._mine.of_tree(prefix).exists:
            return
        base, mine, there = (each.of_tree(prefix) for each in (self._base, self._mine, self._real))
        hidden, stamp = self._record.hidden.get(prefix, []), self._record.real.get(name)
        try:
            self.notices += index.carry_index(base, mine, there, tree, hidden, stamp)
        except index.UnsafeIndex as error:
            self.notices.append(f"The index was not carried over: {error}.")

    def _carry_operation(self, prefix: str) -> None:
        due = [
            name for name in self._of_kind(Kind.OPERATION) if split(name)[0] == prefix and name != "shallow"
        ]
        raced = [name for name in due if "/" in split(name)[1] and self._has_raced(name)]
        if raced:  # half of one rebase and half of another would be of no use
            self.notices.append(f"{_some(raced)} also changed outside the sandbox meanwhile, and stays so.")
            due = [name for name in due if "/" not in split(name)[1]]
        for name in due:
            if not (content := self._copy.read(name)) or content.is_link:
                self._files.remove(name)
                self._files.remove_empty_parents(name)
                self._private += [f"the link .git/{name}"] if content else []
                continue
            data = operations.disarmed(split(name)[1], content.data, self._files.data(name))
            self._settled[name] = self._files.write(name, Content(data))
            self._private += [f"the commands in .git/{name}"] if data != content.data else []

    def _has_raced(self, name: str) -> bool:
        has_moved = self._files.stamp(name) != (self._record.real.get(name) or None)
        return has_moved and self._files.data(name) != self._copy.data(name)

    def _carry_config(self, is_new_clone: bool) -> None:
        if "config" not in self._changed or not (text := self._copy.data("config")):
            return
        try:
            changes = config.differences(config.parse(os.fsencode(self._record.config)), config.parse(text))
        except git.GitError as error:
            self.notices.append(f"The command damaged its copy of .git/config ({error}), so that is reset.")
            return
        there = config.parse((file := self._files.path / "config").read_bytes())
        carried = {
            key: values
            for key, values in changes.items()
            if config.is_bookkeeping(key, values, there, is_new_clone=is_new_clone)
            or self._is_own_tree(key, values)
        }
        config.change(file, carried)
        config.keep_private(self._slot.store / "config.json", changes, there | carried)
        self._private += [f"the setting {key}" for key in changes if key not in carried]
        self._record.config = os.fsdecode(text)

    def _is_own_tree(self, key: str, values: list[str]) -> bool:
        """A submodule's git directory names its working tree, which points back at it."""
        common = self._files.path
        trees = [real(common / value) for value in values]
        return (key == "core.worktree" and "modules" in common.parts) and all(
            any(map(tree.is_relative_to, self._record.writable)) and real(git.directories(tree).own) == common
            for tree in trees
        )

    def _keep_private(self) -> None:
        store = Folder(self._slot.store / "private")
        for name in self._of_kind(Kind.PRIVATE):
            if name in self._settled or name.endswith(".sample") or name == "description":
                continue
            if (content := self._copy.read(name)) and name != "commondir":
                store.write(name, content._replace(data=self._without_additions(name, content.data)))
                self._private.append(f".git/{name}")
            elif store.stamp(name):
                store.remove(name)
            elif name.startswith("hooks/"):
                self.notices.append(f"The removal of .git/{name} was not carried over.")
        if self._private:
            where = shorten(self._files.path)
            self.notices.append(
                f"Kept in the sandbox only, and not in the real {where}: {_some(self._private)}."
            )

    def _without_additions(self, name: str, data: bytes) -> bytes:
        added = index.patterns(self._record.excluded, b"/")
        return data.replace(added, b"", 1) if name == "info/exclude" and self._record.excluded else data


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more
