"""Running a shell line with nobody at the keyboard."""

import os
from collections.abc import Mapping
from pathlib import Path

from robota.core.errors import ToolError
from robota.execution.process.confine import Confine
from robota.execution.process.output import Output
from robota.execution.process.process import Process, Program
from robota.system.programs import find_program

_UNATTENDED = {
    "TERM": "dumb",
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
}
# These name the user's terminal, and a passphrase dialog would open it by that name.
_TERMINAL_NAMES = ("GPG_TTY", "SSH_TTY")

# Linux limits one argument to 128 KB. A longer command arrives on stdin, which is then closed.
_MAX_ARGUMENT_BYTES = 100_000
_FROM_STDIN = 'IFS= read -r -d "" BASH_EXECUTION_STRING; exec </dev/null; eval "$BASH_EXECUTION_STRING"'


class ShellProcess(Process):
    """A line in bash, whose stdout and stderr both go to `output`."""

    def __init__(
        self,
        command: str,
        directory: Path,
        environment: Mapping[str, str],
        output: Output,
        confine: Confine | None = None,
    ) -> None:
        self.command, self.output = command, output
        script = command.encode()  # UTF-8, whatever the locale
        is_long = len(script) > _MAX_ARGUMENT_BYTES
        argv = [_find_bash(environment), "--norc", "-c", _FROM_STDIN if is_long else os.fsdecode(script)]
        variables = {name: value for name, value in environment.items() if name not in _TERMINAL_NAMES}
        program = Program(argv, directory, variables | _UNATTENDED, script if is_long else b"", confine)
        super().__init__(program, output.add)

    def drain(self) -> None:
        super().drain()
        self.output.flush()


def _find_bash(environment: Mapping[str, str]) -> str:
    if bash := find_program("bash", environment):
        return bash
    raise ToolError(
        "bash is not installed, and no other shell is used in its place.", "Ask the user to add it."
    )
