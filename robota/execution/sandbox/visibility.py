"""What a confined command can read outside the workspace, so that the file tools can agree with it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from robota.execution.sandbox.toolchains import Toolchains
from robota.system.paths import data_dir, real

_OWN = ("/tmp", "/run", "/var/run", "/dev", "/proc")  # the sandbox has its own of each


class Visibility:
    def __init__(
        self, root: Path, environment: Mapping[str, str], readable: Sequence[Path], hidden: Sequence[Path]
    ) -> None:
        self._root, self._toolchains = root, Toolchains.of(environment)
        self._readable = readable
        # A tool's configuration shows only as a copy without its passwords.
        self._hidden = list(map(real, (data_dir(), *hidden, *self._toolchains.configuration)))
        self._replaced = [self._toolchains.real_home, *map(real, _OWN)]

    def shows(self, path: Path) -> bool:
        """Whether it shows with all that is below it. `path` is free of links."""
        if any(_overlap(path, each) for each in self._hidden):
            return False
        is_replaced = any(_overlap(path, each) for each in self._replaced)
        return not is_replaced or any(map(path.is_relative_to, self._kept))

    @cached_property
    def _kept(self) -> list[Path]:
        tools = self._toolchains
        kept = (*tools.installed, *tools.caches, *tools.plain, *tools.programs(self._root))
        whole = (
            path for path in map(real, kept) if not any(it.is_relative_to(path) for it in self._replaced)
        )
        return [*whole, *map(real, self._readable)]


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
