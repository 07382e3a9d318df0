"""What a slash command is, and what it is given to work with."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from robota.core.events import Question
from robota.core.reports import Block, Report
from robota.engine.actions.choices import Choices
from robota.engine.actions.reversals import Reversals
from robota.engine.actions.switching import SessionSwitcher
from robota.engine.events import Events
from robota.engine.policy import Policy
from robota.engine.prompting.running_skills import skills_by_word
from robota.engine.questions import NO, YES, Questions
from robota.engine.requests.model_choice import ModelChoice
from robota.engine.runs import Runs
from robota.engine.sandboxing import Sandboxing
from robota.engine.view import EngineView
from robota.execution.process.jobs import Jobs
from robota.sessions.session import Session
from robota.tools.base import Workspace
from robota.tools.toolbox import Toolbox


@dataclass(frozen=True, slots=True)
class SlashCommand:
    name: str
    arguments: str  # as the help shows them; a command with none refuses any
    summary: str
    run: Callable[["Invocation", str], Awaitable[None]]
    choices: Callable[["Invocation"], dict[str, str]] | None = None  # arguments to complete, each with a note
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Invocation:
    """A command has one signature, so each is offered all of this, and uses what it needs."""

    runs: Runs
    sessions: SessionSwitcher
    view: Callable[[], EngineView]
    questions: Questions
    events: Events
    toolbox: Toolbox
    sandbox: Sandboxing
    # Of the session that was open when the command began.
    choices: Choices
    reversals: Reversals
    policy: Policy
    model: ModelChoice
    log: Session
    jobs: Jobs
    workspace: Callable[[], Workspace]
    commands: Mapping[str, SlashCommand]
    out: Report = field(default_factory=Report)

    def is_command(self, line: str) -> bool:
        """True for a mistyped command too. A line that starts with a path or a skill is a prompt."""
        word = re.split(r"\s", line, maxsplit=1)[0]
        if word.lower() in self.commands or word == "/":
            return True
        looks_like_one = re.fullmatch(r"/[^/.]*", word) is not None
        return (
            looks_like_one
            and word not in skills_by_word(self.policy.context.skills)
            and not os.path.lexists(word)
        )

    async def ask(self, question: Question) -> str | None:
        return await self.questions.ask(question)

    async def confirm(self, topic: str, title: str, *body: Block) -> bool:
        return await self.ask(Question("select", topic, title, body, {"No": NO, "Yes": YES})) == "Yes"
