"""Holding back what a project may not set until it is trusted."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from robota.core.errors import UsageError
from robota.core.modes import MODES, POLICIES, Mode, find_mode
from robota.settings.environment import KEY_VARIABLE
from robota.settings.fields import Trait, declared
from robota.settings.given import GIVEN
from robota.settings.schema import MODE, Entry
from robota.settings.tables import mode_table, named_mode
from robota.settings.trust import digest, trusted_digests
from robota.system.paths import real
from robota.system.projects import in_project


class TrustFilter:
    def __init__(self, root: Path, paths: Mapping[str, Path], own: Collection[str], trust_all: bool) -> None:
        """`paths` gives the file of each source, and `own` the sources that the user controls."""
        self._root, self._project = root, in_project(root)
        self._paths, self._own, self._trust_all = paths, own, trust_all
        self.waiting: list[Entry] = []
        self.fingerprint: set[str] = set()  # the digests that trusting the project would record

    @cached_property
    def _trusted(self) -> set[str]:
        return trusted_digests(self._root)

    def passes(self, entries: Sequence[Entry], given: Sequence[Entry] = ()) -> bool:
        """Whether these are trusted, as a whole and together with `given`. If not, they wait."""
        if not entries:
            return True
        mark = digest(self._root, [*entries, *given])
        trusted = mark in self._trusted
        if trusted or not self._trust_all:
            self.fingerprint.add(mark)
        if not (trusted or self._trust_all):
            self.waiting += entries
        return trusted or self._trust_all

    def admit(self, entries: list[Entry]) -> list[Entry]:
        """Those that apply. The others are added to `waiting`."""
        entries = [entry for entry in entries if not self._restates_default(entry, entries)]
        guarded = [entry for entry in entries if self._needs_trust(entry)]
        # Grants are trusted one by one. The rest is trusted as one set, since removing a setting can do
        # harm too: if a gateway's own key were removed, the user's key would be sent there.
        whole = [entry for entry in guarded if not entry.has(Trait.GRANTS) and entry.key != MODE]
        whole.sort(key=lambda entry: (entry.source, entry.key))
        self.passes(whole)
        for entry in guarded:
            if entry.has(Trait.GRANTS):
                self.passes([entry])
        held = set(map(id, self.waiting))
        admitted = [entry for entry in entries if id(entry) not in held]
        for entry in guarded:
            if entry.key == MODE and not self._is_careful(entry, admitted):
                self.passes([entry], given=whole)
        held = set(map(id, self.waiting))
        return [entry for entry in admitted if id(entry) not in held]

    def _needs_trust(self, entry: Entry) -> bool:
        if entry.source in self._own:  # waits only where the repository's .env fills in the value
            return entry.from_dotenv and not (entry.has(Trait.SECRET) or entry.has(Trait.PREFERENCE))
        if entry.has(Trait.RESTRICTS) or (entry.has(Trait.SAFE_IF_TRUE) and entry.value is True):
            return False
        return not entry.has(Trait.PREFERENCE) or self._is_indirect(entry)

    def _is_indirect(self, entry: Entry) -> bool:
        path = real(self._paths[entry.source])
        return bool(entry.variable) or not any(map(path.is_relative_to, (self._root, self._project)))

    def _is_careful(self, entry: Entry, admitted: Sequence[Entry]) -> bool:
        """Whether a project's default mode asks at least as much as `default` and the user's own choice."""
        if self._is_indirect(entry) or not entry.value:
            return False
        table = mode_table(admitted)
        lasting = (e for e in admitted if e.source in self._own and e.source != GIVEN)
        chosen = [e.value for e in lasting if e.key == MODE and e.value]
        with suppress(UsageError):
            mode, own = find_mode(entry.value, table), find_mode(["default", *chosen][-1], table)
            return mode == own or (_no_looser(mode, MODES["default"]) and _no_looser(mode, own))
        if not any(waiting.key[0] == "modes" for waiting in self.waiting):
            named_mode(entry, table)  # raises for an unknown mode, which trust would not mend
        return False

    def _restates_default(self, entry: Entry, entries: Sequence[Entry]) -> bool:
        """A project that only repeats a default, or names the key's usual variable, needs no trust.

        Such an entry is in no digest, so changing this test would void the trust that users have stored.
        """
        if entry.source in self._own:
            return False
        usual_key = entry.name == "provider.apiKey" and entry.variable == KEY_VARIABLE
        is_default = entry.has(Trait.SAFE_IF_DEFAULT) and entry.value == declared(entry.key).field.default
        if not usual_key and (entry.variable or not is_default):
            return False
        alike = (other for other in entries if other.key == entry.key)
        return all((other.value, other.variable) == (entry.value, entry.variable) for other in alike)


def _no_looser(mode: Mode, other: Mode) -> bool:
    extra = set(mode.allow) - set(other.allow)
    return (
        POLICIES.index(mode.policy) <= POLICIES.index(other.policy)
        and (not extra or other.bypasses)
        and set(other.deny) <= set(mode.deny)
        and mode.strict >= other.strict
        and (mode.sandboxed <= other.sandboxed or other.bypasses)  # the sandbox lets commands run unasked
    )
