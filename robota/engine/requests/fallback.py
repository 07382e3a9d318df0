"""--fallback-model: going on with another model when one is not to be had."""

from robota.engine.requests.model_choice import ModelChoice
from robota.provider.base import ProviderError
from robota.settings.resolved import Settings

_RETRIES_FIRST = 2  # a short overload passes, and a change of model loses the prompt cache


def fallback_model(model: ModelChoice, settings: Settings, error: ProviderError, retries: int) -> str:
    """The next model of the list, if the error calls for one."""
    if model.connection.name != settings.provider:  # the list names models of the first provider
        return ""
    models, current = settings.flags.fallback_models, model.name
    later = models[models.index(current) + 1 :] if current in models else models
    patience = min(_RETRIES_FIRST, model.connection.max_retries)
    if not later or not (error.status == 404 or (error.kind == "transient" and retries >= patience)):
        return ""
    return later[0]
