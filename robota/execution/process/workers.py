"""Work that a pattern or a page could make endless runs in a process, which can be stopped at any moment."""

import os
import sys
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from importlib.util import find_spec
from pathlib import Path

from robota.core.errors import ToolError
from robota.execution.process.capture import Captured, Take, capture
from robota.execution.process.process import Program
from robota.system.secret_names import looks_secret


def python_argv(module: str, libraries: Sequence[str], *arguments: str) -> list[str]:
    """Calls `main(*arguments)` of one of robota's modules, which may import these libraries.

    The worker is told where they are, so that neither the project nor PYTHONPATH can shadow an import.
    """
    places = list(map(_place_of, ("robota", *libraries)))
    code = f"import sys; sys.path += {places!a}; from {module} import main; main(*{arguments!a})"
    return [sys.executable, "-S", "-I", "-X", f"utf8={sys.flags.utf8_mode}", "-c", code]


def _place_of(package: str) -> str:
    if not (found := find_spec(package)) or not found.origin:
        raise ToolError(f"The {package} package is missing, so robota has to be installed again.")
    return str(Path(found.origin).parents[1])


async def run_worker(
    argv: Sequence[str],
    directory: Path,
    stdin: bytes,
    limit: AbstractAsyncContextManager[object],
    take: Take,
) -> Captured:
    """It gets robota's variables, less secrets, so that both agree on the data directory and file names."""
    variables = {name: value for name, value in os.environ.items() if not looks_secret(name, value)}
    ended = await capture(Program(argv, directory, variables, stdin), limit, take)
    if ended.failure and not ended.timed_out:
        raise ToolError(f"A process could not be started: {ended.failure}.")
    return ended
