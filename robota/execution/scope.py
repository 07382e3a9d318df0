"""What a call must leave as it is. The gate names the paths, the watcher keeps them, the guard checks."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Objection(NamedTuple):
    cause: str  # a clause such as "matches deny rule Edit(/migrations/**) in .robota/settings.json"
    is_denial: bool  # if not, the path only needs an approval: it is protected, or an ask rule names it


class Scope(Protocol):
    """It never changes. Paths are absolute, and no folder in them is a link."""

    @property
    def rules(self) -> object:
        """Equal for two scopes that guard the same paths, whatever is opened in them. False if none."""

    def guards(self, path: str, *, is_folder: bool = False, ignored: bool = False) -> bool:
        """Whether its old state has to be kept. `ignored` says that git ignores it."""

    def names_something_in(self, folder: str) -> bool:
        """Whether a rule spells out a path below this folder."""

    def may_match_in(self, folder: str) -> bool:
        """Whether a rule, such as one for `*.pem`, could match something below this folder."""

    def objection(self, path: str, *, is_folder: bool = False, ignored: bool = False) -> Objection | None:
        """Why the call may not change it, if it may not."""


class Scopes:
    """Those of all that runs at the same time. Nothing tells which of them made a change."""

    def __init__(self, scopes: Sequence[Scope] = ()) -> None:
        self._scopes = scopes
        self.rules = frozenset(scope.rules for scope in scopes if scope.rules)

    def guards(self, path: str, *, is_folder: bool = False, ignored: bool = False) -> bool:
        return any(scope.guards(path, is_folder=is_folder, ignored=ignored) for scope in self._scopes)

    def names_something_in(self, folder: str) -> bool:
        return any(scope.names_something_in(folder) for scope in self._scopes)

    def may_match_in(self, folder: str) -> bool:
        return any(scope.may_match_in(folder) for scope in self._scopes)

    def objection(self, path: str, *, is_folder: bool = False, ignored: bool = False) -> Objection | None:
        """One scope's denial holds for all. What the user opened for one of them is open."""
        found = [scope.objection(path, is_folder=is_folder, ignored=ignored) for scope in self._scopes]
        denial = next((each for each in found if each and each.is_denial), None)
        return denial or (found[0] if found and all(found) else None)
