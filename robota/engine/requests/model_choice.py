"""The provider, model and thinking level that one agent uses."""

from robota.core.models import ModelInfo
from robota.engine.policy import Policy
from robota.engine.requests.providers import ProviderPool
from robota.provider.base import Provider
from robota.settings.resolved import Connection


class ModelChoice:
    def __init__(
        self, providers: ProviderPool, policy: Policy, connection: Connection, name: str, thinking: str | None
    ) -> None:
        self._providers, self._policy = providers, policy
        self.connection, self.name = connection, name
        self.user_thinking = thinking
        self.mode_thinking: str | None = None  # wins until the mode is left or the user picks a level

    @property
    def thinking(self) -> str | None:
        return self.mode_thinking or self.user_thinking

    @property
    def provider(self) -> Provider:
        return self._providers.get(self.connection)

    @property
    def info(self) -> ModelInfo:
        return self._providers.limits.info(self._policy.settings, self.connection, self.name)
