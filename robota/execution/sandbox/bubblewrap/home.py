"""A project's private home. Toolchains and caches show through copy-on-write, and configuration as copies.

`files` holds what commands wrote, each thing under its whole path. The holder shows that tree again at `view`
and mounts the overlays there, once for the session, so a command needs one mount for all of it.
"""

import hashlib
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from robota.execution.sandbox import configuration
from robota.execution.sandbox.bubblewrap import own_folders
from robota.execution.sandbox.bubblewrap.layout import TMP, Layout, MountKind, stamp
from robota.execution.sandbox.bubblewrap.namespaces import Namespaces
from robota.execution.sandbox.resolving import existing
from robota.execution.sandbox.toolchains import Toolchains
from robota.system.atomic import write_atomically
from robota.system.paths import real

_ROOT = Path("/")


class _Copy(NamedTuple):
    version: object  # of the original
    written: object
    included: Sequence[Path]
    referred_to: Sequence[Path]


class PrivateHome:
    def __init__(self, folder: Path, namespaces: Namespaces) -> None:
        """Raises OSError."""
        self._folder, self._namespaces = folder, namespaces
        self._files, self._view = folder / "files", folder / "view"
        self._overlays: dict[Path, bool] = {}  # whether each could be mounted
        self._roots: set[Path] = set()  # those that have been made
        self._pinned: set[Path] = set()
        self._copies: dict[Path, _Copy] = {}
        self._listed: set[Path] = set()  # the copies, as noted on the disk
        with suppress(FileNotFoundError):
            self._listed = {
                Path(os.fsdecode(it)) for it in (folder / "copies").read_bytes().split(b"\0") if it
            }
        for each in (self._files, self._view):
            each.mkdir(exist_ok=True)
        namespaces.ask("bind", str(self._files), str(self._view))

    def stored(self, path: Path) -> Path:
        """Where robota finds what commands wrote at this path."""
        return Path(f"{self._files}{path}")

    def mounted(self, path: Path) -> Path:
        """Where bubblewrap finds it."""
        return Path(f"{self._view}{path}")

    def show_toolchains(self, layout: Layout, toolchains: Toolchains) -> list[Path]:
        """Returns the paths as programs spell them, whose links have to be there too."""
        if known := [f"{self._view}{path}" for path, works in self._overlays.items() if works]:
            with suppress(OSError):
                self._namespaces.ask("refresh", *known)
        folders = _folders(toolchains.folders)
        for path in sorted(folders, key=str):
            if layout.at(path) is not MountKind.HOME and _may_replace(path, layout, toolchains):
                layout[path] = MountKind.HOME
        for path in set(layout.having(MountKind.HOME)) - self._roots:
            self._make_folder(path)
            self._roots.add(path)
        installed, caches = _folders(toolchains.installed), _folders(toolchains.caches)
        for path in sorted({*installed, *caches}, key=str):
            if _may_replace(path, layout, toolchains):
                self._show(path, layout, is_needed=path in installed)
        return [*folders.values(), *installed.values(), *caches.values()]

    def _show(self, path: Path, layout: Layout, is_needed: bool) -> None:
        """Without an overlay, a toolchain is read-only and a cache starts empty."""
        if self._overlay(path, layout):
            layout[path] = MountKind.COPIED
        elif is_needed:
            layout.reveal([path])
        elif layout.at(path) is not MountKind.HOME:
            layout[path] = MountKind.HOME

    def _overlay(self, path: Path, layout: Layout) -> bool:
        if path not in self._overlays:
            self._pin(path.parent, layout)
            self._make_folder(path)
            work = self._folder / "work" / hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
            work.mkdir(parents=True, exist_ok=True)
            try:
                self._namespaces.ask(
                    "overlay", *map(str, (path, self.stored(path), work, self.mounted(path)))
                )
            except OSError:
                self._overlays[path] = False
            else:
                self._overlays[path] = True
        return self._overlays[path]

    def copy_configuration(
        self, layout: Layout, toolchains: Toolchains, hidden: Collection[Path], *, keeps_proxies: bool
    ) -> list[Path]:
        """Returns what that configuration has tools read."""
        waiting, seen, wanted = [*toolchains.configuration], set[Path](), list[Path]()
        while waiting:
            file = waiting.pop()
            is_there = os.path.isfile(file) or file in toolchains.defaults
            if not is_there or (place := _place_of(file)) in seen:
                continue
            seen.add(place)
            if layout.at(place) is not MountKind.HOME:
                wanted.append(file)
            elif _is_hidden(file, place, hidden):
                layout[place] = MountKind.MASKED
            else:
                copy = self._copy(file, place, toolchains, keeps_proxies)
                waiting += copy.included
                wanted += copy.referred_to
        self._keep_only(seen)
        return wanted

    def _copy(self, file: Path, place: Path, toolchains: Toolchains, keeps_proxies: bool) -> _Copy:
        """What a command changes in the copy lasts until the original changes, or the session ends."""
        version = stamp(file), keeps_proxies
        if place not in self._copies or self._copies[place].version != version:
            text = toolchains.defaults.get(file, "")
            with suppress(PermissionError, FileNotFoundError):
                text += os.fsdecode(file.read_bytes())
            text = configuration.without_passwords(file.name, text, keeps_proxies=keeps_proxies)
            self._write(place, text)
            included = configuration.included(text, file, toolchains.home)
            referred = configuration.referred_to(text, file, toolchains.home)
            self._copies[place] = _Copy(version, stamp(self.stored(place)), included, referred)
        return self._copies[place]

    def _keep_only(self, places: set[Path]) -> None:
        """A copy goes with its original, also if that was removed between two sessions."""
        for place in self._listed - places:
            own_folders.place_file(self._files, place.relative_to(_ROOT), None)
            self._copies.pop(place, None)
        if self._listed != (copied := set(self._copies)):
            write_atomically(self._folder / "copies", b"\0".join(map(os.fsencode, copied)))
            self._listed = copied

    def _write(self, place: Path, text: str) -> None:
        write_atomically(draft := self._folder / "draft", os.fsencode(text))
        own_folders.place_file(self._files, place.relative_to(_ROOT), draft)

    def is_untouched_copy(self, path: Path) -> bool:
        return path in self._copies and self._copies[path].written == stamp(self.stored(path))

    def sources(self, layout: Layout) -> dict[Path, Path]:
        """What bubblewrap has to mount, by its place. An overlay within a home comes with that home."""
        overlays = (
            path for path in layout.having(MountKind.COPIED) if layout.around(path) is not MountKind.HOME
        )
        return {path: self.mounted(path) for path in (*layout.having(MountKind.HOME), *overlays)}

    def place_link(self, link: Path, target: str) -> None:
        own_folders.place_link(self._files, link.relative_to(_ROOT), target)

    def make_way(self, layout: Layout) -> None:
        """Bubblewrap follows links to a mount's place, so none that a command made may be on the way."""
        for path, kind in layout.items():
            if kind is MountKind.COPIED or layout.around(path) is not MountKind.HOME:
                continue
            self._pin(path.parent, layout)
            if os.path.islink(self.stored(path)):
                own_folders.place_file(self._files, path.relative_to(_ROOT), None)

    def _pin(self, folder: Path, layout: Layout) -> None:
        """Make it a mount, and likewise its parents in the home, so that no command can move it away."""
        if folder in self._pinned or folder in layout or layout.at(folder) is not MountKind.HOME:
            return
        self._pin(folder.parent, layout)
        self._make_folder(folder)
        self._namespaces.ask("bind", str(self.stored(folder)), str(self.mounted(folder)))
        self._pinned.add(folder)

    def _make_folder(self, path: Path) -> None:
        with own_folders.opened(self._files, path.relative_to(_ROOT)):
            pass


def _may_replace(path: Path, layout: Layout, toolchains: Toolchains) -> bool:
    """A variable can name any folder. Neither the workspace nor the whole home is a toolchain's."""
    if layout.at(path) in (MountKind.WRITABLE, MountKind.COPIED) or path in layout:
        return False
    return not any(f"{whole}/".startswith(f"{path}/") for whole in (toolchains.real_home, TMP))


def _place_of(file: Path) -> Path:
    folder = existing([file.parent]).get(file.parent)
    return (folder.real if folder else real(file.parent)) / file.name


def _folders(paths: Sequence[Path]) -> dict[Path, Path]:
    """Those that exist, by their real paths."""
    return {found.real: path for path, found in existing(paths).items() if os.path.isdir(path)}


def _is_hidden(file: Path, place: Path, hidden: Collection[Path]) -> bool:
    if file.name == ".npmrc":  # `auto` denies reading it for the sake of its tokens, which the copy lacks
        return False
    folders = tuple(f"{each}/" for each in hidden)
    names = (file, place, *(found.real for found in existing([file]).values()))
    return any(f"{name}/".startswith(folders) for name in names)
