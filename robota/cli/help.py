"""`--help` in groups, without most aliases."""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperOption

OTHER = "Other"
_SHOWN_ALIASES = ("--permission-mode",)


class GroupedHelp(TyperCommand):
    """An option is listed under its `rich_help_panel`. Any long name after its first is an alias."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, TyperOption) and (row := _without_aliases(option).get_help_record(ctx)):
                groups.setdefault(option.rich_help_panel or OTHER, []).append((row[0], option.help or ""))
        for title in sorted(groups, key=lambda title: title == OTHER):
            with formatter.section(title):
                formatter.write_dl(groups[title])


def _without_aliases(option: TyperOption) -> TyperOption:
    aliases = [name for name in option.opts if name.startswith("--")][1:]
    shown = copy(option)
    shown.opts = [name for name in option.opts if name not in aliases or name in _SHOWN_ALIASES]
    return shown
