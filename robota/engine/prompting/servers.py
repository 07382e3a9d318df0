"""Keeping the model told of MCP tools, while the prefix stays fixed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from robota.context.skills import Skill
from robota.core.mcp_names import server_of
from robota.core.messages import Json
from robota.engine.events import Events
from robota.engine.prompting.prefix import PrefixKeeper
from robota.engine.prompting.running_skills import skills_by_word
from robota.engine.rights import AgentRights
from robota.engine.subagents.subagent import Subagent
from robota.sessions.entries import Note
from robota.sessions.session import Session
from robota.system.text import count
from robota.tools.mcp.pair import CALL, SEARCH
from robota.tools.mcp.servers import Servers
from robota.tools.mcp.tool import cut
from robota.tools.toolbox import Toolbox

_HEADING = "MCP tools now:"
_MOST_CHARACTERS = 450  # of each list in the note
_NEEDS_RELOAD = "This session began without MCP servers and keeps its tools. /reload gives it theirs."


@dataclass(frozen=True, slots=True)
class Equipment:
    tools: tuple[str, ...]  # those of servers by their mcp__ names, however the model reaches them
    servers: dict[str, str]  # name to state
    skills: tuple[str, ...]  # the words that run them, without the slash


def equipment(toolbox: Toolbox, skills: Sequence[Skill]) -> Equipment:
    return Equipment(
        (*toolbox.kinds, *(tool.name for tool in toolbox.servers.tools())),
        {server.config.name: server.state for server in toolbox.servers},
        tuple(word[1:] for word in skills_by_word(skills)),
    )


class ServerTools:
    def __init__(
        self,
        servers: Servers,
        prefix: PrefixKeeper,
        rights: AgentRights,
        log: Session,
        events: Events,
        subagent: Subagent | None,
    ) -> None:
        self._servers, self._prefix, self._rights = servers, prefix, rights
        self._log, self._events, self._subagent = log, events, subagent
        self._told_to_reload = False  # that its prefix has no way to the tools of MCP servers

    async def offer(self) -> None:
        """Before each request. An unused prefix takes the tools in; later news goes in a note."""
        servers, state = self._servers, self._log.state
        if not servers.configs:
            return
        await servers.loaded()
        if self._prefix.is_new:
            await servers.settle()
            self._prefix.start()
            self._prefix.is_new = False
        assert state.prefix
        declared = {tool["name"]: tool for tool in state.prefix.prefix.tools}
        if SEARCH not in declared:
            if not (self._subagent or self._told_to_reload):
                self._told_to_reload = True
                self._events.notice(_NEEDS_RELOAD)
            return
        note = Note(self._about_undeclared(declared), topic="servers")
        if note.text and note != state.last_told("servers"):
            self._log.add(note)

    def _about_undeclared(self, declared: dict[str, Json]) -> str:
        """A note on the tools that the prefix lacks or has in an outdated form, if there are any."""
        servers = self._servers
        tools = {tool.name: tool for tool in servers.tools() if self._rights.is_offered(tool)}
        hidden = Counter(server_of(name) for name in tools if name not in declared)
        changed = [
            name
            for name, tool in tools.items()
            if name in declared and declared[name]["input_schema"] != tool.parameters
        ]
        reached = [f"{name} ({count(number, 'tool')})" for name, number in hidden.items()]
        reached += [f"{server.config.name} (starting)" for server in servers if server.state == "starting"]
        facts = {
            f"Use {SEARCH} and {CALL} for the tools of": reached,
            f"Use {SEARCH} and {CALL} for these, whose arguments changed": changed,
        }
        lines = [
            f"{what}: {cut(', '.join(names), _MOST_CHARACTERS)}." for what, names in facts.items() if names
        ]
        return "\n".join([_HEADING, *lines]) if lines else ""
