"""What is left unread while `claudeCode` is off, and the offer to turn it on."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from robota.core.errors import UsageError
from robota.settings.claude import CLAUDE_LOCAL, CLAUDE_SERVERS, CLAUDE_SHARED, CLAUDE_USER
from robota.settings.fields import Trait
from robota.settings.layers import LOCAL, SWITCH, Layers, is_home
from robota.settings.resolved import Settings
from robota.settings.save import add_entries
from robota.settings.schema import Entry
from robota.settings.trust import editing, offered_projects
from robota.system.projects import in_project
from robota.system.text import show_controls

_IN_HOME = ("settings.json", "CLAUDE.md", "rules", "commands", "skills", "agents")
_PROJECTS = (CLAUDE_SHARED, CLAUDE_LOCAL, CLAUDE_SERVERS)


@dataclass(frozen=True, slots=True)
class Offer:
    root: Path
    grants: tuple[str, ...]  # a line for each setting that would come into force
    fingerprint: frozenset[str]  # of just those, whatever happens to the files meanwhile
    unused: tuple[str, ...]  # sentences on what would still have no effect


def unread_notices(settings: Settings) -> list[str]:
    """For commands that cannot make the offer, which tells the same."""
    if not (names := _left_unread(settings)):
        return list(settings.unused)
    return [
        *settings.unused,
        f"Left unread, as claudeCode is off: {show_controls('; '.join(names))}. "
        'Pass --claude-code, or set "claudeCode": true, to use what carries over.',
    ]


def _left_unread(settings: Settings) -> list[str]:
    return [*(file.describe() for file in settings.unread), *_users_files(settings)]


def _users_files(settings: Settings) -> list[str]:
    """None for a user who has set `claudeCode`, either way: they know."""
    if _is_set(settings):
        return []
    names = [name for name in _IN_HOME if os.path.exists(Path.home() / ".claude" / name)]
    return [f"{', '.join(names)} (~/.claude)"] if names else []


def _is_set(settings: Settings) -> bool:
    return "claude_code" in settings.values.model_fields_set


def find_offer(settings: Settings) -> Offer | None:
    """It is made once for each project that has such files, and once in all for those in ~/.claude."""
    if _is_set(settings) or not _left_unread(settings) or is_home(settings.root):
        return None
    # The answer outlasts this run, so the offer also shows what this run's flags leave out.
    flags = replace(settings.flags, trust=False, bare=False, strict_mcp_config=False)
    off = Layers(settings.cwd, flags)
    try:
        on = Layers(settings.cwd, replace(flags, claude_code=True))
    except UsageError:
        return None  # with `claudeCode` on, robota would not start
    sources = (CLAUDE_USER, *_PROJECTS)
    grants = [e for e in (*on.entries, *on.waiting) if e.source in sources and not e.has(Trait.RESTRICTS)]
    users, offered = _users_files(settings), offered_projects()
    worth_asking = any(entry.source in _PROJECTS for entry in grants) or (users and not offered)
    if not worth_asking or off.project in offered or any(entry.key == SWITCH for entry in off.waiting):
        return None
    fingerprint, unused = frozenset(on.fingerprint - off.fingerprint), tuple(map(show_controls, on.unused))
    lines = (setting.describe() for setting in on.grouped(grants))
    return Offer(settings.root, (*lines, *users), fingerprint, unused)


def settle(offer: Offer, *, accepted: bool) -> None:
    """Raises RobotaError if the answer cannot be saved."""
    if accepted:
        add_entries(offer.root, [Entry(SWITCH, True, LOCAL)], LOCAL)
    with editing(offer.root) as record:
        record.offered = True
        if accepted:
            record.accept(in_project(offer.root), offer.fingerprint)
