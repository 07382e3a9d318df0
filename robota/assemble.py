"""The one place that builds an Engine from settings."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from robota.core.errors import UsageError
from robota.engine.actions.switching import open_session
from robota.engine.facade import Engine
from robota.engine.lifetimes import Policy, Services
from robota.engine.requests.choosing import check_budget_is_measurable
from robota.execution.sandbox.bubblewrap import Bubblewrap
from robota.provider.base import Provider
from robota.provider.connect import connect
from robota.sessions.catalog import find_session, newest_session
from robota.sessions.opening import Storage, open_first
from robota.settings.resolved import Connection, Settings
from robota.tools.choosing import chosen_tools
from robota.tools.mcp.servers import Servers


def assemble(
    settings: Settings,
    *,
    resume: str | None = None,
    newest: bool = False,
    fork: bool = False,
    storage: Storage | None = None,
    connect: Callable[[Connection], Provider] = connect,
) -> Engine:
    """Raises RobotaError before anything is asked of the user or sent to the model."""
    if newest and resume is not None:
        raise UsageError("Give either --continue or --resume, not both.")
    if fork and not newest and resume is None:
        raise UsageError("--fork copies a stored session: name one with --continue or --resume.")
    header = None
    if newest:
        header = newest_session(settings.cwd)
    elif resume is not None:
        header = find_session(resume)
    for model in settings.flags.fallback_models:
        check_budget_is_measurable(settings, settings.connection, model)
    servers = Servers(settings.mcp_servers, lambda text: services.notice(text))
    toolbox, unknown_tools = chosen_tools(settings.flags, servers)
    services, closing = Services(connect, toolbox, Bubblewrap()), AsyncExitStack()
    closing.push_async_callback(services.close_providers)
    closing.callback(services.sandbox.close)
    closing.push_async_callback(servers.close)
    policy = Policy(settings, services)
    log = open_first(header, fork, storage or Storage(), services.notice, closing)
    warnings = policy.warnings
    setup, notices = open_session(services, policy, log)
    return Engine(setup, [*unknown_tools, *warnings, *notices], closing)
