"""Running git on a directory whose configuration is the user's or robota's, and never on the copy."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from robota.system import git

_SECONDS = 300
# A reflog needs a name, which a machine that only runs agents may lack.
_IDENTITY = {"GIT_COMMITTER_NAME": "robota", "GIT_COMMITTER_EMAIL": "robota@localhost"}


@dataclass(frozen=True, slots=True)
class GitDirectory:
    common: Path
    prefix: str = ""  # of a linked worktree's own part
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.common / self.prefix

    @property
    def exists(self) -> bool:
        return (self.path / "HEAD").is_file()

    @property
    def is_reftable(self) -> bool:
        return (self.common / "reftable").is_dir()

    def of_tree(self, prefix: str) -> "GitDirectory":
        return replace(self, prefix=prefix)

    def with_variables(self, **variables: str) -> "GitDirectory":
        return replace(self, variables={**self.variables, **variables})

    def run(self, *arguments: str, stdin: str | bytes = "") -> str:
        # Naming a working tree keeps git from entering that of `core.worktree`, which may be gone.
        places = {"GIT_DIR": str(self.path), "GIT_WORK_TREE": str(self.path), "GIT_NO_LAZY_FETCH": "1"}
        environment = {**git.default_environment(), **_IDENTITY, **places, **self.variables}
        options = ("--no-replace-objects", "--literal-pathspecs")
        folder = environment["GIT_WORK_TREE"]
        return os.fsdecode(git.run((*options, *arguments), folder, _SECONDS, environment, os.fsencode(stdin)))

    def present(self, objects: Iterable[str]) -> set[str]:
        """Those of these ids, or names such as COMMIT:PATH, that the repository has."""
        if not (asked := [name for name in dict.fromkeys(objects) if "\n" not in name]):
            return set()
        answers = self.run("cat-file", "--batch-check=ok", stdin="\n".join(asked) + "\n").split("\n")
        return {name for name, answer in zip(asked, answers, strict=False) if answer == "ok"}


def snapshot(path: Path, real: Path) -> GitDirectory:
    """For plain files taken from the copy, beside a configuration of robota's. It uses the real objects."""
    variables = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return GitDirectory(path, "", variables | {"GIT_OBJECT_DIRECTORY": str(real / "objects")})
