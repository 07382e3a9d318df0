"""Which provider and model a session uses. A model is a name at one provider, so they are chosen together."""

from robota.core.errors import UsageError
from robota.core.messages import Reply
from robota.core.models import model_info
from robota.core.providers import DEFAULT_PROVIDER, SERVERS_OWN_MODEL
from robota.engine.requests.model_choice import ModelChoice
from robota.engine.requests.providers import ProviderPool
from robota.provider.known_limits import from_price_table
from robota.sessions.entries import Chosen
from robota.sessions.session import Session
from robota.settings.environment import mask_url
from robota.settings.resolved import Connection, Flags, Settings


def for_session(
    settings: Settings, flags: Flags, log: Session, after: ModelChoice | None, earlier_provider: str
) -> tuple[Connection, str]:
    """The flags' choice, else the stored one, else that of the settings. A new session follows `after`.

    `earlier_provider` is the one that the settings named while `after` was in use.
    """
    stored = log.state.chosen
    before = after if after and not log.stored and after.connection.name in settings.providers else None
    name = stored.get("provider") or (before.connection.name if before else settings.provider)
    name = settings.provider if flags.provider else name
    if name not in settings.providers:
        raise UsageError(
            f"This session uses the provider {name}, which the settings here do not define or trust. "
            "Name another with --provider."
        )
    connection = settings.providers[name]
    _check_flags(flags, name, settings.provider)
    if after:
        _check_flags(settings.flags, earlier_provider, settings.provider)
    if stored.get("address") and not (connection.base_url or flags.provider):
        raise UsageError(
            f"This session used the server at {stored['address']}. Give --base-url again, "
            f"or --provider {name} to send its history to that provider's usual address."
        )
    own = stored.get("model") if stored.get("provider", DEFAULT_PROVIDER) == name else None
    if after and settings.flags.model and not settings.flags.provider and not stored.get("model"):
        own = _last_model(log)  # --model was for the session that robota started with
    settings = settings.using(name)
    given = flags.model and settings.model_id(flags.model)
    return connection, given or own or (before and before.name) or settings.model


def _check_flags(flags: Flags, earlier: str, named: str) -> None:
    """Two flags apply to the provider that the settings name, but may have been meant for `earlier`."""
    if earlier != named and (flags.base_url or flags.fallback_models):
        what = "address --base-url" if flags.base_url else "model --fallback-model"
        raise UsageError(
            f"This session uses {earlier}, and the settings name {named}. "
            f"Start robota with --provider, to say whose {what} is."
        )


def _last_model(log: Session) -> str | None:
    return next((it.model for it in reversed(log.state.conversation.messages) if isinstance(it, Reply)), None)


def after_reload(current: ModelChoice, old: Settings, settings: Settings) -> tuple[Settings, str]:
    """The session's choice stays, unless the settings now name another provider or model."""
    _check_flags(settings.flags, old.provider, settings.provider)
    name = current.connection.name if settings.provider == old.provider else settings.provider
    if name not in settings.providers:
        raise UsageError(f"The settings no longer define the provider {name}. Leave it with /model first.")
    settings = settings.using(name)
    is_same = (name, settings.model) == (current.connection.name, old.model)
    model = current.name if is_same else settings.model
    return settings, model


def parse(settings: Settings, current: Connection, text: str) -> tuple[Connection, str]:
    """MODEL, PROVIDER, or both with a colon or a space between them. A model's id may hold a colon too."""
    providers, words = settings.providers, text.split()
    if len(words) == 1 and words[0].partition(":")[0] in providers:
        words = words[0].removesuffix(":").split(":", 1)
    if len(words) in (1, 2) and (connection := providers.get(words[0])):
        model = words[1] if len(words) == 2 else connection.model
        return connection, settings.using(connection.name).model_id(model)
    if len(words) != 1:
        raise UsageError("Give one model id, such as claude-sonnet-5-6, or PROVIDER:MODEL.")
    return current, settings.model_id(words[0])


def check(providers: ProviderPool, settings: Settings, connection: Connection, model: str) -> None:
    """Raises UsageError if this choice is known not to work."""
    providers.get(connection)
    if model == SERVERS_OWN_MODEL and not connection.base_url:
        name = connection.name
        raise UsageError(f"{name} needs a model: give --model, /model {name}:ID, or providers.{name}.model.")
    check_budget_is_measurable(settings, connection, model)


def has_price(settings: Settings, connection: Connection, model: str) -> bool:
    return bool(model_info(model, settings.models).price or from_price_table(connection, model))


def check_budget_is_measurable(settings: Settings, connection: Connection, model: str) -> None:
    if settings.flags.max_budget_usd is not None and not has_price(settings, connection, model):
        raise UsageError(
            f"--max-budget-usd cannot be kept, since the price of {model} is unknown. "
            f'Add it to the settings under "models", or drop the flag.'
        )


def record(model: ModelChoice, log: Session, settings: Settings) -> None:
    """So that a resume brings the choice back."""
    stored = {"provider": DEFAULT_PROVIDER} | log.state.chosen
    for choice in (Chosen("provider", model.connection.name), Chosen("model", model.name)):
        if stored.get(choice.what) != choice.value:
            log.add(choice)
    record_address(model.connection, log, settings)


def record_address(connection: Connection, log: Session, settings: Settings) -> None:
    """Of --base-url. It is never restored, but a resume must not turn to the hosted service unasked."""
    given = settings.flags.base_url if connection.name == settings.provider else None
    if (address := mask_url(given or "")) != log.state.chosen.get("address", ""):
        log.add(Chosen("address", address))
