"""Trying the sandbox for `robota doctor`, with the mounts, variables and spawner that a real command gets."""

import asyncio
import shlex
import shutil
from contextlib import closing
from typing import NamedTuple

from robota.core.access import Address, ShellLine
from robota.core.errors import RobotaError
from robota.engine.sandboxing import confinement
from robota.execution.process.output import Output
from robota.execution.process.process import describe_exit
from robota.execution.process.shell import ShellProcess
from robota.execution.sandbox.backend import Backend, HostRules
from robota.execution.sandbox.choosing import pick_backend
from robota.permissions.gate import Gate
from robota.settings.resolved import Settings
from robota.system import git
from robota.system.programs import find_program

_SECONDS = 30
_PROGRAMS = ("bash", "git", "python3", "node", "cargo", "go", "java", "ruby")


class Trial(NamedTuple):
    ran: str
    problems: list[str]  # with which the sandbox can still be used


async def try_sandbox(settings: Settings, gate: Gate) -> Trial:
    """Raises RobotaError or OSError if a command cannot work."""
    with closing(pick_backend()) as backend:
        backend.check(gate.workspace)
        path = settings.command_environment.get("PATH")
        outside = {name: found for name in _PROGRAMS if (found := shutil.which(name, path=path))}
        look = "; ".join(f"type -P {shlex.quote(name)} || echo nothing" for name in outside)
        inside = (await _run(f'rm "$(mktemp)" || exit; {look}', backend, settings, gate)).splitlines()
        problems = [
            f"For {name}, a command finds {found}, not {expected}. Add what that needs to sandbox.read."
            for (name, expected), found in zip(outside.items(), inside[-len(outside) :], strict=False)
            if found != expected
        ]
        if not (git.working_tree(settings.cwd) and find_program("git")):
            return Trial("a command", problems)
        await _run("git status --short", backend, settings, gate)
        return Trial("a command and git", problems)


async def _run(command: str, backend: Backend, settings: Settings, gate: Gate) -> str:
    mode = settings.modes[settings.mode]
    placement = gate.placement(gate.judge("Bash", ShellLine(command, str(settings.cwd)), mode))
    hosts = HostRules(_refuse, lambda host, port: False, lambda failure: None, names_loopback=False)
    run, output = (
        backend.new_run(confinement(gate, settings, mode, placement), hosts),
        Output(backend.temporary),
    )
    try:
        await run.start()
        process = ShellProcess(command, settings.cwd, settings.command_environment, output, run)
        await asyncio.wait([process.ended], timeout=_SECONDS)
        await process.stop()
    finally:
        await run.finish()
    text = output.text(2000, for_model=False).strip()
    if process.exit_code != 0:
        cause = process.failure or text or describe_exit(process.exit_code)
        raise RobotaError(f"`{command.partition(';')[0]}` fails in the sandbox: {cause}")
    return text


async def _refuse(address: Address) -> str:
    return "a trial reaches no host."
