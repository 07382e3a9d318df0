"""The parts that a loop works with, grouped by how long they live."""

import asyncio
import copy
import os
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from robota.context.prompt import Context, load_context
from robota.core.errors import RobotaError
from robota.core.events import ChecklistChanged, Event, Exchange, Notice
from robota.core.messages import Checklist, Plan
from robota.core.models import ModelInfo
from robota.core.modes import Mode
from robota.engine.questions import Questions
from robota.engine.recording import Recorder
from robota.engine.subagents.definitions import find_agents
from robota.engine.subagents.subagent import Subagent
from robota.execution.process.jobs import Jobs
from robota.execution.sandbox.bubblewrap import Bubblewrap, Confinement
from robota.permissions.gate import Gate
from robota.permissions.placement import Placement
from robota.provider.base import Provider
from robota.provider.known_limits import KnownLimits
from robota.sessions.entries import Note
from robota.sessions.session import Session
from robota.sessions.state import State
from robota.settings.resolved import Connection, Flags, Settings
from robota.tools.base import Span, Tool, Workspace
from robota.tools.toolbox import Toolbox

T = TypeVar("T")
_MOST_SUBAGENTS = 4  # at a time
_LAST_HOOK_SECONDS = 2  # that a hook in the background is given when its session ends


class Services:
    """What lives as long as the process."""

    def __init__(
        self, connect: Callable[[Connection], Provider], toolbox: Toolbox, sandbox: Bubblewrap
    ) -> None:
        self.toolbox, self.sandbox = toolbox, sandbox
        self._connect = connect
        self._providers: dict[Connection, Provider] = {}
        self.questions = Questions(self.emit)
        self.listeners: list[Callable[[Event], None]] = []
        # A search takes several descriptors and a process, so the reads of a reply queue for these.
        self.reading_slots = asyncio.Semaphore(8)
        self.subagent_slots = asyncio.Semaphore(_MOST_SUBAGENTS)
        self.exchanges: list[Exchange] = []  # of the run under way
        self.limits = KnownLimits()

    def provider(self, connection: Connection) -> Provider:
        """Each stays open to the end, as a switch may come while a request is under way."""
        if connection not in self._providers:
            self._providers[connection] = self._connect(connection)
        return self._providers[connection]

    async def close_providers(self) -> None:
        for provider in self._providers.values():
            await provider.close()

    def emit(self, event: Event) -> None:
        for listener in list(self.listeners):
            try:
                listener(event)
            except Exception as error:
                # A fault in a display must not end the run, nor leave a call without its result.
                report = {"message": f"Could not show {type(event).__name__}", "exception": error}
                asyncio.get_running_loop().call_exception_handler(report)

    def notice(self, text: str) -> None:
        self.emit(Notice(text))


class Policy:
    """What lives as long as the settings: the gate, what the user granted, the mode and the instructions."""

    def __init__(self, settings: Settings, services: Services, mode: Mode | None = None) -> None:
        self.settings, self.gate = settings, Gate(settings, services.toolbox.kinds, self._own_tmp)
        self._sandbox, self._has_sandbox = services.sandbox, False
        self.mode = mode or settings.modes[settings.mode]
        self.session_rules: list[str] = []
        self._saved_rules: list[tuple[Sequence[str], str]] = []  # since the settings were read, and where
        self.context = self.read_context()
        self.agents, self._agent_notices = find_agents(settings, self.may_read)

    @property
    def mode(self) -> Mode:
        return self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self.check_sandbox(mode)
        self._mode = mode

    def use(self, connection: Connection) -> None:
        """Hide this provider's secrets from commands, and from the gate, which fills in variables."""
        self.settings = self.settings.using(connection.name)
        self.gate.environment = self.settings.command_environment

    def check_sandbox(self, mode: Mode) -> None:
        """Raises UsageError if the mode needs a sandbox, and that does not work here."""
        if self.gate.is_sandboxed(mode) and not self._has_sandbox:
            self._sandbox.check(self.gate.workspace)
            self._has_sandbox = True

    @property
    def warnings(self) -> list[str]:
        return [*self.settings.notices, *self.gate.notices, *self.context.notices, *self._agent_notices]

    def read_context(self, flags: Flags | None = None) -> Context:
        """`flags` differ from this run's where a resumed session keeps its system prompt."""
        flags = flags or self.settings.flags
        self.context = load_context(replace(self.settings, flags=flags), self.may_read)
        for skill in self.context.skills:
            self.gate.open_for_reading(skill.path.parent)
        return self.context

    def serve(self, session: "OpenSession", rules: Sequence[str] = ()) -> None:
        """Turn to this session. Earlier "for this session" grants are forgotten, except for `rules`."""
        self.gate.forget_grants()
        for saved, file in self._saved_rules:
            self.gate.grant(saved, file)
        self.session_rules = []
        self.grant(rules)
        self.gate.open_for_reading(session.scratch)
        session.policies[:] = [self]

    def grant(self, rules: Sequence[str], saved_in: str = "") -> None:
        if saved_in:
            self._saved_rules.append((rules, saved_in))
        else:
            self.session_rules += rules
        self.gate.grant(rules, saved_in or "this session")

    def may_read(self, path: Path) -> bool:
        return self.gate.may_read(path, self.mode)

    def confinement(
        self, mode: Mode, placement: Placement | None = None, logs: Path | None = None
    ) -> Confinement:
        """It walks the workspace, so call it in a thread."""
        gate, settings = self.gate, self.settings
        return Confinement(
            writable=gate.workspace,
            protected=[*gate.protected_paths(), *gate.guarded_paths(mode)],
            hidden=[*gate.denied_paths(mode), *settings.credential_files],
            network=gate.network(mode),
            environment=settings.command_environment,
            hides_tokens=mode.sandboxed,
            logs=logs,
            git_places=[*map(Path, placement.git_places)] if placement else (),
            tracking=placement.tracking if placement else frozenset(),
        )

    def _own_tmp(self) -> str:
        with suppress(OSError, RobotaError):  # a command reports why the folder cannot be made
            return str(self._sandbox.temporary) if self._has_sandbox else ""
        return ""

    def relocate(self, path: Path) -> Path:
        """The file tools see the sandbox's /tmp. What only the user's /tmp holds is still found there."""
        if not (self.gate.is_sandboxed(self.mode) and self.may_read(path)):
            return path
        if not (own := self._sandbox.in_tmp(path, self.gate.workspace, self.settings.command_environment)):
            return path
        is_new = self.mode.sandboxed and not os.path.lexists(path)
        return own if is_new or os.path.lexists(own) else path


class OpenSession:
    """What lives as long as a session is open."""

    def __init__(
        self,
        log: Session,
        recorder: Recorder,
        connection: Connection,
        model: str,
        thinking: str | None,
        mode_thinking: str | None,
    ) -> None:
        self.log, self.connection, self.model = log, connection, model
        self.user_thinking = thinking
        self.mode_thinking = mode_thinking  # wins until the mode is left or the user picks a level
        self.recorder = recorder
        self.scratch, self.jobs = log.directory / "jobs", Jobs()
        self.prefix_is_new = False  # until its first request, it may still take in tools of MCP servers
        self.told_to_reload = False  # that its prefix has no way to the tools of MCP servers
        self.policies: list[Policy] = []  # the one that serves it now; a list, so that subagents share it
        self.partly_seen: dict[str, tuple[str, list[Span]]] = {}
        self._hooks: set[asyncio.Task[Any]] = set()  # those that run in the background

    @property
    def thinking(self) -> str | None:
        return self.mode_thinking or self.user_thinking

    def for_subagent(self, log: Session, model: str, thinking: str | None) -> "OpenSession":
        """With its own history and model. Jobs and undo stay shared, and it is not to be closed."""
        child = copy.copy(self)
        child.log, child.model, child.partly_seen = log, model, {}
        child.user_thinking, child.mode_thinking = thinking, None
        return child

    def start_hook(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        self._hooks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._hooks.discard)
        return task

    async def close(self) -> None:
        if self._hooks:
            _, late = await asyncio.wait(self._hooks, timeout=_LAST_HOOK_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        await self.jobs.close()
        self.recorder.close()
        self.log.close()


@dataclass(frozen=True, slots=True)
class Setup:
    """The three together. A reload or another session makes a new one, so it never changes during a run."""

    services: Services
    policy: Policy
    session: OpenSession
    subagent: Subagent | None = None

    @property
    def settings(self) -> Settings:
        return self.policy.settings

    @property
    def log(self) -> Session:
        return self.session.log

    @property
    def state(self) -> State:
        return self.session.log.state

    @property
    def current(self) -> "Setup":
        """For a job, which may outlive the settings that it was started under."""
        return replace(self, policy=self.session.policies[0])

    @property
    def mode(self) -> Mode:
        """With a subagent's own denials, for what a call reaches without naming it."""
        mode = self.policy.mode
        return replace(mode, deny=mode.deny + self.subagent.definition.disallowed) if self.subagent else mode

    def may_read(self, path: Path) -> bool:
        return self.policy.gate.may_read(path, self.mode)

    @property
    def workspace(self) -> Workspace:
        settings, policy, session = self.settings, self.policy, self.session
        return Workspace(
            settings.cwd,
            settings.root,
            session.scratch,
            settings.command_environment,
            self.may_read,
            self.state.seen,
            session.partly_seen,
            session.jobs,
            lambda: policy.gate.restricts_reading(self.mode),
            policy.relocate,
        )

    @property
    def connection(self) -> Connection:
        return self.session.connection

    @property
    def provider(self) -> Provider:
        return self.services.provider(self.connection)

    @property
    def info(self) -> ModelInfo:
        return self.services.limits.info(self.settings, self.connection, self.session.model)

    def is_offered(self, tool: Tool) -> bool:
        return not self.subagent or self.subagent.is_offered(tool)

    def emit(self, event: Event) -> None:
        for each in self.subagent.for_user(event) if self.subagent else [event]:
            self.services.emit(each)

    def notice(self, text: str) -> None:
        self.emit(Notice(text))

    def tell(self, text: str) -> None:
        """A note for the session's main model, since a subagent may have ended by now."""
        (self.subagent.log.parent if self.subagent else self.log).add(Note(text))

    def keep(self, entry: Plan | Checklist) -> None:
        self.log.add(entry)
        self.emit(ChecklistChanged(self.state.todos))
