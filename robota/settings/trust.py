"""What the user has trusted: for each project root, digests of the settings that were shown."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from robota.core.errors import RobotaError, UsageError
from robota.settings.fields import Trait
from robota.settings.resolved import Settings
from robota.settings.schema import Entry
from robota.system.atomic import write_atomically
from robota.system.paths import data_dir, real
from robota.system.projects import in_project

VERSION = 2
DIRECTORIES = ("permissions", "additionalDirectories")


@dataclass(slots=True)
class TrustRecord:
    """One project's digests. All of them count in each of its working trees."""

    # What the user last accepted, by working tree, since each branch may set other things.
    accepted: dict[str, list[str]] = field(default_factory=dict)
    saved: list[str] = field(default_factory=list)  # the rules that robota itself wrote
    offered: bool = False  # whether robota has offered to turn `claudeCode` on

    def accept(self, tree: Path, digests: Iterable[str]) -> None:
        self.accepted[str(tree)] = sorted({*self.accepted.get(str(tree), ()), *digests})


def directory(root: Path, text: str) -> Path:
    """A relative path that leaves a linked worktree means what it means from the main tree."""
    given = os.path.expanduser(text.replace("\0", ""))
    leaves = not Path(os.path.normpath(root / given)).is_relative_to(root)
    return real((in_project(root) if leaves else root) / given)


def digest(root: Path, entries: Sequence[Entry]) -> str:
    text = json.dumps([_content(root, entry) for entry in entries], default=dict)
    return hashlib.sha256(text.encode()).hexdigest()


def _content(root: Path, entry: Entry) -> list[object]:
    """What a digest covers: all that the repository controls, including link targets and `.env` values."""
    value = entry.value
    if entry.variable and (not entry.from_dotenv or entry.has(Trait.SECRET)):
        value = None
    if value and entry.key == DIRECTORIES:
        value = str(directory(root, value))
    return [entry.source, entry.key, entry.variable, value]


def trusted_digests(root: Path) -> set[str]:
    record = _read().get(str(in_project(root)), TrustRecord())
    return set(record.saved).union(*record.accepted.values())


def offered_projects() -> set[Path]:
    return {Path(root) for root, record in _read().items() if record.offered}


def record_trust(settings: Settings) -> None:
    """Trust what `settings.untrusted` showed, whatever has happened to the files since."""
    with editing(settings.root) as record:
        record.accepted = {tree: digests for tree, digests in record.accepted.items() if os.path.isdir(tree)}
        record.accepted[str(settings.root)] = sorted(settings.fingerprint)


@contextmanager
def editing(root: Path) -> Iterator[TrustRecord]:
    """A project's record, under the lock that also guards writes to its settings."""
    from filelock import FileLock, Timeout

    try:
        data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(data_dir() / "trust.lock", timeout=30):
            projects = _read()
            yield projects.setdefault(str(in_project(root)), TrustRecord())
            data = {"version": VERSION, "projects": projects}
            content = json.dumps(data, default=asdict, indent=2, sort_keys=True)
            write_atomically(_path(), f"{content}\n".encode(), mode=0o600)
    except Timeout:
        raise RobotaError(f"Another robota has kept {_path()} locked. Try again.") from None
    except OSError as error:
        raise RobotaError(f"Cannot save {error.filename or _path()}: {error.strerror}.") from None


def _path() -> Path:
    return data_dir() / "trust.json"


def _read() -> dict[str, TrustRecord]:
    try:
        data = json.loads(_path().read_bytes())
        if data["version"] > VERSION:
            raise UsageError(
                f"{_path()} has format version {data['version']}, and this robota reads {VERSION}. "
                "Upgrade robota."
            )
        if data["version"] < VERSION:
            return _from_version_1(data["projects"])
        return {root: _record(stored) for root, stored in data["projects"].items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(f"Cannot read {_path()}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(f"{_path()} is damaged. Delete it, and run `robota trust` again.") from None


def _record(stored: dict[str, Any]) -> TrustRecord:
    accepted = {tree: list(map(str, digests)) for tree, digests in stored["accepted"].items()}
    return TrustRecord(accepted, list(map(str, stored["saved"])), bool(stored["offered"]))


def _from_version_1(projects: dict[str, dict[str, list[str]]]) -> dict[str, TrustRecord]:
    """The file is rewritten with the next change to it.

    Release 0.1 gave a linked worktree a record of its own. Release 0.2 put it in the main tree's record,
    under its path, beside "shown", "saved" and "offered".
    """
    records: dict[str, TrustRecord] = {}
    for root, lists in projects.items():
        record = records.setdefault(str(in_project(Path(root))), TrustRecord())
        for name, items in lists.items():
            if name == "offered":
                record.offered = True
            elif name == "saved":
                record.saved = sorted({*record.saved, *map(str, items)})
            else:
                record.accept(Path(root if name == "shown" else name), map(str, items))
    return records
