"""Where robota keeps things, and how it shows a path."""

from pathlib import Path

import platformdirs


def user_dir() -> Path:
    """What the user writes: settings, AGENTS.md and skills."""
    return Path.home() / ".robota"


def data_dir() -> Path:
    """What robota writes: sessions, history, trust and undo data."""
    return platformdirs.user_data_path("robota")


def shorten(path: Path, base: Path | None = None) -> str:
    """The path as a person would type it in `base`."""
    if base and path.is_relative_to(base):
        return str(path.relative_to(base))
    if path.is_relative_to(Path.home()):
        return str("~" / path.relative_to(Path.home()))
    return str(path)
