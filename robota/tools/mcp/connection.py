"""One connection to one server, from its start to its end, through the official SDK."""

import asyncio
import logging
import math
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, ConnectionClosedError, MCPError, RequestTimeoutError, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, UserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError

from robota import __version__
from robota.core.errors import ToolError
from robota.core.messages import Json
from robota.execution.process.process import Program
from robota.settings.mcp import McpServer
from robota.system.programs import find_program
from robota.system.text import strip_controls
from robota.tools.mcp.oauth import OpenUrl, user_auth
from robota.tools.mcp.stdio import Streams, stdio_transport
from robota.tools.mcp.tool import cut

_MOST_PAGES = 1_000
_MAX_EVENT_BYTES = 50_000_000
_KEPT_STDERR_BYTES = 4_000

# Without a handler, Python prints the SDK's traceback for each message that it cannot use.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, config: McpServer, stderr: bytearray, open_url: OpenUrl | None) -> None:
        """The end of what the server prints on standard error is kept in `stderr`."""
        self._config, self._stderr, self._open_url = config, stderr, open_url
        self._scope = anyio.CancelScope()  # unlike a cancelled task, this lets the SDK finish its clean-up
        self._stale = asyncio.Event()  # the list of tools
        self._lost = ""  # why the connection is over
        self._client: Client
        self._auth: UserAuth | None = None
        self._opened_browser = False
        self._refusal = ""  # the HTTP status of the last message, if that was refused

    async def run(self, start_seconds: float, on_tools: Callable[[list[Json], str], None]) -> None:
        """Keeps `on_tools` told of the tools and instructions. It ends only by cancellation or ToolError."""
        self._scope.deadline = anyio.current_time() + start_seconds
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    await self._open(stack)
                    while True:
                        self._stale.clear()
                        tools = await self._list_tools()
                        if self._auth and self._open_url and not self._opened_browser:
                            await self._auth.authorize()  # some servers ask only once a tool is called
                        on_tools(tools, self._client.instructions or "")
                        self._scope.deadline = math.inf
                        await self._stale.wait()
        except Exception as error:
            self._lost = self._lost or self._explain(error)
        cause = self._lost or f"it did not answer within {start_seconds:g} s"
        last_lines = self._stderr.decode(errors="replace").strip().splitlines()[-3:]
        raise ToolError(f"{cause} ({cut(' / '.join(last_lines)[-400:])})" if last_lines else cause)

    def end(self, cause: str) -> None:
        self._lost = self._lost or cause
        self._scope.cancel()

    async def call(self, tool: str, arguments: Json, on_output: Callable[[str], None]) -> Json:
        """Raises ToolError. If the connection is lost, `is_over` holds from then on."""

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            amount = f"{progress:g} of {total:g}" if total else f"{progress:g}"
            on_output(f"{cut(message or amount, 500)}\n")

        seconds = self._config.launch.timeout / 1000
        try:
            answer = await self._client.call_tool(tool, arguments, seconds, on_progress)
        except RequestTimeoutError:
            raise ToolError(f"No answer came within {seconds:g} s. The call may have taken effect.") from None
        except ConnectionClosedError as error:
            self.end(self._explain(error))
            raise ToolError(
                "The connection to the server was lost. The call may have taken effect."
            ) from None
        except SessionNotFoundError:
            self.end("it no longer knows this connection")
            raise ToolError("The server restarted, so the call did not run.", "Make it again.") from None
        except (MCPError, OAuthError, ValueError, RuntimeError) as error:
            raise ToolError(f"The call failed: {self._explain(error)}.") from None
        return answer.model_dump(mode="json", by_alias=True, exclude_none=True)

    @property
    def is_over(self) -> bool:
        return self._scope.cancel_called or bool(self._lost)

    async def _open(self, stack: AsyncExitStack) -> None:
        is_local = self._config.launch.type == "stdio"
        client = Client(
            self._local() if is_local else await self._remote(stack),
            client_info=types.Implementation(name="robota", version=__version__),
            message_handler=self._on_message,
            validate_tool_results=False,  # the call has run by then, so the model should see what came back
            cache=None,
        )
        self._client = await stack.enter_async_context(client)
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            listening = asyncio.create_task(self._listen())
            stack.callback(listening.cancel)

    def _local(self) -> AbstractAsyncContextManager[Streams]:
        config, command = self._config, os.path.expanduser(self._config.launch.command)
        path = config.directory / command if "/" in command else find_program(command, config.environment)
        if not os.path.isdir(config.directory):
            raise ToolError(f"its directory {config.directory} does not exist")
        if not path or not os.path.exists(path):
            raise ToolError(f"its program {command} was not found")
        program = Program([str(path), *config.launch.args], config.directory, config.environment)
        return stdio_transport(program, self._keep_stderr, self._note_exit)

    def _keep_stderr(self, data: bytes) -> None:
        self._stderr[:] = (self._stderr + data)[-_KEPT_STDERR_BYTES:]

    def _note_exit(self) -> None:
        if not self.is_over:
            self.end("it exited")

    async def _remote(self, stack: AsyncExitStack) -> Any:
        launch = self._config.launch
        has_own_token = "authorization" in map(str.lower, launch.headers)
        auth = self._auth = None if has_own_token else user_auth(launch, self._open_url and self._browse)
        if launch.type == "sse":
            return sse_client(launch.url, launch.headers, auth=auth, max_sse_event_size=_MAX_EVENT_BYTES)
        http = httpx2.AsyncClient(headers=launch.headers, auth=auth, timeout=httpx2.Timeout(30, read=None))
        http.event_hooks["response"].append(self._note_status)
        return streamable_http_client(
            launch.url,
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=_MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's error leaves it out, and a 401 says more than "an error response"."""
        if response.request.method == "POST":
            self._refusal = f" (HTTP {response.status_code})" if response.is_error else ""

    async def _browse(self, url: str) -> None:
        assert self._open_url
        self._opened_browser = True
        await self._open_url(url)

    async def _list_tools(self) -> list[Json]:
        tools, cursor = list[Json](), None
        if self._client.server_capabilities.tools is None:
            return tools
        for _ in range(_MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in page.tools]
            if not (cursor := page.next_cursor):
                return tools
        raise ToolError(f"its list of tools has over {_MOST_PAGES:,} pages")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _listen(self) -> None:
        """Since 2026 a server tells of changes only when asked. An older one refuses, and tells unasked."""
        with suppress(Exception):  # the tools that are known still work
            async with self._client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._stale.set()

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, AuthorizationRequiredError):
            name = self._config.name
            return f"it needs a sign-in. Type /mcp login {name}, or run `robota mcp login {name}`"
        if isinstance(error, ConnectionClosedError):
            if self._config.launch.type == "stdio":
                return "it exited"
            error = error.__cause__ or error
        text = " ".join(strip_controls(str(error)).split()) or type(error).__name__
        if isinstance(error, httpx2.RequestError):
            return f"{self._config.target} cannot be reached ({cut(text)})"
        if url := self._config.launch.url:
            text = text.replace(url, self._config.target)  # the address may hold a secret
        return cut(text).rstrip(".") + self._refusal
