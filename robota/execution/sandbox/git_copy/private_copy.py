"""One repository's copy, which all the commands of one agent share."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from robota.execution.sandbox.backend import MayDrop
from robota.execution.sandbox.git_copy import config, names, objects
from robota.execution.sandbox.git_copy.carry_over import CarryOver, DamagedCopy
from robota.execution.sandbox.git_copy.catch_up import CatchUp
from robota.execution.sandbox.git_copy.folder import Content, Folder, Stamps
from robota.execution.sandbox.git_copy.plumbing import GitDirectory
from robota.execution.sandbox.git_copy.refs import NO_HEAD
from robota.execution.sandbox.git_copy.slot import Record, Slot, store_of
from robota.system.paths import data_dir, names_in, real, shorten


@dataclass(frozen=True, slots=True, eq=False)
class Use:
    """One command's. Working trees go by the prefix of their part of the git directory."""

    writable: Sequence[str]
    trees: Mapping[str, str]
    hidden: Mapping[str, list[str]] = field(default_factory=dict)  # tracked paths that it cannot open
    excluded: Sequence[str] = ()
    may_drop: MayDrop = field(default_factory=MayDrop)


class PrivateCopy:
    """Each method returns what the user and the model must be told."""

    def __init__(self, common: Path, slot: Slot | None = None) -> None:
        self.common, self._slot = common, slot or Slot.first_free(common)
        self.folder = Folder(self._slot.path / "git")
        self.borrowed = self._slot.store / "real"  # where it expects the real `objects` and `lfs`
        self.empty = self._slot.store / "empty"  # to cover a hidden folder with
        self._uses: list[Use] = []
        self._own: set[tuple[str, str]] = set()
        self._seen: Stamps | None = None  # the copy, when it last held nothing new
        self._seen_real: object = None
        self._is_fresh = True
        self._record = self._slot.load() or self._start_afresh()

    def enter(self, use: Use) -> list[str]:
        """Call this before a command starts, and `leave` once it has ended."""
        notices = self.carry_over()
        if self._is_fresh and self._seen is not None:
            self._drop_private_worktrees()
        self._is_fresh = False
        self._uses.append(use)
        try:
            if self._seen is not None:  # otherwise it holds work that has yet to be carried over
                self._catch_up()
            self._slot.begin(self.common)
        except BaseException:
            self._uses.remove(use)
            raise
        return notices

    def leave(self, use: Use) -> list[str]:
        notices = self.carry_over(has_ended=True)
        self._uses.remove(use)
        self._note_if_finished()
        return notices

    def finish(self) -> list[str]:
        """For the copy of a robota that was killed."""
        before = names.glance(Folder(self.common))
        notices = self.carry_over()
        self._note_if_finished()
        if before != names.glance(Folder(self.common)):
            where = shorten(self.common)
            notices.insert(
                0, f"What git had done in the sandbox when robota ended is now carried over to {where}."
            )
        return notices

    def _note_if_finished(self) -> None:
        if not self._uses and self._seen is not None:
            self._slot.finish()

    def carry_over(self, *, has_ended: bool = False, is_new_clone: bool = False) -> list[str]:
        if not self._record.copy:
            self._seen = {}
            return []
        drops = [use.may_drop for use in self._uses]
        may_drop = MayDrop(any(each.refs for each in drops), sum(each.stashes for each in drops))
        carry = CarryOver(self.common, self._slot, self._record, may_drop, self._own)
        is_idle = len(self._uses) <= has_ended
        try:
            if (now := self._glance()) != self._seen:
                self._carry(carry, now, is_idle=is_idle, is_new_clone=is_new_clone)
            if has_ended or is_idle:
                carry.notices += self._adopt_submodules()
        except DamagedCopy as error:
            carry.notices.append(self._set_aside(error))
        except OSError as error:
            self._seen = None
            carry.notices.append(
                f"What git did in the sandbox has not all reached {shorten(self.common)} ({error}). "
                "It is kept, and robota tries again with the next command."
            )
        return carry.notices

    def close(self) -> None:
        self._slot.close()

    def _glance(self) -> Stamps:
        try:
            return names.glance(self.folder) | self.folder.stamps("objects/pack/")
        except OSError as error:
            raise DamagedCopy(str(error)) from None

    def _carry(self, carry: CarryOver, now: Stamps, *, is_idle: bool, is_new_clone: bool) -> None:
        carry.run(is_new_clone=is_new_clone)
        self._seen, self._seen_real = now, None
        if is_idle:  # no git is at work, so any lock is that of one that was killed
            for name in names.listing(self.folder, whole=False):
                if name.endswith(".lock"):
                    self.folder.remove(name)
            for name in self.folder.folders("objects/"):
                if name not in ("objects/info", "objects/pack"):
                    self.folder.remove(name)
            self._seen = self._glance()

    def _catch_up(self) -> None:
        record, uses = self._record, self._uses
        hidden = {
            prefix: sorted({path for use in uses for path in use.hidden.get(prefix, ())})
            for prefix in {prefix for use in uses for prefix in use.hidden}
        }
        wanted = replace(
            record,
            writable=list(uses[-1].writable),
            trees={prefix: tree for use in uses for prefix, tree in use.trees.items()},
            hidden=hidden,
            excluded=sorted({path for use in uses for path in use.excluded}),
        )
        store = Folder(self._slot.store)
        now = (names.glance(Folder(self.common)), store.stamp("config.json"), store.stamps("private/"))
        if now == self._seen_real and wanted == record:
            return
        if len(uses) > 1 and any(name.endswith(".lock") for name in self._seen or ()):
            return  # a job's git is at work
        for prefix in {*hidden, *record.hidden}:
            if hidden.get(prefix) != record.hidden.get(prefix):
                record.real[f"{prefix}index"] = ""
        self._record = wanted
        self._slot.forget()  # after a kill in between, what has been brought must not pass for a command's
        try:
            CatchUp(self.common, self._slot, wanted).run()
        finally:
            self._slot.save(wanted)
        # What a job did meanwhile must not pass for seen.
        self._seen, self._seen_real = self._glance() if len(uses) == 1 else {}, now

    def _start_afresh(self) -> Record:
        self._slot.forget()
        for name in ("git", "base", "base2"):
            shutil.rmtree(self._slot.path / name, ignore_errors=True)
        self.folder.path.mkdir(exist_ok=True)
        self._seen, self._seen_real = {}, None
        return Record()

    def _set_aside(self, error: DamagedCopy) -> str:
        aside = self._slot.store / f"damaged-{os.urandom(3).hex()}"
        self.folder.path.chmod(0o700)
        self.folder.path.rename(aside)
        with suppress(OSError):  # its configuration must not be obeyed by a git that is run there
            Folder(aside).remove("HEAD")
        self._record = self._start_afresh()
        return (
            f"The command damaged the sandbox's copy of {shorten(self.common)} ({error}), so nothing that it "
            f"did there was carried over. The real one is unharmed. The copy's files are in {shorten(aside)}."
        )

    def _drop_private_worktrees(self) -> None:
        """They lay in the /tmp of an earlier session."""
        for name in self.folder.folders("worktrees/"):
            if not os.path.lexists(self.common / name):
                self.folder.remove(name)
                Folder(self._slot.path / self._record.base).remove(name)
                kept = self._record.copy.items()
                self._record.copy = {path: it for path, it in kept if not path.startswith(f"{name}/")}

    def _adopt_submodules(self) -> list[str]:
        """One that a command cloned becomes the copy of a new, empty repository in the real place."""
        notices = []
        for name in [name for prefix in self._record.trees for name in names.submodules(self.folder, prefix)]:
            if not _is_vacant(self.common, name):
                continue
            _create_repository(self.common / name, self.folder.data(f"{name}/config"))
            with closing(PrivateCopy(self.common / name)) as module:
                notices += module._take_over(self.folder, name, self._record.writable)
        return notices

    def _take_over(self, parent: Folder, name: str, writable: Sequence[str]) -> list[str]:
        self._record = self._start_afresh()
        self.enter(use := Use(writable, {"": str(self.common)}))
        shutil.rmtree(self.folder.path)
        parent.move_out(name, self.folder.path)
        objects.stop_borrowing(self.folder, lambda lender: any(map(lender.is_relative_to, writable)))
        self.folder.remove("info/exclude")  # git's template
        return self.carry_over(is_new_clone=True) + self.leave(use)


def _is_vacant(common: Path, name: str) -> bool:
    """One git directory within another could pass its files off as the other's hooks."""
    path, around = common / name, (common / it for it in Path(name).parents if "modules" in it.parts)
    return real(path) == path and not names_in(path) and not any(GitDirectory(it).exists for it in around)


def _create_repository(path: Path, wanted: bytes) -> None:
    minimum = config.bare_minimum(wanted)
    path.mkdir(parents=True, exist_ok=True)
    folder = Folder(path)
    for name in ("objects/info", "refs"):
        folder.make_folder(name)
    if b"reftable" in minimum:
        folder.write("reftable/tables.list", Content(b""))
    folder.write("config", Content(minimum))
    folder.write("HEAD", Content(f"{NO_HEAD}\n".encode()))


def submodules_of(common: Path, prefixes: Sequence[str], *, deep: bool = True) -> Iterator[Path]:
    """The git directories of these trees' submodules, checked out or not."""
    for prefix in prefixes:
        for name in names.submodules(Folder(common), prefix):
            yield common / name
            yield from submodules_of(common / name, [""]) if deep else ()


def finish_after_kill(project: Path) -> list[str]:
    """Carry over what the commands of a killed robota left in the copies of this project's repositories."""
    notices, running = [], real(data_dir()) / "git/running"
    for name in sorted(names_in(running)):
        with suppress(OSError):  # a living robota holds it, or has just finished
            common = (running / name).readlink()
            with closing(Slot(store_of(common) / name.rpartition("-")[2])) as slot:
                record = slot.load()
                if not record or not common.is_dir():
                    slot.finish()
                elif str(project) in record.writable[:1]:
                    notices += PrivateCopy(common, slot).finish()
    return notices
