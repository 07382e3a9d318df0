"""From a connection's settings to its provider. Only the one that is used gets imported."""

from importlib import import_module
from typing import Any

from robota.core.errors import UsageError
from robota.core.providers import DEFAULT_PROVIDER, KINDS
from robota.provider.anthropic.credentials import check_credentials, checked_key
from robota.provider.streaming import StreamingProvider
from robota.settings.environment import is_url, mask_url
from robota.settings.resolved import Connection
from robota.system.extras import missing_extra

_CLASSES = {
    "anthropic": ("anthropic.client", "AnthropicProvider"),
    "bedrock": ("anthropic.clouds", "BedrockProvider"),
    "vertex": ("anthropic.clouds", "VertexProvider"),
    "foundry": ("anthropic.clouds", "FoundryProvider"),
    "openai": ("openai.chat", "ChatProvider"),
    "openai-responses": ("openai.responses", "ResponsesProvider"),
    "ag-ui": ("ag_ui", "AgUiProvider"),
}


def connect(connection: Connection) -> StreamingProvider[Any]:
    """Raises UsageError for what is known to be missing without a request."""
    credential_source(connection)
    module, name = _CLASSES[connection.kind]
    provider: StreamingProvider[Any] = getattr(import_module(f"robota.provider.{module}"), name)(connection)
    return provider


def credential_source(connection: Connection) -> str:
    name, kind = connection.name, KINDS[connection.kind]
    if missing := missing_extra(f"The provider {name}", kind.extra, *kind.modules):
        raise UsageError(missing)
    if connection.base_url and not is_url(connection.base_url):
        raise UsageError(f"The address of {name}, {mask_url(connection.base_url)!r}, is not a URL.")
    # Falling back on OpenAI's or Anthropic's address would hand them another service's key.
    has_usual_address = kind.is_cloud or (connection.is_built_in and not kind.is_agent)
    if not (connection.base_url or has_usual_address):
        raise UsageError(
            f"{name} needs its endpoint: give --base-url, or set providers.{name}.baseUrl. "
            "If that names a variable, export it, or trust the project whose .env holds it."
        )
    if connection.refusal:
        raise UsageError(connection.refusal)
    if name == DEFAULT_PROVIDER:
        return check_credentials(connection)
    if connection.api_key:
        return checked_key(connection.key_source, connection.api_key)
    if kind.is_cloud:
        return "the cloud's own search for credentials, at the first request"
    if connection.base_url and not kind.needs_key:
        return "none (a custom base URL needs no key)"
    variable = f"{kind.key_variable} in the environment, or " if connection.is_built_in else ""
    raise UsageError(f"No key was found for {name}. Set {variable}providers.{name}.apiKey in the settings.")
