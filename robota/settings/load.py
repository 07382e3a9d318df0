"""From the layers to the `Settings` that the rest of robota reads."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from robota.core.errors import UsageError
from robota.core.modes import Mode
from robota.core.providers import DEFAULT_PROVIDER, KINDS
from robota.settings import environment
from robota.settings.fields import Trait, Values
from robota.settings.flag_lists import split_items
from robota.settings.hooks import Hook
from robota.settings.layers import API_KEY, Layers, shown
from robota.settings.mcp import resolve_servers
from robota.settings.providers import Providers
from robota.settings.resolved import Flags, Permissions, RuleTest, RuleText, Settings
from robota.settings.schema import MODE, Entry, default_entries, merge
from robota.settings.tables import folded_mode, mode_table, model_table, named_mode
from robota.settings.trust import DIRECTORIES, directory
from robota.system.paths import real
from robota.system.text import show_controls

_NO_FLAGS = Flags()
_DEFAULTS = [entry for entry in default_entries() if not entry.has(Trait.JOINS)]


@dataclass(frozen=True, slots=True)
class Setting:
    key: str
    value: str
    source: str


def load_settings(cwd: Path, flags: Flags = _NO_FLAGS) -> Settings:
    """Raises UsageError for a broken file or flag."""
    return _resolve(real(cwd), flags, Layers(cwd, flags))


def _resolve(cwd: Path, flags: Flags, layers: Layers) -> Settings:
    entries = [*_DEFAULTS, *layers.entries]
    strongest = {entry.key: entry for entry in entries}
    modes = mode_table(entries)
    values: Values = merge(layers.entries)
    hooks, hook_notices = _hooks(values, layers.entries)
    notices = [*layers.notices, *layers.dotenv.notices, *hook_notices, *environment.env_warnings(entries)]
    providers = Providers(layers)
    connections = {name: providers.connection(name) for name in providers.names}
    first = connections[providers.chosen]
    servers, server_notices = resolve_servers(entries, layers.root, cwd, KINDS[first.kind])
    notices += server_notices
    settings = Settings(
        cwd=cwd,
        root=layers.root,
        flags=replace(flags, skills_dirs=_existing(cwd, flags.skills_dirs, "--skills-dir")),
        values=values,
        mode=_mode_name(strongest[MODE], modes, layers.waiting),
        modes=modes,
        models=model_table(values, entries),
        providers=connections,
        provider=providers.chosen,
        permissions=permissions_of(layers.entries, layers, cwd, flags),
        sandbox=values.sandbox,
        command_environment=environment.for_commands(entries, pass_credentials=values.pass_credentials),
        hooks=hooks,
        hook_notices=hook_notices,
        mcp_servers=servers,
        credential_files=_credential_files(layers),
        notices=tuple(dict.fromkeys(notices)),
        waiting=layers.grouped(layers.waiting),
        unread=tuple(layers.unread),
        unused=tuple(map(show_controls, dict.fromkeys(layers.unused))),
        fingerprint=tuple(sorted(layers.fingerprint)),
    )
    return _with_fallback_ids(settings.using(providers.chosen))


def _hooks(values: Values, entries: Sequence[Entry]) -> tuple[tuple[Hook, ...], tuple[str, ...]]:
    if not values.hooks or values.disable_all_hooks:
        return (), ()
    from robota.settings.hook_reading import read_hooks

    return read_hooks(entries)


def _with_fallback_ids(settings: Settings) -> Settings:
    flags = settings.flags
    fallbacks = tuple(dict.fromkeys(map(settings.model_id, split_items(flags.fallback_models))))
    return replace(settings, flags=replace(flags, fallback_models=fallbacks))


def _mode_name(entry: Entry, modes: dict[str, Mode], waiting: Sequence[Entry]) -> str:
    try:
        return named_mode(entry, modes).name
    except UsageError:
        wanted = entry.value.strip().casefold()
        for held in waiting:
            if held.key[0] == "modes" and folded_mode(held) == wanted:
                raise UsageError(
                    f"{entry.where}: the mode {entry.value} is defined in {held.source}, which is not "
                    "trusted yet. Run `robota trust`, or pass --trust for one run."
                ) from None
        raise


def _existing(cwd: Path, paths: Sequence[Path], flag: str) -> tuple[Path, ...]:
    found = {path: directory(cwd, str(path)) for path in paths}
    for given, path in found.items():
        if not os.path.isdir(path):
            raise UsageError(f"{flag} {given}: there is no such directory.")
    return tuple(found.values())


def permissions_of(entries: Sequence[Entry], layers: Layers, cwd: Path, flags: Flags) -> Permissions:
    """What these entries say, with the restrictions of enclosing projects."""
    added = _existing(cwd, flags.add_dirs, "--add-dir")
    rooted = [*((None, entry) for entry in entries), *layers.enclosing]

    def rules(name: str) -> tuple[RuleText, ...]:
        found = (_rule_text(e, root) for root, e in rooted if e.key == ("permissions", name))
        return tuple(dict.fromkeys(found))

    directories = [directory(layers.root, e.value) for e in entries if e.key == DIRECTORIES]
    tests = [entry for entry in entries if entry.key == ("permissions", "tests")]
    return Permissions(
        allow=rules("allow"),
        ask=rules("ask"),
        deny=rules("deny"),
        approved=rules("approved"),
        additional_directories=tuple(dict.fromkeys([*directories, *added])),
        allow_outside=flags.allow_outside,
        tests=tuple(RuleTest(**dict(test.value), source=test.source) for test in tests),
        mode_denials=tuple(
            (folded_mode(entry), _rule_text(entry, root))
            for root, entry in layers.enclosing
            if entry.key[0] == "modes"
        ),
    )


def _rule_text(entry: Entry, root: Path | None) -> RuleText:
    return RuleText(entry.value, entry.source, root, entry.from_claude_code)


def _credential_files(layers: Layers) -> tuple[Path, ...]:
    keys = [entry for entry in (*layers.entries, *layers.waiting) if environment.holds_secret(entry)]
    paths = [
        layers.paths[entry.source] for entry in keys if not entry.variable and entry.source in layers.paths
    ]
    paths += [layers.project / entry.source for entry in keys if not entry.variable]  # the main tree's copy
    if layers.dotenv_key or any(entry.from_dotenv for entry in keys):
        paths.append(layers.dotenv.path)
    paths += environment.sdk_credential_files()
    return tuple(dict.fromkeys(real(path) for path in paths if os.path.exists(path)))


def describe_settings(cwd: Path, flags: Flags = _NO_FLAGS) -> list[Setting]:
    """Each value in force with its source, a row for each rule. What waits for trust is not among them."""
    layers = Layers(cwd, flags)
    settings = _resolve(real(cwd), flags, layers)
    added = [Entry(DIRECTORIES, str(path), "--add-dir") for path in flags.add_dirs]
    in_use = [*_fallback_key(settings), *Providers(layers).in_force(settings.provider)]
    entries = [
        *_DEFAULTS,
        *in_use,
        *(entry for entry in layers.entries if entry.key[0] != "provider"),
        *added,
    ]
    rows: dict[str, list[Setting]] = {}
    for entry in [*entries, *(entry for _, entry in layers.enclosing)]:
        source = entry.source
        if entry.variable:
            source += f" ($ENV:{entry.variable}{' in .env' if entry.from_dotenv else ''})"
        row = Setting(entry.name, "not set" if entry.value is None else shown(entry), source)
        rows[entry.name] = [*rows.get(entry.name, []), row] if entry.has(Trait.JOINS) else [row]
    return [row for name in sorted(rows) for row in rows[name]]


def _fallback_key(settings: Settings) -> list[Entry]:
    if settings.provider != DEFAULT_PROVIDER:
        return []
    names = [name for name in (environment.KEY_VARIABLE, "ANTHROPIC_AUTH_TOKEN") if os.environ.get(name)]
    sources = names or ([".env"] if settings.connection.dotenv_api_key else [])
    return [Entry(API_KEY, "***", sources[0]) if sources else Entry(API_KEY, None, "default")]
