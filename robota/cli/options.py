"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

_PERMISSIONS = "Permissions"
_MODEL = "Model"
_SESSION = "Session"
_CONTEXT = "Context"


def new_app(summary: str | None = None, *, completion: bool = False) -> Typer:
    return Typer(
        help=summary,
        add_completion=completion,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


Mode = Annotated[
    str | None,
    Option(
        "--permission-mode",
        "--mode",
        metavar="MODE",
        help="default, acceptEdits, plan, ask, review, build, debug, cowork, bypassPermissions, yolo, or your own.",
        rich_help_panel=_PERMISSIONS,
    ),
]
Plan = Annotated[bool, Option("--plan", help="Short for --mode plan.", rich_help_panel=_PERMISSIONS)]
Allowed = Annotated[
    list[str] | None,
    Option(
        "--allowedTools",
        metavar="RULES",
        help="Allow rules for this run, such as 'Bash(npm test *),Edit'. Repeatable.",
        rich_help_panel=_PERMISSIONS,
    ),
]
Disallowed = Annotated[
    list[str] | None,
    Option(
        "--disallowedTools", metavar="RULES", help="Deny rules for this run.", rich_help_panel=_PERMISSIONS
    ),
]
Trust = Annotated[
    bool, Option("--trust", help="Trust the project's settings for this run.", rich_help_panel=_PERMISSIONS)
]
AddDir = Annotated[
    list[Path] | None,
    Option(
        "--add-dir", metavar="DIR", help="Add a directory to the workspace.", rich_help_panel=_PERMISSIONS
    ),
]
AllowOutside = Annotated[
    bool,
    Option(
        "--allow-outside",
        help="Treat files outside the workspace like those in it.",
        rich_help_panel=_PERMISSIONS,
    ),
]
Sandbox = Annotated[
    bool, Option("--sandbox", help="Run commands under bubblewrap (Linux).", rich_help_panel=_PERMISSIONS)
]

Model = Annotated[
    str | None, Option("--model", metavar="ID", help="The model to use.", rich_help_panel=_MODEL)
]
BaseUrl = Annotated[
    str | None,
    Option(
        "--base-url", metavar="URL", help="A gateway or local server; needs no key.", rich_help_panel=_MODEL
    ),
]
Thinking = Annotated[
    str | None,
    Option(
        "--thinking",
        metavar="LEVEL",
        help="off, minimal, low, medium, high, xhigh or max.",
        rich_help_panel=_MODEL,
    ),
]
MaxTurns = Annotated[
    int | None,
    Option(
        "--max-turns", metavar="N", min=1, help="Most model requests for one prompt.", rich_help_panel=_MODEL
    ),
]
MaxBudget = Annotated[
    float | None,
    Option(
        "--max-budget-usd",
        metavar="X",
        min=0,
        help="Stop once the session has cost this.",
        rich_help_panel=_MODEL,
    ),
]

Continue = Annotated[
    bool, Option("--continue", "-c", help="Resume this directory's newest session.", rich_help_panel=_SESSION)
]
Resume = Annotated[
    str | None,
    Option(
        "--resume",
        "-r",
        metavar="ID",
        help="Resume a session by id, prefix or name.",
        rich_help_panel=_SESSION,
    ),
]
Fork = Annotated[bool, Option("--fork", help="With -c or -r: work on a copy.", rich_help_panel=_SESSION)]

NoContextFiles = Annotated[
    bool, Option("--no-context-files", help="Leave out AGENTS.md and CLAUDE.md.", rich_help_panel=_CONTEXT)
]
SkillsDir = Annotated[
    list[Path] | None,
    Option("--skills-dir", metavar="DIR", help="Look for skills here first.", rich_help_panel=_CONTEXT),
]
AppendSystemPrompt = Annotated[
    str | None,
    Option(
        "--append-system-prompt", metavar="TEXT", help="Add to the system prompt.", rich_help_panel=_CONTEXT
    ),
]
