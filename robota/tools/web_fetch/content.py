"""From the bytes of a response to what a model can read."""

import asyncio
import re
from contextlib import nullcontext, suppress
from pathlib import Path

from robota.core.errors import ToolError
from robota.core.messages import Image
from robota.execution.process.workers import python_argv, run_worker
from robota.system.encoding import encoding_of
from robota.system.text import count, decode
from robota.tools.files.images import load_image
from robota.tools.web_fetch.download import MAX_BYTES, Response

_HTML_START = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


async def read_content(response: Response) -> str | Image:
    kind = response.media_type
    if kind in ("text/html", "application/xhtml+xml") or (not kind and _HTML_START.match(response.body)):
        return await _markdown(response)
    if kind.startswith("image/") and kind != "image/svg+xml":
        return await asyncio.to_thread(load_image, response.body)
    return await asyncio.to_thread(_text, response)


def _text(response: Response) -> str:
    body = response.body
    if body.startswith(b"%PDF-") or not (response.media_type.startswith("text/") or encoding_of(body)):
        kind = response.media_type[:100] or "binary data"
        raise ToolError(f"It is {kind} ({count(len(body), 'byte')}), not text.", "Download it through Bash.")
    with suppress(LookupError, ValueError):  # servers often name no charset, or the wrong one
        return re.sub(r"\r\n?", "\n", body.decode(response.charset).removeprefix("\ufeff"))
    return decode(body)


async def _markdown(response: Response) -> str:
    """In a process that can be killed, since a small crafted page can cost minutes and gigabytes to parse."""
    converter = "robota.tools.web_fetch.to_markdown"
    argv = python_argv(converter, ["turbohtml"], response.url, response.charset)
    output = bytearray()

    def take(chunk: bytes) -> bool:
        output.extend(chunk)
        return len(output) <= 2 * MAX_BYTES

    if (await run_worker(argv, Path("/"), response.body, nullcontext(), take)).exit_code != 0:
        raise ToolError("Its HTML is too complex to convert.", "If you need it, download it through Bash.")
    return output.decode(errors="replace")
