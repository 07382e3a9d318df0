"""The providers that a session can use, and which settings belong to each.

A key, an address and a model belong to one provider. Under `provider` that is the one which the same file
names, else the one that a weaker file names. So choosing another provider never takes a key along.
"""

from collections.abc import Sequence
from dataclasses import replace

from robota.core.errors import UsageError
from robota.core.models import THINKING_LEVELS, ThinkingLevel
from robota.core.providers import DEFAULT_PROVIDER, KINDS, SERVERS_OWN_MODEL
from robota.settings.environment import KEY_VARIABLE, from_environment, is_url
from robota.settings.fields import Provider, Trait
from robota.settings.given import GIVEN
from robota.settings.layers import API_KEY, BASE_URL, LOCAL, SHARED, USER, Layers, shown
from robota.settings.resolved import Connection
from robota.settings.schema import Entry, merge

NAME, MODEL, LEVEL = ("provider", "name"), ("provider", "model"), ("provider", "thinkingLevel")
_OWNED = (API_KEY, BASE_URL, MODEL)
_FILES = (USER, SHARED, LOCAL, GIVEN)  # weakest first
_CLAUDE_KINDS = [name for name, kind in KINDS.items() if kind.model]


class Providers:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        # A preference applies without trust, so it alone must not define a provider.
        own = [e.key[1] for e in layers.entries if e.key[0] == "providers" and not e.has(Trait.PREFERENCE)]
        self.names = list(dict.fromkeys([*KINDS, *own]))
        chosen = [entry for entry in layers.entries if entry.key == NAME]
        self.chosen = self._known(chosen[-1]) if chosen else DEFAULT_PROVIDER

    def _spelt(self, name: str) -> str:
        return name if name in self.names else name.strip().casefold()

    def _known(self, entry: Entry) -> str:
        if (name := self._spelt(entry.value)) in self.names:
            return name
        for held in self._layers.waiting:
            if held.key[:2] == ("providers", entry.value):
                raise UsageError(
                    f"{entry.where}: the provider {entry.value} is defined in {held.source}, which is not "
                    "trusted yet. Run `robota trust`, or pass --trust for one run."
                )
        names = ", ".join(self.names)
        raise UsageError(f"{entry.where}: unknown provider {entry.value!r}. Use one of: {names}.")

    def _owners(self, entry: Entry) -> Sequence[str]:
        """The providers to which an entry under `provider` applies."""
        if entry.key not in _OWNED:
            return self.names
        if entry.source.startswith("ANTHROPIC_"):
            return _CLAUDE_KINDS if entry.key == MODEL else [DEFAULT_PROVIDER]
        if entry.source not in _FILES:  # a flag
            return [self.chosen]
        return self._owners_in_file(entry)

    def _owners_in_file(self, entry: Entry) -> Sequence[str]:
        named, untrusted = _names(self._layers.entries), _names(self._layers.waiting)
        if entry.source in (SHARED, LOCAL):
            named |= untrusted
        elif (
            entry.source in untrusted
        ):  # the project's .env gives the name, and must not place the user's key
            return []
        files = [file for file in _FILES[: _FILES.index(entry.source) + 1] if file in named]
        owner = self._spelt(named[files[-1]]) if files else DEFAULT_PROVIDER
        if entry.source != GIVEN or GIVEN in named or owner == self.chosen:
            return [owner]
        if entry.key == MODEL:
            return [self.chosen]
        raise UsageError(
            f"{entry.where}: say with provider.name whose {entry.key[1]} this is: "
            f"{owner}'s or {self.chosen}'s."
        )

    def in_force(self, name: str) -> list[Entry]:
        return [entry for entry in self._written(name) if entry.value is not None]

    def _written(self, name: str) -> list[Entry]:
        """All that applies to this provider, weakest first, as if it stood under `provider`."""
        shared, own, overrides = list[Entry](), list[Entry](), list[Entry]()
        for entry in self._layers.written:
            if entry.key[:2] == ("providers", name) and entry.key[2] != "name":
                own.append(replace(entry, key=("provider", entry.key[2])))
            elif entry.key[0] == "provider" and name in self._owners(entry):
                in_file = entry.source in _FILES
                (overrides if not in_file else own if entry.key in _OWNED else shared).append(entry)
        kind = KINDS[self._kind(name)]
        default = [Entry(MODEL, kind.model or SERVERS_OWN_MODEL, "default")]
        if name not in KINDS:  # an entry of the user's gets nothing from the environment
            return [*default, *shared, *own, *overrides]
        key, url = _variable(API_KEY, kind.key_variable), _variable(BASE_URL, kind.url_variable)
        return [*default, *key, *shared, *own, *url, *overrides]

    def _kind(self, name: str) -> str:
        given = [entry for entry in self._layers.entries if entry.key == ("providers", name, "name")]
        usual = name if name in KINDS else DEFAULT_PROVIDER
        kind = given[-1].value.casefold() if given else usual
        if kind not in KINDS:
            raise UsageError(f"{given[-1].where}: providers.{name}.name must be one of: {', '.join(KINDS)}.")
        if name in KINDS and kind != name:
            raise UsageError(f"{given[-1].where}: {name} is built in. Give this provider another name.")
        return kind

    def connection(self, name: str) -> Connection:
        entries = self.in_force(name)
        strongest = {entry.key: entry for entry in entries}
        values: Provider = merge(entries, ("provider",))
        url, key = strongest.get(BASE_URL), strongest.get(API_KEY)
        # A variable that is meant for a provider which is not in use must not stop the start.
        if url and not is_url(url.value) and (name == self.chosen or url.text):
            raise UsageError(
                f"{url.where}: {shown(url)!r} is not a URL. Write it like http://localhost:8080."
            )
        return Connection(
            base_url=values.base_url,
            api_key=values.api_key,
            dotenv_api_key=self._layers.dotenv_key if name == DEFAULT_PROVIDER else None,
            stall_seconds=values.stall_seconds,
            max_retries=values.max_retries,
            retry_seconds=values.retry_seconds,
            name=name,
            kind=self._kind(name),
            key_source=(f"apiKey in {key.source}" if key.text else key.source) if key else "",
            model=values.model,
            thinking=_level(strongest[LEVEL]) if LEVEL in strongest else None,
            refusal=self._misplaced_key(name) or self._unfilled(name),
        )

    def _misplaced_key(self, name: str) -> str:
        """Whoever changes `provider.name` and forgets the key below it must not send Anthropic's away."""
        keys = [entry for entry in self._written(name) if entry.key == API_KEY]
        if name == DEFAULT_PROVIDER or not keys or keys[-1].variable != KEY_VARIABLE:
            return ""
        own = (entry for entry in self._layers.written if entry.key == ("providers", name, "apiKey"))
        if any(entry.variable == KEY_VARIABLE for entry in own):
            return ""
        return (
            f"{keys[-1].where}: provider.apiKey would send {KEY_VARIABLE} to {name}. "
            f"Remove that line, or move it to providers.{name}.apiKey if you mean it."
        )

    def _unfilled(self, name: str) -> str:
        """Names an empty variable for the key or the address, since a weaker one must not stand in."""
        kind = KINDS[self._kind(name)]
        usual = [kind.key_variable, kind.url_variable] if name in KINDS else []
        usual += [KEY_VARIABLE, "ANTHROPIC_BASE_URL"] if name == DEFAULT_PROVIDER else []
        strongest = {entry.key: entry for entry in self._written(name) if entry.key in (API_KEY, BASE_URL)}
        return " ".join(
            f"{entry.source}: the {entry.key[1]} of {name} names $ENV:{entry.variable}, which has no value. "
            "Export it, or trust the project whose .env holds it."
            for entry in strongest.values()
            if entry.value is None and entry.variable not in (None, *usual)
        )


def _names(entries: Sequence[Entry]) -> dict[str, str]:
    """The provider that each file names."""
    return {entry.source: entry.value for entry in entries if entry.key == NAME and entry.value}


def _variable(key: tuple[str, str], name: str | None) -> list[Entry]:
    value = name and from_environment(name)
    return [Entry(key, value, name)] if name and value else []


def _level(entry: Entry) -> ThinkingLevel:
    for level in THINKING_LEVELS:
        if level == entry.value.strip().lower():
            return level
    levels = ", ".join(THINKING_LEVELS)
    raise UsageError(f"{entry.where}: unknown thinking level {entry.value!r}. Use one of: {levels}.")
