"""`/agents`: the kinds of subagent, and what those of this session did."""

from robota.core.errors import UsageError
from robota.core.reports import Line, Passage
from robota.engine.commands.base import Invocation
from robota.sessions.catalog import Header
from robota.sessions.export import as_markdown
from robota.sessions.session import subagent_logs, transcript
from robota.sessions.state import State
from robota.system.paths import shorten


async def agents(cmd: Invocation, number: str) -> None:
    if number:
        cmd.out.add(Passage("markdown", _transcript(cmd, number)))
        return
    for agent in cmd.policy.agents.values():
        where = shorten(agent.path, cmd.policy.settings.cwd) if agent.path else "built in"
        cmd.out.say((agent.name, "accent"), f"  {agent.description}", (f" ({where})", "quiet"))
    if started := choices(cmd):
        cmd.out.gap()
        cmd.out.table((Line.of((key, "accent")), name) for key, name in started.items())
        cmd.out.hint("/agents NUMBER shows what that subagent did.")


def choices(cmd: Invocation) -> dict[str, str]:
    return {str(key): State.of(log.read()).name for key, log in subagent_logs(cmd.log).items()}


def _transcript(cmd: Invocation, number: str) -> str:
    log = {str(key): log for key, log in subagent_logs(cmd.log).items()}.get(number)
    if log is None:
        raise UsageError(f"This session has no subagent {number}. /agents lists them.")
    state = State.of(log.read())
    state.cwd = cmd.log.state.cwd
    header = Header.of(cmd.log.id, state, log.path.stat().st_mtime)
    return as_markdown(header, transcript(log), cmd.toolbox.labelled, cmd.policy.secrets.current_mask())
