"""The settings as they would be, if a file took the place of the project's `settings.json`."""

from dataclasses import replace
from pathlib import Path

from robota.errors import UsageError
from robota.settings.files import read_text, real
from robota.settings.layers import SHARED, USER, Layers
from robota.settings.resolved import RuleText, Sandbox, Settings
from robota.settings.schema import SettingsFile
from robota.settings.tables import mode_table, section
from robota.settings.trust import DIRECTORIES, directory


def with_candidate(settings: Settings, path: Path) -> Settings:
    """It needs no trust, since nothing runs by it."""
    path = path.expanduser()
    if not path.exists():
        raise UsageError(f"--settings {path}: there is no such file.")
    file = SettingsFile(read_text(path, str(path)), str(path))
    layers = Layers(settings.root, settings.flags)
    replaced = {SHARED, *(source for source, each in layers.paths.items() if real(each) == real(path))}
    kept = [entry for entry in layers.entries if entry.source not in replaced]
    entries = sorted([*file.entries, *kept], key=lambda entry: entry.source != USER)  # weakest first
    rooted = [*((None, entry) for entry in entries), *layers.enclosing]

    def rules(name: str) -> tuple[RuleText, ...]:
        return tuple(
            RuleText(e.value, e.source, root) for root, e in rooted if e.key == ("permissions", name)
        )

    directories = [directory(settings.root, entry.value) for entry in entries if entry.key == DIRECTORIES]
    directories += [directory(settings.cwd, str(added)) for added in settings.flags.add_dirs]
    permissions = replace(
        settings.permissions,
        allow=rules("allow"),
        ask=rules("ask"),
        deny=rules("deny"),
        approved=rules("approved"),
        additional_directories=tuple(directories),
    )
    return replace(
        settings,
        permissions=permissions,
        modes={**settings.modes, **mode_table(entries)},
        sandbox=Sandbox(**section(entries, "sandbox")),
        notices=(*settings.notices, *file.warnings),
    )
