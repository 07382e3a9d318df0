"""The paths that a sandbox must hide or protect in one mode, as patterns and as they stand on the disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from robota.core.access import Access, ReadPath, WritePath
from robota.core.modes import Mode
from robota.execution.sandbox.backend import PathGlob
from robota.permissions.gate import Gate
from robota.permissions.path_judge import PROTECTED_NAMES
from robota.permissions.path_patterns import PathPattern, ends


@dataclass(frozen=True, slots=True)
class HiddenPaths:
    gate: Gate
    mode: Mode
    credential_files: Sequence[Path]

    def patterns(self) -> list[PathGlob]:
        return [*_denials(self.gate, self.mode, ReadPath), *map(PathGlob, self.credential_files)]

    def paths(self) -> list[Path]:
        return [*self.gate.denied_paths(self.mode), *self.credential_files]


@dataclass(frozen=True, slots=True)
class ProtectedPaths:
    gate: Gate
    mode: Mode

    def patterns(self) -> list[PathGlob]:
        gate = self.gate
        at_any_depth = (PathGlob(base, name) for base in gate.workspace for name in sorted(PROTECTED_NAMES))
        return [*map(PathGlob, gate.protected_paths()), *at_any_depth, *_denials(gate, self.mode, WritePath)]

    def paths(self) -> list[Path]:
        return [*self.gate.protected_paths(), *self.gate.guarded_paths(self.mode)]


def _denials(gate: Gate, mode: Mode, kind: type[Access]) -> Iterator[PathGlob]:
    folders = [end for folder in gate.workspace for end in ends(str(folder))]
    for rule in gate.rules(mode):
        if rule.kind == "deny" and rule.governs is kind and rule.pattern is not None:
            pattern = PathPattern(rule.pattern, str(rule.root or gate.workspace[0]), folders, restricts=True)
            yield from (PathGlob(Path(base), pattern.glob) for base in pattern.bases)
