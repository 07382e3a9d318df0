"""Finding the user's global ignore file. git is asked again only if its configuration may have changed."""

import os
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from robota.system import git


def global_excludes(directory: Path) -> str | None:
    path = _own_folder() / "ignore"
    with suppress(OSError):
        state = _configuration(directory)
        if setting := (_remembered(directory, state) if state else _ask_git(directory)):
            path = directory / setting
    return str(path) if os.path.isfile(path) else None


def _own_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")


def _configuration(directory: Path) -> Hashable | None:
    """What git's answer depends on. None if a file may include others, which only git can follow."""
    environment = git.default_environment()
    files = [
        Path(environment.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig")),
        Path(environment.get("GIT_CONFIG_GLOBAL", Path.home() / ".gitconfig")),
        _own_folder() / "config",
    ]
    if tree := git.working_tree(directory):
        own, common = git.directories(tree)
        files += [common / "config", own / "config.worktree"]
    texts = [git.read_file(directory / file) for file in files]
    variables = [value for name, value in environment.items() if name.startswith("GIT_CONFIG")]
    if "GIT_CONFIG" in environment or any("include" in text.lower() for text in (*texts, *variables)):
        return None
    return tuple(texts), tuple(environment.items())


@lru_cache(maxsize=32)
def _remembered(directory: Path, _state: Hashable) -> str | None:
    return _ask_git(directory)


def _ask_git(directory: Path) -> str | None:
    try:
        answer = git.run(["config", "--path", "core.excludesFile"], directory, 2)
    except git.GitError:  # also if the setting is absent
        return None
    return os.fsdecode(answer.removesuffix(b"\n"))
