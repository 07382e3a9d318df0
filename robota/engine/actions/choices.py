"""What the user picks for a session: the mode, the model, the thinking level and its name."""

from robota.core.errors import UsageError
from robota.core.events import ModeChanged
from robota.core.models import THINKING_LEVELS
from robota.core.modes import Mode, find_mode
from robota.engine.events import Events
from robota.engine.policy import Policy
from robota.engine.questions import Questions
from robota.engine.requests import choosing
from robota.engine.requests.model_choice import ModelChoice
from robota.engine.requests.providers import ProviderPool
from robota.sessions.entries import Chosen
from robota.sessions.session import Session

_CYCLE = ("default", "acceptEdits", "plan")


class Choices:
    """A change in mid-run holds from the next call."""

    def __init__(
        self,
        policy: Policy,
        model: ModelChoice,
        providers: ProviderPool,
        log: Session,
        questions: Questions,
        events: Events,
    ) -> None:
        self._policy, self._model, self._providers = policy, model, providers
        self._log, self._questions, self._events = log, questions, events

    def set_mode(self, name: str) -> Mode:
        policy = self._policy
        mode = self._mode_before() if name.strip() == "back" else find_mode(name, policy.settings.modes)
        policy.mode_was_picked = True
        if mode != policy.mode:
            policy.previous_mode = policy.mode.name
            self.enter_mode(mode)
            self._questions.reconsider()
        self.show_mode()
        return mode

    def enter_mode(self, mode: Mode) -> None:
        self._policy.mode, self._model.mode_thinking = mode, mode.thinking_level
        self._log.add(Chosen("mode", mode.name))

    def show_mode(self, unless: Mode | None = None) -> None:
        if (mode := self._policy.mode) != unless:
            self._events.emit(ModeChanged(mode, self._policy.gate.unasked(mode)))

    def _mode_before(self) -> Mode:
        if self._policy.previous_mode is None:
            raise UsageError("There is no earlier mode to go back to.")
        mode = find_mode(self._policy.previous_mode, self._policy.settings.modes)
        if mode.bypasses:
            raise UsageError(
                f"{mode.name} runs everything unasked, so it is entered only by name: /mode {mode.name}"
            )
        return mode

    def mode_after(self, mode: Mode) -> Mode:
        """The next one in the cycle of Shift-Tab."""
        modes, current = self._policy.settings.modes, mode.name
        names = [name for name in _CYCLE if name in modes and not modes[name].bypasses] or [current]
        return modes[names[(names.index(current) + 1) % len(names)] if current in names else names[0]]

    def set_model(self, text: str) -> None:
        """`text` may begin with a provider and a colon.

        The history stays. A request that is under way, and a subagent, finish with the earlier choice.
        """
        policy, model = self._policy, self._model
        connection, name = choosing.parse(policy.settings, model.connection, text)
        choosing.check(self._providers, policy.settings, connection, name)
        policy.use(connection)
        if connection.name != model.connection.name and connection.thinking != model.connection.thinking:
            model.user_thinking = connection.thinking
        model.connection, model.name = connection, name
        choosing.record(model, self._log, policy.settings)

    def set_thinking(self, level: str) -> None:
        """`default` leaves it to the model."""
        if level not in (*THINKING_LEVELS, "default"):
            raise UsageError(f"Unknown thinking level {level!r}. Use default, {', '.join(THINKING_LEVELS)}.")
        self._model.user_thinking, self._model.mode_thinking = None if level == "default" else level, None
        self._log.add(Chosen("thinking", level))

    def rename(self, name: str) -> None:
        if not name.strip():
            raise UsageError("Give the session's new name.")
        self._log.add(Chosen("name", " ".join(name.split())))
        self._log.save()
