"""The questions about a project's settings. They may come before there is an engine."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from robota.core.errors import RobotaError
from robota.core.events import Question
from robota.core.reports import Line
from robota.engine.questions import NO, YES
from robota.settings.layers import LOCAL, USER
from robota.settings.load import load_settings
from robota.settings.resolved import Settings
from robota.settings.switch import Offer, find_offer, settle
from robota.settings.trust import record_trust
from robota.system.paths import shorten
from robota.system.text import show_controls

_TRUST = "Trust these settings"
_CANCEL = "Cancel"
_USE = "Use them"


async def review_settings(
    settings: Settings, ask: Callable[[Question], Awaitable[str | None]], *, moving: bool = False
) -> Settings | None:
    """Ask about the settings that wait for trust, and then about Claude Code's.

    Returns the settings that hold now: the same object, if nothing changed. When `moving` to another
    directory, only trust is asked for, and the user may cancel the move, which returns None.
    """
    if settings.untrusted:
        answer = await ask(_trust_question(settings, can_cancel=moving))
        if answer == _CANCEL:
            return None
        if answer == _TRUST:
            record_trust(settings)
            settings = load_settings(settings.cwd, settings.flags)
    if not moving and (offer := find_offer(settings)):
        settings = _after_offer(settings, offer, await ask(_offer_question(offer)))
    return settings


def _trust_question(settings: Settings, *, can_cancel: bool) -> Question:
    """A `select`, so that a client which confirms every approval does not trust every repository too."""
    lines = [
        f"The settings of {show_controls(shorten(settings.root))} ask for your trust. They would set:\n",
        *(f"  {line}" for line in settings.untrusted),
        "\nIf you decline, robota goes on without them. A change to them will ask again.",
    ]
    options: dict[str, tuple[str, ...]] = {"Go on without them": NO, _TRUST: YES}
    if can_cancel:
        options[_CANCEL] = ("c", "cancel")
    return Question("select", "trust", "Trust them?", tuple(map(Line.of, lines)), options)


def _offer_question(offer: Offer) -> Question:
    lines = [
        "robota can use more of your Claude Code set-up. With claudeCode on, these would hold:\n",
        *(f"  {line}" for line in (*offer.grants, "commands that only read run unasked")),
        "\nThe project's instructions, commands, skills and denials hold either way.",
        *offer.unused,
        f'If you agree, "claudeCode": true is saved in {LOCAL}.',
        f"In {USER} it would hold everywhere. You are asked only once.",
    ]
    options = {"Go on without them": NO, _USE: YES}
    return Question("select", "trust", "Use them?", tuple(map(Line.of, lines)), options)


def _after_offer(settings: Settings, offer: Offer, answer: str | None) -> Settings:
    """The settings that hold now: the same object, if the offer was declined."""
    if answer is None:  # dismissed, so it is made again next time
        return settings
    try:
        settle(offer, accepted=answer == _USE)
    except RobotaError as error:
        return replace(settings, notices=(*settings.notices, f"{error} claudeCode stays off."))
    return load_settings(settings.cwd, settings.flags) if answer == _USE else settings
